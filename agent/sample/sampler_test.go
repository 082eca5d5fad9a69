package sample

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"millisight/agent/target"
	"millisight/proto"
)

const interval = 50 * time.Millisecond

// newSampler returns one on this host, with a function that moves its clock on.
func newSampler(t *testing.T, note func(string)) (*Sampler, func(time.Duration)) {
	clock, err := NewClock()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(clock.Close)
	s := New(Config{Host: "h", Interval: interval, Proc: "/proc", Sys: "/sys", Clock: clock, Note: note})
	t.Cleanup(s.Close)
	return s, func(d time.Duration) { clock.startUnix = clock.startUnix.Add(d) }
}

func pointsOf(batch *proto.Batch, metric string) (points []proto.Point) {
	for _, series := range batch.Series {
		if series.Metric == metric {
			points = append(points, series.Points...)
		}
	}
	return points
}

func TestTicksAreAlignedAndGapsAreCounted(t *testing.T) {
	s, advance := newSampler(t, func(string) {})
	s.Sample()
	for _, step := range []time.Duration{interval, 20 * interval, interval} {
		advance(step)
		s.Sample()
	}
	var batch proto.Batch
	s.Table().Flush(&batch)

	points, spanned := pointsOf(&batch, "memory.free_bytes"), 0.0
	for i, point := range points {
		if point.Time != point.Time.Truncate(interval) || point.Interval%interval != 0 || i > 0 && point.Time != points[i-1].Time.Add(points[i-1].Interval) {
			t.Errorf("point %d of %+v is unaligned, or leaves a hole", i, points)
		}
		spanned += float64(point.Interval/interval - 1)
	}
	missed := 0.0
	for _, point := range pointsOf(&batch, proto.MetricMissedTicks) {
		missed += point.Value
	}
	if len(points) != 3 || missed < 19 || missed != spanned {
		t.Errorf("%d points span %v missed ticks, and %v were counted", len(points), spanned, missed)
	}
	// The wall clock has not moved with this one, which is what a step looks like.
	if steps := pointsOf(&batch, "agent.clock_step_ms"); len(steps) != 3 || steps[1].Value > -999 || steps[1].Value < -1001 {
		t.Errorf("clock steps are %+v", steps)
	}
}

type slowSource struct {
	advance func(time.Duration)
	ticks   []Tick
}

func (s *slowSource) sample(tick Tick) error {
	s.advance(10 * time.Millisecond)
	s.ticks = append(s.ticks, tick)
	return nil
}

func (*slowSource) close() {}

func TestASlowSourceIsReadLessOften(t *testing.T) {
	var notes []string
	s, advance := newSampler(t, func(text string) { notes = append(notes, text) })
	slow := &slowSource{advance: advance}
	s.add("glacier", slow)
	for range 100 {
		s.Sample()
		advance(interval)
	}
	if reads := len(slow.ticks); reads > 15 || !slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "glacier") }) {
		t.Errorf("read %d times in 100 ticks, with notes %q", reads, notes)
	}
	for i := 2; i < len(slow.ticks); i++ {
		if slow.ticks[i].Start != slow.ticks[i-1].End() {
			t.Errorf("tick %d of %+v does not follow the last", i, slow.ticks)
		}
	}
}

func TestSamplingAllocatesNothing(t *testing.T) {
	s, advance := newSampler(t, func(string) {})
	s.SetComponents([]target.Component{{Name: "self", PIDs: []int{os.Getpid()}}})
	var batch proto.Batch
	step := func() {
		advance(interval)
		s.Sample()
		s.Table().Flush(&batch)
	}
	for range 10 {
		step()
	}
	// Too few to reach the next listing of threads.
	if allocations := testing.AllocsPerRun(5, step); allocations > 0 {
		t.Errorf("%v allocations per tick", allocations)
	}
}
