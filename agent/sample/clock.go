package sample

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"millisight/proto"
)

// Clock tells Unix time by the monotonic clock, anchored once to the wall
// clock. A step of the wall clock therefore neither repeats nor skips a window.
type Clock struct {
	start     time.Time
	startUnix proto.Time
	// Epoch is the Unix time at which CLOCK_MONOTONIC was zero.
	Epoch proto.Time

	timer    *os.File
	raw      syscall.RawConn
	deadline proto.Time
	poll     func(fd uintptr) bool
}

// NewClock anchors a clock to the wall clock as it is now.
func NewClock() (*Clock, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	c := &Clock{timer: os.NewFile(uintptr(fd), "timer")}
	if c.raw, err = c.timer.SyscallConn(); err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	c.poll = c.armOrCheck
	// Of a few tries, the quickest was least disturbed between its readings.
	quickest := time.Hour
	for range 5 {
		var monotonic unix.Timespec
		start := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic) // cannot fail with this clock
		if took := time.Since(start); took < quickest {
			quickest, c.start, c.startUnix = took, start, proto.TimeOf(start)
			c.Epoch = c.startUnix - proto.Time(monotonic.Nano())
		}
	}
	return c, nil
}

// Now returns the time.
func (c *Clock) Now() proto.Time { return c.startUnix.Add(time.Since(c.start)) }

// Step returns how far the wall clock has been moved from this one.
func (c *Clock) Step() time.Duration {
	now := time.Now()
	return proto.TimeOf(now).Sub(c.startUnix.Add(now.Sub(c.start)))
}

// SleepUntil waits for deadline. It fails once the clock is closed.
//
// A timer file costs one wake-up; a Go timer also wakes the runtime's monitor thread.
func (c *Clock) SleepUntil(deadline proto.Time) error {
	c.deadline = deadline
	return c.raw.Read(c.poll)
}

func (c *Clock) armOrCheck(fd uintptr) bool {
	if c.Now() >= c.deadline {
		return true
	}
	// The margin covers the error in Epoch, which would otherwise cost a second wait.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(c.deadline-c.Epoch) + 10_000)}
	_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, unix.TFD_TIMER_ABSTIME, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	return errno != 0
}

// Close ends any SleepUntil. Now keeps working.
func (c *Clock) Close() { c.timer.Close() }
