package sample

import (
	"time"

	"millisight/proto"
)

// health records how well the agent keeps time.
type health struct {
	interval            time.Duration
	last, end           proto.Time
	delay, missed, step *Series
	lastStep            time.Duration
}

func newHealth(table *Table, interval time.Duration) health {
	return health{
		interval: interval,
		delay:    table.Series("", "agent.tick_delay_ms", ""),
		missed:   table.Series("", proto.MetricMissedTicks, ""),
		step:     table.Series("", "agent.clock_step_ms", ""),
	}
}

// observe returns the tick that ends at the last boundary before now.
func (h *health) observe(now proto.Time, clock *Clock) Tick {
	start, last := h.end, h.last
	h.last, h.end = now, now.Truncate(h.interval)
	if last == 0 {
		return Tick{Start: h.end}
	}
	tick := Tick{Start: start, Interval: h.end.Sub(start), Elapsed: now.Sub(last)}
	h.delay.Add(tick, proto.Milliseconds(now.Sub(start)-h.interval))
	if missed := tick.Interval/h.interval - 1; missed > 0 {
		h.missed.Add(tick, float64(missed))
	}
	if step := clock.Step(); (step - h.lastStep).Abs() > proto.NoticeableWait {
		h.step.Add(tick, proto.Milliseconds(step-h.lastStep))
		h.lastStep = step
	}
	return tick
}
