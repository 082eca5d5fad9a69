//go:build linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"millisight/runner/fault/process"
)

// Hog is a process that spins on one core.
type Hog struct {
	// Name is the process name, "cpu-hog" if empty.
	Name string
	Core int
	// RealTime, which needs root, shuts every ordinary process out of the core.
	// Without it, a hog only starves what [process.Demote] has demoted.
	RealTime bool
	// Threads is 1 if zero.
	Threads int
}

func (h Hog) order() (order, error) {
	if h.Threads < 0 {
		return order{}, fmt.Errorf("a hog cannot have %d threads", h.Threads)
	}
	h.Threads = max(h.Threads, 1)
	return order{Name: cmp.Or(h.Name, "cpu-hog"), Hog: &h}, nil
}

func (h *Hog) hold(ctx context.Context, d time.Duration) (Interval, error) {
	// Spinning threads never yield, so the rest of the program needs room beside them.
	runtime.GOMAXPROCS(h.Threads + 2)
	var cancelled atomic.Bool
	defer context.AfterFunc(ctx, func() { cancelled.Store(true) })()

	var (
		spinners sync.WaitGroup
		placed   sync.WaitGroup
		failures = make([]error, h.Threads)
		held     Interval
		deadline int64
	)
	begin := sync.OnceFunc(func() { held.Start, deadline = time.Now(), monotonicNow()+int64(d) })
	end := sync.OnceFunc(func() { held.End = time.Now() })
	placed.Add(h.Threads)
	for i := range h.Threads {
		spinners.Go(func() {
			runtime.LockOSThread() // Never unlocked: the thread ends with its priority.
			failures[i] = h.placeThread()
			// Starting together leaves no stretch in which the hog is too weak to hurt.
			placed.Done()
			placed.Wait()
			if failures[i] == nil {
				begin()
				spin(deadline, &cancelled)
				end()
			}
		})
	}
	spinners.Wait()
	return held, cmp.Or(failures...)
}

func (h *Hog) placeThread() error {
	if err := process.PinThread(0, h.Core); err != nil || !h.RealTime {
		return err
	}
	err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0)
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("a real-time hog needs root, in a cgroup that may use real time: %w", err)
	}
	return err
}

// spin watches the clock itself, since no other thread may get to run. It
// calls nothing at which the Go scheduler could park it.
func spin(deadline int64, cancelled *atomic.Bool) {
	for monotonicNow() < deadline {
		for range 10_000 {
			if cancelled.Load() {
				return
			}
		}
	}
}

//go:nosplit
func monotonicNow() int64 {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}
