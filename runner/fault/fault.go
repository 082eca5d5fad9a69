//go:build linux

// Package fault injects stalls whose time, place and cause are known.
//
// Each fault is applied, timed and undone by a holder: a short-lived copy of
// the calling program. The holder lets go when its time is up, when it is
// told to, or when the caller dies, so that even SIGKILL leaves nothing
// stopped, throttled or spinning. Faults reach only processes that the caller
// started and cgroups that it made.
package fault

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Fault is one of [Stop], [Freeze], [Quota], [Hog] and [DiskWriter].
type Fault interface {
	// order checks the fault's target and says what the holder is to do.
	order() (order, error)
}

// Interval is when a fault was in force.
type Interval struct {
	Start, End time.Time
}

// Duration returns how long the fault lasted.
func (i Interval) Duration() time.Duration { return i.End.Sub(i.Start) }

// Injector injects faults.
type Injector struct {
	// HolderArgs are the arguments that make the current program call [RunHolder].
	HolderArgs []string
}

// Inject holds f for d and returns once it is undone. The fault begins when
// the holder has started, some milliseconds after the call. If ctx ends first,
// Inject undoes the fault early and returns the context's error too.
func (in Injector) Inject(ctx context.Context, f Fault, d time.Duration) (Interval, error) {
	held, err := in.inject(ctx, f, d)
	if err != nil {
		return held, fmt.Errorf("inject %T: %w", f, err)
	}
	return held, nil
}

func (in Injector) inject(ctx context.Context, f Fault, d time.Duration) (held Interval, err error) {
	if d <= 0 {
		return held, fmt.Errorf("the duration must be positive, not %v", d)
	}
	o, err := f.order()
	if err != nil {
		return held, err
	}
	o.Duration = d
	program, err := os.Executable()
	if err != nil {
		return held, err
	}

	var stdout, stderr bytes.Buffer
	holder := exec.CommandContext(ctx, program, in.HolderArgs...)
	holder.Stdout, holder.Stderr = &stdout, &stderr
	holder.Env = append(os.Environ(), holderEnv...)
	// In a group of its own, the holder outlives a signal sent to the caller's group.
	holder.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := holder.StdinPipe()
	if err != nil {
		return held, err
	}
	holder.Cancel = lifeline.Close
	if err := holder.Start(); err != nil {
		return held, err
	}
	// A failed write means that the holder has ended, and Wait says why.
	_ = json.NewEncoder(lifeline).Encode(o)
	waitErr := holder.Wait()
	decodeErr := json.Unmarshal(stdout.Bytes(), &held)
	switch {
	case ctx.Err() != nil:
		return held, ctx.Err()
	case waitErr != nil:
		return held, fmt.Errorf("%s (%w)", bytes.TrimSpace(stderr.Bytes()), waitErr)
	}
	return held, decodeErr
}
