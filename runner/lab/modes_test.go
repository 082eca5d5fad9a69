//go:build integration && linux

package lab_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"millisight/runner/lab"
	"millisight/runner/load"
)

// sendBriefly sends half a second of requests, and returns how many that was.
func sendBriefly(t *testing.T, s *lab.Server) int64 {
	t.Helper()
	finish := startLoad(t, getting(s.URL("/")))
	time.Sleep(500 * time.Millisecond)
	return int64(len(finish()))
}

// totalOf adds up the counts of the components whose names hold name, since discovery chooses those.
func totalOf(counts map[string]int64, name string) (total int64) {
	for component, count := range counts {
		if strings.Contains(component, name) {
			total += count
		}
	}
	return total
}

// startChainAndBystander starts nginx, which calls app, which calls Redis, and a server that nothing calls.
func startChainAndBystander(t *testing.T) (nginx *lab.Server) {
	t.Helper()
	nginx, _ = startFront(t, lab.ServiceConfig{Redis: lab.StartRedis(t).Address()})
	lab.StartService(t, lab.ServiceConfig{Name: "bystander"})
	return nginx
}

func checkChainWasTaken(t *testing.T, m *millisight, output string) {
	t.Helper()
	counts := m.requestCounts()
	for _, name := range []string{"nginx", "app", "redis"} {
		if totalOf(counts, name) == 0 {
			t.Errorf("%s has no requests; those found are %v", name, counts)
		}
		if !mentions(output, name) {
			t.Errorf("record did not say that it took %s", name)
		}
	}
}

func TestRecordCommandTakesWhatItReaches(t *testing.T) {
	nginx := startChainAndBystander(t)
	m := newMillisight(t)
	output := m.recordWith("--", lab.Need(t, "wrk", "wrk"), "-t1", "-c2", "-d3s", nginx.URL("/")).succeed().output()
	checkChainWasTaken(t, m, output)
	if totalOf(m.sampleCounts(), "bystander") > 0 {
		t.Error("record took a listener that the command never reached")
	}
}

func TestRecordAloneTakesEveryListener(t *testing.T) {
	nginx := startChainAndBystander(t)
	m := newMillisight(t)
	recording := m.record()
	sent := sendBriefly(t, nginx)
	checkChainWasTaken(t, m, recording.stop())
	if count := totalOf(m.requestCounts(), "nginx"); count != sent {
		t.Errorf("nginx has %d requests, but the client sent %d", count, sent)
	}
	sampled := m.sampleCounts()
	delete(sampled, "")
	if totalOf(sampled, "bystander") == 0 || len(sampled) != 4 {
		t.Errorf("record took %v, want the namespace's four listeners", slices.Sorted(maps.Keys(sampled)))
	}
}

func TestRestartedComponentIsFollowed(t *testing.T) {
	// A name is matched on the whole host, so it must be one that nothing else has.
	name := fmt.Sprint("lab", os.Getpid())
	s := lab.StartService(t, lab.ServiceConfig{Name: name}).Server
	for kind, component := range map[string]string{"port": s.Component(), "comm": name + "=comm:" + name} {
		t.Run(kind, func(t *testing.T) {
			m := newMillisight(t)
			recording := m.recordWith("--component", component)
			before := sendBriefly(t, s)
			s.Restart()
			time.Sleep(settling) // No time is promised in which a new process is noticed.

			stalls := []stall{stopped(s, stallLength)}
			finish := startLoad(t, getting(s.URL("/")))
			injectAll(t, stalls)
			client := finish()
			recording.stop()
			if count, sent := m.requestCounts()[name], before+int64(len(client)); count != sent {
				t.Errorf("%d requests were found, but %d were sent before the restart and %d after", count, before, len(client))
			}
			evidence{stalls: stalls, client: client, findings: m.diagnose().Findings}.judge(t)
		})
	}
}

func TestSelectorThatMatchesNothingIsNamed(t *testing.T) {
	// No process id reaches 2^22.
	for _, selector := range []string{"port:9", "pid:4194304", fmt.Sprint("comm:none", os.Getpid()), "cgroup:/millisight-has-no-such-cgroup"} {
		t.Run(selector, func(t *testing.T) {
			v := newMillisight(t).start("record", "--duration", "500ms", "--component", "x="+selector)
			if status := v.wait(); status != 1 || !strings.Contains(v.stderr.String(), selector) {
				t.Errorf("got status %d, want 1 and a message that names the selector:\n%s", status, v.output())
			}
		})
	}
}

func TestMalformedComponentIsWrongUsage(t *testing.T) {
	m := newMillisight(t)
	for _, component := range []string{"x", "x=", "=port:9", "x=port:http", "x=port:70000", "x=colour:red"} {
		v := m.start("record", "--duration", "500ms", "--component", component)
		if status := v.wait(); status != 2 || v.stderr.String() == "" {
			t.Errorf("--component %s gave status %d, want 2 and a message:\n%s", component, status, v.output())
		}
	}
}

func TestCtrlCKeepsTheRunAndDiagnosesIt(t *testing.T) {
	s := lab.StartNginx(t, lab.NginxConfig{})
	for name, command := range map[string][]string{"alone": nil, "with-a-command": {"--", "sleep", "60"}} {
		t.Run(name, func(t *testing.T) {
			m := newMillisight(t)
			recording := m.recordWith(append([]string{"--component", s.Component()}, command...)...)
			sent := sendBriefly(t, s)
			// A terminal signals the whole group.
			lab.Check(t, syscall.Kill(-recording.pid(), syscall.SIGINT))
			if !mentions(recording.succeed().stdout.String(), "p99") {
				t.Error("record printed no summary")
			}
			if count := m.requestCounts()[s.Name]; count != sent {
				t.Errorf("the run has %d requests, but the client sent %d", count, sent)
			}
		})
	}
}

func TestKilledRecordLeavesAReadableRun(t *testing.T) {
	const sealedWithin = 10 * time.Second
	s := lab.StartNginx(t, lab.NginxConfig{})
	m := newMillisight(t)
	recording := m.record(s)
	finish := startLoad(t, getting(s.URL("/")))
	time.Sleep(sealedWithin + settling)
	killed := time.Now()
	lab.Check(t, recording.cmd.Process.Kill())
	client := finish()
	recording.wait()

	var runs []struct{ Run string }
	if m.decode(&runs, "query", "select run from runs"); len(runs) != 1 || runs[0].Run != runName {
		t.Errorf("the runs are %v, want only %s", runs, runName)
	}
	if listing := m.start("runs").succeed().stdout.String(); !strings.Contains(listing, runName) {
		t.Errorf("runs does not list the run:\n%s", listing)
	}
	sealed := client.Where(func(r load.Request) bool { return r.End().Before(killed.Add(-sealedWithin)) })
	if count := m.requestCounts()[s.Name]; count < int64(len(sealed)) || count > int64(len(client)) {
		t.Errorf("the run has %d requests, want at least the %d older than %v, of %d", count, len(sealed), sealedWithin, len(client))
	}
	evidence{client: client, findings: m.diagnose().Findings}.judge(t)
}

func TestRecordWithoutPrivilegesSamplesAndSaysWhatIsMissing(t *testing.T) {
	s := lab.StartRedis(t) // It runs as nobody too.
	m := newMillisight(t)
	m.user = lab.Nobody(t)
	v := m.recordWith("--component", s.Component(), "--duration", "1s").succeed()
	if !slices.ContainsFunc(strings.Split(v.stderr.String(), "\n"), func(line string) bool {
		return mentions(line, "trac", "BPF") && mentions(line, "root", "sudo", "CAP_")
	}) {
		t.Error("no line says that tracing is missing and how to get it")
	}
	if sampled := m.sampleCounts(); sampled[""] == 0 || sampled[s.Name] == 0 {
		t.Errorf("the samples are %v, want some of the host and of %s", sampled, s.Name)
	}
}

func TestTwoCapabilitiesFindAnotherUsersServer(t *testing.T) {
	s := lab.StartService(t, lab.ServiceConfig{Name: "app"}).Server
	m := newMillisight(t)
	m.user, m.capabilities = lab.Nobody(t), []uintptr{unix.CAP_BPF, unix.CAP_PERFMON}
	recording := m.record()
	sent := sendBriefly(t, s)
	if output := recording.stop(); m.requestCounts()[s.Name] != sent {
		t.Errorf("the client sent %d requests:\n%s", sent, output)
	}
}

func TestAFullDiskEndsTheRunAndKeepsIt(t *testing.T) {
	s := lab.StartNginx(t, lab.NginxConfig{})
	m := newMillisight(t)
	lab.Check(t, unix.Mount("tmpfs", m.data, "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { lab.Check(t, unix.Unmount(m.data, unix.MNT_DETACH)) })
	recording := m.record(s)
	finish := startLoad(t, getting(s.URL("/")))
	time.Sleep(settling)
	if err := os.WriteFile(filepath.Join(m.data, "filler"), make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	status := recording.wait()
	finish()
	if status != 1 || !mentions(recording.stderr.String(), "no space") || !mentions(recording.stdout.String(), "p99") || m.requestCounts()[s.Name] == 0 {
		t.Errorf("got status %d, want 1, the cause and a diagnosis of what was stored:\n%s", status, recording.output())
	}
}
