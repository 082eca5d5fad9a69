//go:build linux

package fault

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"millisight/runner/fault/process"
)

// holderEnv keeps the Go runtime from interrupting a hog, which would give its victim the core.
var holderEnv = []string{"GODEBUG=asyncpreemptoff=1", "GOGC=off"}

// order is what a holder is to do: one of its last four fields, for Duration.
type order struct {
	// Name is the holder's process name.
	Name     string
	Duration time.Duration

	Stop       processes
	Settings   settings
	Hog        *Hog
	DiskWriter *DiskWriter
}

// hold keeps the fault in force until it has lasted o.Duration or ctx ends.
func (o *order) hold(ctx context.Context) (Interval, error) {
	switch {
	case o.Stop != nil:
		return o.Stop.hold(ctx, o.Duration)
	case o.Settings != nil:
		return o.Settings.hold(ctx, o.Duration)
	case o.Hog != nil:
		return o.Hog.hold(ctx, o.Duration)
	case o.DiskWriter != nil:
		return o.DiskWriter.hold(ctx, o.Duration)
	}
	return Interval{}, errors.New("the order names no fault")
}

// RunHolder is the main function of the process that an [Injector] starts.
func RunHolder() error {
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer release()

	var o order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return fmt.Errorf("read the fault to hold: %w", err)
	}
	if err := process.SetName(cmp.Or(o.Name, "fault-holder")); err != nil {
		return err
	}
	go func() {
		// Standard input ends when the caller cancels or dies.
		_, _ = io.Copy(io.Discard, os.Stdin)
		release()
	}()
	held, err := o.hold(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(held)
}

// holdBetween calls undo d after apply, or as soon as apply fails or ctx ends.
func holdBetween(ctx context.Context, d time.Duration, apply, undo func() error) (Interval, error) {
	err := apply()
	held := Interval{Start: time.Now()}
	if err == nil {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	// Read the clock first: the victim, once released, may take this core.
	held.End = time.Now()
	return held, errors.Join(err, undo())
}
