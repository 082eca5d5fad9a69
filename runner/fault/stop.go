//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"millisight/runner/fault/process"
)

// Stop stops a process that the caller started, and its descendants, with SIGSTOP.
type Stop struct {
	PID int
}

func (s Stop) order() (order, error) {
	if s.PID == os.Getpid() {
		return order{}, errors.New("a process cannot stop itself")
	}
	tree, err := process.Tree(s.PID)
	return order{Stop: tree}, err
}

type processes []int

func (pids processes) hold(ctx context.Context, d time.Duration) (Interval, error) {
	// These handles stay with their processes even if a process id is reused.
	handles := make([]*os.Process, len(pids))
	for i, pid := range pids {
		var err error
		if handles[i], err = os.FindProcess(pid); err != nil {
			return Interval{}, err
		}
	}
	signalAll := func(signal syscall.Signal) (failures error) {
		for _, handle := range handles {
			if err := handle.Signal(signal); err != nil && !process.IsGone(err) {
				failures = errors.Join(failures, fmt.Errorf("signal process %d: %w", handle.Pid, err))
			}
		}
		return failures
	}
	return holdBetween(ctx, d,
		func() error { return signalAll(syscall.SIGSTOP) },
		func() error { return signalAll(syscall.SIGCONT) })
}
