package window_test

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"millisight/perfdb/window"
	"millisight/proto"
)

const (
	ms     = time.Millisecond
	origin = proto.Time(1_800_000_000 * time.Second)
)

// The same cases run every time, unless -rapid.seed asks for others.
func init() { _ = flag.Set("rapid.seed", "1") }

var web = proto.Place{Host: "h", Component: "web"}

func relations(length time.Duration, batches ...*proto.Batch) (all proto.Derived, builder *window.Builder) {
	builder = window.New(length)
	var periods []*proto.Period
	for _, batch := range batches {
		periods = append(periods, builder.Add(batch)...)
	}
	for _, period := range append(periods, builder.Finish()...) {
		rows := window.Relations(period, []proto.Place{web})
		all.Latency, all.Queues, all.Resources = append(all.Latency, rows.Latency...), append(all.Queues, rows.Queues...), append(all.Resources, rows.Resources...)
	}
	return all, builder
}

func TestRelationsMatchTheirDefinitions(t *testing.T) {
	durations := rapid.OneOf(rapid.IntRange(0, 6000), rapid.SampledFrom([]int{5, 99, 100, 500, 501, 1000, 1001, 5000}))
	rapid.Check(t, func(t *rapid.T) {
		length := time.Duration(rapid.SampledFrom([]int{50, 70, 1000}).Draw(t, "window")) * ms
		var spans []proto.Span
		var batches []*proto.Batch
		start := origin.Add(9 * time.Second)
		for range rapid.IntRange(1, 20).Draw(t, "requests") {
			start = start.Add(time.Duration(rapid.IntRange(0, 1200).Draw(t, "gap")) * ms)
			span := proto.Span{Place: web, Start: start, Duration: time.Duration(durations.Draw(t, "duration")) * ms, Weight: rapid.Uint32Range(1, 3).Draw(t, "weight")}
			spans, batches = append(spans, span), append(batches, &proto.Batch{Spans: []proto.Span{span}, Watermark: start})
		}
		got, _ := relations(length, batches...)
		if len(got.Latency) != len(got.Queues) || got.Latency[0].Time != spans[0].Start.Truncate(length) {
			t.Fatalf("%d latency rows from %d, and %d queue rows", len(got.Latency), got.Latency[0].Time, len(got.Queues))
		}
		for i, row := range got.Latency {
			if want := latencyOf(spans, row.Time, length); row != want {
				t.Fatalf("got %+v, want %+v", row, want)
			}
			if want := (proto.QueueWindow{Place: web, Time: row.Time, Length: longestQueue(spans, row.Time, length)}); got.Queues[i] != want {
				t.Fatalf("got %+v, want %+v", got.Queues[i], want)
			}
		}
	})
}

func latencyOf(spans []proto.Span, start proto.Time, length time.Duration) proto.LatencyWindow {
	w := proto.LatencyWindow{Time: start}
	for _, span := range spans {
		for n := span.Weight; n > 0 && span.Start.Truncate(length) == start; n-- {
			w.Requests++
			w.Total += span.Duration
			bin, _ := slices.BinarySearch(proto.LatencyBounds[:], span.Duration)
			w.Bins[bin]++
			if span.Duration > time.Second {
				w.VLRT++
			} else if span.Duration >= 100*ms && span.Duration <= 500*ms {
				w.LLR++
			}
		}
	}
	return w
}

// longestQueue need only look at the window's start and at each arrival in it.
func longestQueue(spans []proto.Span, start proto.Time, length time.Duration) (longest int64) {
	for _, candidate := range spans {
		at, present := max(start, candidate.Start), int64(0)
		for _, span := range spans {
			if at < start.Add(length) && span.Start <= at && at < span.End() {
				present += int64(span.Weight)
			}
		}
		longest = max(longest, present)
	}
	return longest
}

func TestFeatures(t *testing.T) {
	series := func(metric, labels string, points ...proto.Point) proto.Series {
		return proto.Series{SeriesKey: proto.SeriesKey{Place: proto.Place{Host: "h"}, Metric: metric, Labels: labels}, Points: points}
	}
	point := func(window, windows int, value float64) proto.Point {
		return proto.Point{Time: origin.Add(time.Duration(window) * 50 * ms), Interval: time.Duration(windows) * 50 * ms, Value: value}
	}
	got, _ := relations(50*ms, &proto.Batch{Series: []proto.Series{
		series("cpu.busy_pct", "core=0", point(0, 2, 100)), series("cpu.busy_pct", "core=1", point(0, 1, 20), point(1, 1, 40)),
		series("disk.read_bytes_per_s", "device=a", point(0, 1, 5)), series("disk.read_bytes_per_s", "device=b", point(0, 1, 7)),
		series("memory.dirty_bytes", "", point(0, 1, 100), point(1, 1, 150), point(3, 1, 0)),
	}})
	if len(got.Resources) != 3 {
		t.Fatalf("%d rows, want none for the window with no samples", len(got.Resources))
	}
	first, second := got.Resources[0].Features, got.Resources[1].Features
	if first[proto.CPUPercent] != 60 || second[proto.CPUPercent] != 70 || second[proto.CPUMaxCorePercent] != 100 ||
		first[proto.ReadBytesPerSecond] != 12 || second[proto.DirtyBytesPerSecond] != 1000 || !math.IsNaN(float64(second[proto.ReadBytesPerSecond])) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestTraffic(t *testing.T) {
	var batch proto.Batch
	for i := range 1000 {
		d := time.Duration(i+1) * ms
		batch.Spans = append(batch.Spans, proto.Span{Place: web, Start: origin, Weight: 1, Duration: d, Unread: d / 4, Downstream: d / 2})
	}
	_, builder := relations(50*ms, &batch)
	got := builder.Traffic(web)
	for _, pair := range [][2]float64{{got.P50MS, 500}, {got.P99MS, 990}, {got.P999MS, 999}, {got.MaxMS, 1000}} {
		if math.Abs(pair[0]/pair[1]-1) > 0.016 {
			t.Errorf("got %v ms, want %v", pair[0], pair[1])
		}
	}
	if want := (proto.TimeShares{Unread: 0.25, Downstream: 0.5, Other: 0.25}); got.Requests != 1000 || got.Slowest != want {
		t.Errorf("got %+v", got)
	}
}
