package collector_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"millisight/proto"
)

const (
	ms     = time.Millisecond
	window = 50 * ms
	origin = proto.Time(1_800_000_000 * time.Second)
)

// simulation is a chain of tiers with worker pools, each calling the next,
// and what an agent would report of it.
type simulation struct {
	rate   float64
	length time.Duration
	// tiers is outermost first.
	tiers  []*tier
	faults []fault
	random *rand.Rand
	// slowShare of the requests are of a like that takes slowService at the entry, holding no worker.
	slowShare   float64
	slowService func(now proto.Time) time.Duration
	// opaque gives every request the same like, as TLS does when their sizes agree.
	opaque bool
	// edit, if set, may change each batch.
	edit func(*proto.Batch)

	ids   uint64
	spans []proto.Span
	// client holds what was sent to the entry tier, except the slow likes.
	client []proto.Span
}

type tier struct {
	name    string
	service time.Duration
	// free says when each worker next is.
	free []proto.Time
}

// fault halts a tier. A blocked one still reads its requests; the others do not.
type fault struct {
	tier      string
	cause     proto.Cause
	at, lasts time.Duration
}

func (f fault) start() proto.Time { return origin.Add(f.at) }
func (f fault) end() proto.Time   { return origin.Add(f.at + f.lasts) }

func threeTiers(seed uint64, rate float64, length time.Duration, faults ...fault) *simulation {
	service := min(ms, time.Duration(float64(time.Second)/rate))
	return &simulation{rate: rate, length: length, faults: faults, random: rand.New(rand.NewPCG(seed, 1)), tiers: []*tier{
		{"web", service / 10, make([]proto.Time, 1)}, {"app", service, make([]proto.Time, 16)}, {"db", service, make([]proto.Time, 16)},
	}}
}

// resume returns when the tier can next act, at or after t.
func (s *simulation) resume(name string, t proto.Time, reading bool) proto.Time {
	for _, f := range s.faults {
		if f.tier == name && t >= f.start() && t < f.end() && (!reading || f.cause != proto.Blocked) {
			t = f.end()
		}
	}
	return t
}

func (s *simulation) serve(depth int, arrival proto.Time, parent uint64) proto.Span {
	t := s.tiers[depth]
	s.ids++
	span := proto.Span{Place: proto.Place{Host: "h", Component: t.name}, ID: s.ids, Parent: parent, Like: 7, Weight: 1, Start: arrival}
	worker := slices.Index(t.free, slices.Min(t.free))
	read := s.resume(t.name, max(arrival, t.free[worker]), true)
	span.OnCPU = time.Duration(float64(t.service) * (0.5 + s.random.Float64()))
	end := s.resume(t.name, read.Add(span.OnCPU), false)
	t.free[worker] = end
	if depth+1 < len(s.tiers) {
		inner := s.serve(depth+1, end, span.ID)
		call := proto.Span{Place: span.Place, Kind: proto.Call, Peer: inner.Component, ID: inner.ID, Parent: span.ID, Like: 7, Weight: 1, Start: end}
		end = s.resume(t.name, inner.End(), true)
		call.Duration, call.Unread, span.Downstream = end.Sub(call.Start), end.Sub(inner.End()), inner.Duration
		s.spans = append(s.spans, call)
		// The entry is an event loop; the others hold a worker until their call returns.
		if depth > 0 {
			t.free[worker] = end
		}
	}
	if span.Unread, span.Duration = read.Sub(arrival), end.Sub(arrival); depth > 0 {
		span.Peer = s.tiers[depth-1].name
	}
	s.spans = append(s.spans, span)
	return span
}

func (s *simulation) serveSlowly(arrival proto.Time) {
	s.ids++
	entry := s.tiers[0].name
	read := s.resume(entry, arrival, true)
	span := proto.Span{Place: proto.Place{Host: "h", Component: entry}, ID: s.ids, Like: 8, Weight: 1, Start: arrival, Unread: read.Sub(arrival)}
	if span.Duration = s.resume(entry, read.Add(s.slowService(read)), false).Sub(arrival); s.opaque {
		span.Like = 7
	}
	s.spans = append(s.spans, span)
}

// run hands over a batch for each half second.
func (s *simulation) run(each func(*proto.Batch)) {
	arrival := origin
	for from := origin; from < origin.Add(s.length); from = from.Add(10 * window) {
		to := from.Add(10 * window)
		for s.spans = s.spans[:0]; arrival < to; arrival = arrival.Add(time.Duration(s.random.ExpFloat64() * float64(time.Second) / s.rate)) {
			if s.random.Float64() < s.slowShare {
				s.serveSlowly(arrival)
			} else if span := s.serve(0, arrival, 0); span.Duration >= proto.NoticeableWait {
				s.client = append(s.client, span)
			}
		}
		batch := &proto.Batch{Series: s.samples(from, to), Spans: s.spans, Watermark: to}
		if s.edit != nil {
			s.edit(batch)
		}
		each(batch)
	}
}

var metricOf = map[proto.Cause]string{
	proto.CPUSaturation: "cpu.busy_pct", proto.Frozen: "cpu.frozen_pct", proto.CPUThrottle: "cpu.throttled_pct",
	proto.CPUContention: "cpu.runqueue_pct", proto.DiskIO: "io.wait_pct", proto.MemoryPressure: "memory.wait_pct", proto.DirtyFlush: "memory.dirty_wait_pct",
}

func (s *simulation) samples(from, to proto.Time) (all []proto.Series) {
	for _, t := range s.tiers {
		for cause, metric := range metricOf {
			series := proto.Series{SeriesKey: proto.SeriesKey{Place: proto.Place{Host: "h", Component: t.name}, Metric: metric}}
			for start := from; start < to; start = start.Add(window) {
				point := proto.Point{Time: start, Interval: window}
				for _, f := range s.faults {
					if f.tier == t.name && f.cause == cause {
						point.Value += 100 * float64(max(0, min(f.end(), start.Add(window))-max(f.start(), start))) / float64(window)
					}
				}
				series.Points = append(series.Points, point)
			}
			all = append(all, series)
		}
	}
	return all
}
