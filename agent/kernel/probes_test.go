package kernel

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func loadOrSkip(t *testing.T) *Probes {
	probes, err := Load(true)
	if errors.Is(err, ErrNoPrivilege) && os.Getenv("CI") != "true" {
		t.Skip("needs root, or CAP_BPF and CAP_PERFMON")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(probes.Close)
	if probes.TracingError != nil {
		t.Fatal(probes.TracingError)
	}
	return probes
}

func clockTime(t *testing.T, clock int32) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(clock, &now); err != nil {
		t.Fatal(err)
	}
	return time.Duration(now.Nano())
}

func TestTimeInEachState(t *testing.T) {
	probes := loadOrSkip(t)
	spinner := exec.Command("sh", "-c", "while :; do :; done")
	spinner.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := probes.Launch(1, spinner.Start); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = spinner.Process.Kill(); _ = spinner.Wait() }()
	pid := spinner.Process.Pid
	cpuClock := int32(^pid<<3 | 2)
	read := func() (Usage, time.Duration) {
		now := clockTime(t, unix.CLOCK_MONOTONIC)
		return probes.Read(int64(now), 1).Components[1], now
	}
	for clockTime(t, cpuClock) < 300*time.Millisecond {
		time.Sleep(10 * time.Millisecond)
	}
	if err := spinner.Process.Signal(unix.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	var running time.Duration
	var user, kernel uint64
	for stopped := false; !stopped; time.Sleep(time.Millisecond) {
		usage, _ := read()
		running, user, kernel, stopped = running+usage.Time[Running], user+usage.User, kernel+usage.Kernel, usage.Time[Frozen] > 0
	}
	// The kernel leaves out time that a hypervisor took, which these probes cannot see.
	if booked := clockTime(t, cpuClock); running < booked*97/100 || running > 2*booked || user <= kernel {
		t.Errorf("ran for %v, with %d of user to %d of kernel time; the kernel booked %v", running, user, kernel, booked)
	}

	// A stay that has not ended still shows, to the nanosecond.
	_, before := read()
	time.Sleep(20 * time.Millisecond)
	if usage, now := read(); usage.Time[Frozen] != now-before || usage.Time[Running] != 0 {
		t.Errorf("stopped for %v, it shows as %v", now-before, usage.Time)
	}
}

func TestGaugeSurvivesWrapping(t *testing.T) {
	var gauge, total uint64
	start := int64(1)<<48 - 100
	advance(&total, &gauge, start)
	enter := func(now int64) uint64 { return 1 - uint64(now)<<16 }
	gauge += enter(start+10) + enter(start+20)
	gauge -= enter(start + 150)
	if got := advance(&total, &gauge, start+300); got != 140+280 {
		t.Errorf("two stays add up to %d ns", got)
	}
}
