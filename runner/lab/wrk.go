//go:build linux

package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"millisight/runner/load"
)

// Wrk is a closed-loop load: each connection sends a request as soon as its last is answered.
type Wrk struct {
	URL         string
	Connections int
	// Duration is in whole seconds.
	Duration time.Duration
	// Slow, if set, asks for the requests that took at least this long. It costs throughput.
	Slow time.Duration
}

// WrkResult is what wrk saw.
type WrkResult struct {
	Requests  int64
	PerSecond float64
	Slow      load.Results
}

// Start starts wrk, and returns a function that waits for its result. Ending ctx ends the load early.
func (w Wrk) Start(ctx context.Context, tb testing.TB) (wait func() WrkResult) {
	tb.Helper()
	NeedNamespace(tb)
	connections := strconv.Itoa(w.Connections)
	args := []string{"-c", connections, "-d", fmt.Sprintf("%.0fs", w.Duration.Seconds()), w.URL}
	if w.Slow == 0 {
		args = append(args, "-t", "1")
	} else {
		script, err := conf.ReadFile("conf/slow.lua")
		Check(tb, err)
		path := filepath.Join(Dir(tb), "slow.lua")
		Check(tb, os.WriteFile(path, script, 0o644))
		args = append(args, "-t", connections, "-s", path, "--", strconv.FormatInt(w.Slow.Microseconds(), 10))
	}

	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, Need(tb, "wrk", "wrk"), args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	Check(tb, cmd.Start())
	return func() WrkResult {
		tb.Helper()
		err := cmd.Wait()
		result := parseWrk(output.String())
		if result.Requests == 0 || strings.Contains(output.String(), "Non-2xx") {
			tb.Fatalf("%s: %v\n%s", cmd, err, &output)
		}
		return result
	}
}

// Run runs wrk to its end.
func (w Wrk) Run(tb testing.TB) WrkResult {
	tb.Helper()
	return w.Start(tb.Context(), tb)()
}

func parseWrk(output string) (result WrkResult) {
	for line := range strings.Lines(output) {
		var count, start, took int64
		var status int
		if _, err := fmt.Sscanf(line, "slow %d %d %d", &start, &took, &status); err == nil {
			result.Slow = append(result.Slow, load.Request{Due: time.UnixMicro(start), Duration: time.Duration(took) * time.Microsecond, Status: status})
		} else if _, err := fmt.Sscanf(line, "%d requests in", &count); err == nil {
			result.Requests = count
		} else {
			_, _ = fmt.Sscanf(line, "Requests/sec: %f", &result.PerSecond) // Other lines leave it alone.
		}
	}
	slices.SortFunc(result.Slow, func(a, b load.Request) int { return a.Due.Compare(b.Due) })
	return result
}
