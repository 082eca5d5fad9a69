//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"millisight/runner/fault/process"
)

// longEnough bounds the faults that a test ends itself.
const longEnough = 20 * time.Second

var injector = Injector{HolderArgs: []string{"hold"}}

func TestMain(m *testing.M) {
	roles := map[string]func() error{"hold": RunHolder, "stop-a-child": stopAChild}
	if len(os.Args) == 2 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// stopAChild is a caller that gets killed in the middle of a fault.
func stopAChild() error {
	child := exec.Command("sleep", "60")
	// In a session of its own, the kernel will not wake it for being orphaned.
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		return err
	}
	fmt.Println(child.Process.Pid)
	_, err := injector.Inject(context.Background(), Stop{child.Process.Pid}, time.Minute)
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("cgroups and real-time priority need root")
	}
}

func startVictim(t *testing.T, program string, args ...string) int {
	t.Helper()
	victim := exec.Command(program, args...)
	victim.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, victim.Start())
	t.Cleanup(func() {
		_ = victim.Process.Kill()
		_ = victim.Wait()
	})
	return victim.Process.Pid
}

func startVictimInCgroup(t *testing.T) *Cgroup {
	t.Helper()
	needRoot(t)
	cgroup, err := NewCgroup("millisight-fault-test-" + strconv.Itoa(os.Getpid()))
	check(t, err)
	t.Cleanup(func() { check(t, cgroup.Remove()) })
	check(t, cgroup.Add(startVictim(t, "sleep", "60")))
	return cgroup
}

func statOf(pid int) procfs.ProcStat {
	p, _ := procfs.NewProc(pid)
	stat, _ := p.Stat()
	return stat
}

func stopped(pid int) func() bool {
	return func() bool { return statOf(pid).State == "T" }
}

func fileHas(folder, name, text string) func() bool {
	return func() bool {
		value, _ := readControl(filepath.Join(folder, name))
		return strings.Contains(value, text)
	}
}

// childNamed reports whether a process called name has been started and is as busy says.
func childNamed(name string, busy func(procfs.Proc) bool) func() bool {
	return func() bool {
		tree, _ := process.Tree(os.Getpid())
		for _, pid := range tree {
			if p, err := procfs.NewProc(pid); err == nil && statOf(pid).Comm == name && busy(p) {
				return true
			}
		}
		return false
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longEnough / 2); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// checkHeldUntilCancelled injects f, sees it in force, cancels it and sees it undone.
func checkHeldUntilCancelled(t *testing.T, f Fault, inForce func() bool) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var held Interval
	result := make(chan error, 1)
	go func() {
		var err error
		held, err = injector.Inject(ctx, f, longEnough)
		result <- err
	}()
	await(t, "the fault is in force", func() bool { return inForce() || len(result) > 0 })
	cancelled := time.Now()
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the cancellation", err)
	}
	if held.End.Before(cancelled) || held.Duration() >= longEnough {
		t.Errorf("held %+v, but cancelled at %v", held, cancelled)
	}
	await(t, "the fault is undone", func() bool { return !inForce() })
}

func TestStop(t *testing.T) {
	pid := startVictim(t, "sleep", "60")
	checkHeldUntilCancelled(t, Stop{pid}, stopped(pid))
}

func TestFaultEndsByItself(t *testing.T) {
	const d = 50 * time.Millisecond
	pid := startVictim(t, "sleep", "60")
	cores, err := process.Cores()
	check(t, err)
	for _, f := range []Fault{Stop{pid}, Hog{Core: cores[0], Threads: 2}, DiskWriter{Dir: t.TempDir()}} {
		before := time.Now()
		held, err := injector.Inject(t.Context(), f, d)
		check(t, err)
		if held.Start.Before(before) || held.Duration() < d || held.End.After(time.Now()) {
			t.Errorf("%T, injected at %v for %v, was held %+v", f, before, d, held)
		}
	}
	if stopped(pid)() {
		t.Error("the victim is still stopped")
	}
}

func TestKilledCallerLeavesNothingStopped(t *testing.T) {
	caller := exec.Command(os.Args[0], "stop-a-child")
	stdout, err := caller.StdoutPipe()
	check(t, err)
	check(t, caller.Start())
	var pid int
	_, err = fmt.Fscan(stdout, &pid)
	check(t, err)
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })

	await(t, "the victim is stopped", stopped(pid))
	check(t, caller.Process.Kill())
	_ = caller.Wait()
	await(t, "the victim runs again", func() bool { return statOf(pid).State == "S" })
}

func TestOnlyDescendantsAreTargets(t *testing.T) {
	// The shell exits at once, so its child is no longer a descendant.
	output, err := exec.Command("sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!").Output()
	check(t, err)
	orphan, err := strconv.Atoi(strings.TrimSpace(string(output)))
	check(t, err)
	t.Cleanup(func() { _ = syscall.Kill(orphan, syscall.SIGKILL) })

	for _, pid := range []int{orphan, os.Getpid()} {
		if _, err := (Stop{pid}).order(); err == nil {
			t.Errorf("process %d would have been stopped", pid)
		}
		if err := new(Cgroup).Add(pid); err == nil {
			t.Errorf("process %d would have been moved", pid)
		}
	}
}

func TestFreeze(t *testing.T) {
	c := startVictimInCgroup(t)
	if c.unified != "" {
		checkHeldUntilCancelled(t, Freeze{c}, fileHas(c.unified, "cgroup.events", "frozen 1"))
	}
	if c.freezerV1 != "" {
		checkHeldUntilCancelled(t, Freeze{&Cgroup{freezerV1: c.freezerV1}}, fileHas(c.freezerV1, "freezer.state", "FROZEN"))
	}
}

func TestQuota(t *testing.T) {
	c := startVictimInCgroup(t)
	inForce := fileHas(c.unified, "cpu.max", "1234 500000")
	if c.cpuV1 != "" {
		inForce = fileHas(c.cpuV1, "cpu.cfs_quota_us", "1234")
	}
	checkHeldUntilCancelled(t, Quota{c, 1234 * time.Microsecond, 500 * time.Millisecond}, inForce)
}

func TestQuotaWritesVersion2Limit(t *testing.T) {
	c := &Cgroup{unified: t.TempDir()}
	quota := Quota{c, time.Millisecond, time.Second}
	if _, err := quota.order(); err == nil {
		t.Error("a quota was accepted without the cpu controller")
	}
	check(t, os.WriteFile(filepath.Join(c.unified, "cpu.max"), []byte("max 100000\n"), 0o600))
	checkHeldUntilCancelled(t, quota, fileHas(c.unified, "cpu.max", "1000 1000000"))
}

func TestRealTimeHog(t *testing.T) {
	needRoot(t)
	cores, err := process.Cores()
	check(t, err)
	if len(cores) < 2 {
		t.Skip("watching a real-time hog takes a second core")
	}
	checkHeldUntilCancelled(t, Hog{Name: "test-hog", Core: cores[1], RealTime: true}, childNamed("test-hog", func(p procfs.Proc) bool {
		threads, _ := procfs.AllThreads(p.PID)
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && stat.RTPriority > 0 && stat.UTime > 0 {
				return int(stat.Processor) == cores[1]
			}
		}
		return false
	}))
}

func TestDiskWriter(t *testing.T) {
	dir := t.TempDir()
	checkHeldUntilCancelled(t, DiskWriter{Dir: dir}, childNamed("disk-writer", func(p procfs.Proc) bool {
		io, _ := p.IO()
		return io.WChar >= writerBlockBytes
	}))
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("the writer left %v behind", left)
	}
}
