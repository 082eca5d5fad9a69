package sample

import (
	"slices"
	"time"
)

// A quota's period is at most a second, so its throttling is booked within this long.
const bookingDelay = 1100 * time.Millisecond

// runnableWaits puts waits for a core in the ticks that they covered, without
// eBPF. The kernel books a wait, and throttling, only when it ends. So ticks are
// held back, each wait is spread over the latest, and throttling then claims its part.
type runnableWaits struct {
	runQueue, throttled *Series
	cpuStat             *file
	booked              time.Duration
	held                []heldWait
}

type heldWait struct {
	tick                Tick
	runQueue, throttled time.Duration
}

func (w *runnableWaits) followQuota(cpuStat *file) {
	w.cpuStat.close()
	w.cpuStat = cpuStat
	w.booked = w.readBooked()
}

func (w *runnableWaits) readBooked() time.Duration {
	content, _ := w.cpuStat.read()
	if microseconds, v2 := valueAfter(content, "throttled_usec "); v2 {
		return time.Duration(microseconds) * time.Microsecond
	}
	nanoseconds, _ := valueAfter(content, "throttled_time ")
	return time.Duration(nanoseconds)
}

func (w *runnableWaits) begin(tick Tick) {
	if tick.Interval > 0 {
		w.held = append(w.held, heldWait{tick: tick})
	}
}

// add takes one thread's wait, which reaches up to now.
func (w *runnableWaits) add(wait time.Duration) {
	for i := len(w.held) - 1; i >= 0 && wait > 0; i-- {
		part := min(wait, w.held[i].tick.Elapsed)
		w.held[i].runQueue += part
		wait -= part
	}
}

func (w *runnableWaits) end(tick Tick) {
	booked := w.readBooked()
	for i, left := len(w.held)-1, booked-w.booked; i >= 0 && left > 0; i-- {
		// The booking counts each core once, however many threads waited on it.
		wait := &w.held[i]
		left -= min(wait.runQueue, wait.tick.Elapsed)
		wait.runQueue, wait.throttled = 0, wait.throttled+wait.runQueue
	}
	w.booked = booked
	w.release(func(wait heldWait) bool { return tick.End().Sub(wait.tick.Start) >= bookingDelay })
}

// release records the waits that are due.
func (w *runnableWaits) release(due func(heldWait) bool) {
	count := 0
	for ; count < len(w.held) && due(w.held[count]); count++ {
		wait := w.held[count]
		w.runQueue.Add(wait.tick, wait.tick.Percent(wait.runQueue))
		if w.cpuStat != nil {
			w.throttled.Add(wait.tick, wait.tick.Percent(wait.throttled))
		}
	}
	w.held = slices.Delete(w.held, 0, count)
}

func (w *runnableWaits) releaseAll() { w.release(func(heldWait) bool { return true }) }
