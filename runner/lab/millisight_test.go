//go:build integration && linux

package lab_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"millisight/proto"
	"millisight/runner/lab"
)

// runName is the name of every recording: each test has a data directory of its own.
const runName = "lab"

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

// binary returns the program under test, at a path that any user may run.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(lab.Root(), "millisight")
	cmd := exec.Command("go", "build", "-o", path, "millisight/cmd/millisight")
	if given := os.Getenv("MILLISIGHT_BIN"); given != "" {
		cmd = exec.Command("install", given, path)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return path, nil
})

// millisight runs the program's commands on one data directory.
type millisight struct {
	tb            testing.TB
	program, data string
	// user is root if nil.
	user         *syscall.Credential
	capabilities []uintptr
}

func newMillisight(tb testing.TB) *millisight {
	tb.Helper()
	m := &millisight{tb: tb, data: lab.Dir(tb)}
	var err error
	m.program, err = binary()
	lab.Check(tb, err)
	if keep := os.Getenv("MILLISIGHT_KEEP"); keep != "" {
		tb.Cleanup(func() {
			kept := filepath.Join(keep, strings.ReplaceAll(tb.Name(), "/", "-"))
			lab.Check(tb, os.RemoveAll(kept))
			lab.Check(tb, os.CopyFS(kept, os.DirFS(m.data)))
			tb.Logf("kept the data directory as %s", kept)
		})
	}
	return m
}

// invocation is a command that has been started.
type invocation struct {
	tb             testing.TB
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	exited         chan struct{}
}

func (m *millisight) start(args ...string) *invocation {
	m.tb.Helper()
	v := &invocation{tb: m.tb, cmd: exec.Command(m.program, args...), exited: make(chan struct{})}
	v.cmd.Dir = m.data
	v.cmd.Env = append(os.Environ(), "MILLISIGHT_DATA="+m.data)
	v.cmd.Stdout, v.cmd.Stderr = &v.stdout, &v.stderr
	v.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: m.user, AmbientCaps: m.capabilities, Setpgid: true, Pdeathsig: syscall.SIGKILL}
	v.cmd.WaitDelay = 5 * time.Second
	lab.Check(m.tb, v.cmd.Start())
	go func() {
		_ = v.cmd.Wait() // The status is read from ProcessState.
		close(v.exited)
	}()
	m.tb.Cleanup(func() {
		_ = v.cmd.Process.Kill() // It has usually exited.
		<-v.exited
	})
	return v
}

func (v *invocation) pid() int { return v.cmd.Process.Pid }

func (v *invocation) output() string { return v.stderr.String() + v.stdout.String() }

func (v *invocation) hasExited() bool {
	select {
	case <-v.exited:
		return true
	default:
		return false
	}
}

// wait returns the exit status.
func (v *invocation) wait() int {
	v.tb.Helper()
	lab.Await(v.tb, fmt.Sprint(v.cmd, " exits"), v.hasExited)
	return v.cmd.ProcessState.ExitCode()
}

// succeed waits for the command, which must exit with status 0.
func (v *invocation) succeed() *invocation {
	v.tb.Helper()
	if status := v.wait(); status != 0 {
		v.tb.Fatalf("%s exited with status %d:\n%s", v.cmd, status, v.output())
	}
	return v
}

// stop ends a recording, and returns all that it printed.
func (v *invocation) stop() string {
	v.tb.Helper()
	_ = v.cmd.Process.Signal(syscall.SIGTERM) // If it has exited, succeed tells how.
	return v.succeed().output()
}

// record starts recording the servers, and returns once millisight is attached.
func (m *millisight) record(servers ...*lab.Server) *invocation {
	m.tb.Helper()
	var args []string
	for _, s := range servers {
		args = append(args, "--component", s.Component())
	}
	return m.recordWith(args...)
}

func (m *millisight) recordWith(args ...string) *invocation {
	m.tb.Helper()
	v := m.start(append([]string{"record", "--run", runName}, args...)...)
	attached := func() bool { return strings.Contains(v.output(), "recording") }
	m.tb.Cleanup(func() {
		if m.tb.Failed() {
			m.tb.Logf("%s printed:\n%s", v.cmd, v.output())
		}
	})
	lab.Await(m.tb, "record is attached", func() bool { return attached() || v.hasExited() })
	if !attached() {
		m.tb.Fatal("record ended before it was attached")
	}
	return v
}

// decode runs a command and reads its JSON into result.
func (m *millisight) decode(result any, args ...string) {
	m.tb.Helper()
	v := m.start(append(args, "--format", "json")...).succeed()
	if err := json.Unmarshal([]byte(v.stdout.String()), result); err != nil {
		m.tb.Fatalf("%s: %v\n%s", v.cmd, err, v.output())
	}
}

// diagnosis is what diagnose and demo print.
type diagnosis struct {
	Run      string                  `json:"run"`
	Summary  *proto.Summary          `json:"summary"`
	Findings []proto.Millibottleneck `json:"millibottlenecks"`
	Injected []struct {
		Component  string      `json:"component"`
		Cause      proto.Cause `json:"cause"`
		Start      time.Time   `json:"start"`
		DurationMS float64     `json:"duration_ms"`
	} `json:"injected"`
}

func (m *millisight) diagnose() (d diagnosis) {
	m.tb.Helper()
	m.decode(&d, "diagnose", runName)
	return d
}

// countByComponent adds up expression over each component's rows of a relation.
func (m *millisight) countByComponent(expression, relation string) map[string]int64 {
	m.tb.Helper()
	var rows []struct {
		Component string
		Total     float64
	}
	m.decode(&rows, "query", fmt.Sprintf("select component, sum(%s) as total from %s group by component", expression, relation))
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row.Component] = int64(row.Total)
	}
	return counts
}

func (m *millisight) requestCounts() map[string]int64 {
	m.tb.Helper()
	return m.countByComponent("weight", "requests")
}

// sampleCounts has the host's samples under the empty name.
func (m *millisight) sampleCounts() map[string]int64 {
	m.tb.Helper()
	return m.countByComponent("1", "samples")
}

// lockedBuffer can be read while a command writes to it.
type lockedBuffer struct {
	lock   sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.buffer.String()
}

// mentions reports whether text holds any of the words, in either case.
func mentions(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(strings.ToLower(text), strings.ToLower(word)) {
			return true
		}
	}
	return false
}
