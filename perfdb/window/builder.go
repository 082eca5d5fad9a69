// Package window builds the latency, queue and resource relations from samples and spans.
//
// Add batches to a [Builder] in any order that their watermarks allow, and it
// returns each period once the watermark has passed it. The result depends only
// on the data, so a live run and its replay give the same periods.
package window

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"millisight/proto"
)

const periodLength = 10 * time.Second

// Builder holds the periods that may still get data.
type Builder struct {
	window, length time.Duration
	open           map[proto.Time]*period
	// closed is where the open periods begin.
	closed      proto.Time
	first, last proto.Time
	places      map[proto.Place]*place
	recent      *place
	variables   map[variableKey][]variable
}

// place is what carries over from one period to the next.
type place struct {
	proto.Place
	carry   carry
	traffic traffic
	// current is the part that was last written to.
	current *part
}

// carry is a place's state at the end of a period.
type carry struct {
	queue  int64
	served bool
	dirty  float32
}

type period struct {
	start proto.Time
	parts map[*place]*part
}

// New returns a Builder for windows of the given length.
func New(window time.Duration) *Builder {
	return &Builder{
		window: window, length: (periodLength + window - 1) / window * window, first: math.MaxInt64,
		open: map[proto.Time]*period{}, places: map[proto.Place]*place{}, variables: map[variableKey][]variable{},
	}
}

// Add takes a batch, and returns the periods that its watermark completes, oldest first.
func (b *Builder) Add(batch *proto.Batch) []*proto.Period {
	for i := range batch.Series {
		b.addSeries(&batch.Series[i])
	}
	for i := range batch.Spans {
		b.addSpan(&batch.Spans[i])
	}
	// The last period stays open, since it is not yet known where the run ends.
	return b.closeBefore(min(batch.Watermark, b.last-1).Truncate(b.length))
}

// Finish returns the remaining periods.
func (b *Builder) Finish() []*proto.Period { return b.closeBefore(math.MaxInt64) }

func (b *Builder) closeBefore(limit proto.Time) (done []*proto.Period) {
	if limit <= b.closed {
		return nil
	}
	b.closed = limit
	for _, start := range slices.Sorted(maps.Keys(b.open)) {
		if start < limit {
			done = append(done, b.render(b.open[start], func(p *place) *carry { return &p.carry }))
			delete(b.open, start)
		}
	}
	return done
}

// Peek returns the open periods as they stand, with the given spans in flight.
// They share memory with the Builder, and are valid until the next Add.
func (b *Builder) Peek(inFlight []proto.Span) (periods []*proto.Period) {
	carries := map[*place]*carry{}
	for _, p := range b.places {
		carries[p] = new(p.carry)
	}
	for _, start := range slices.Sorted(maps.Keys(b.open)) {
		rendered := b.render(b.open[start], func(p *place) *carry { return carries[p] })
		for _, part := range rendered.Places {
			part.Slow = slices.Clip(part.Slow)
			for _, span := range inFlight {
				if span.Place == part.Place && span.Start >= rendered.Start && span.Start < rendered.End {
					part.Slow = append(part.Slow, span)
				}
			}
			sortSpans(part.Slow)
		}
		periods = append(periods, rendered)
	}
	return periods
}

func (b *Builder) render(p *period, carryOf func(*place) *carry) *proto.Period {
	end := p.start.Add(b.length)
	rendered := &proto.Period{
		Start: p.start, End: end, Window: b.window,
		From: max(p.start, b.first.Truncate(b.window)), To: min(end, (b.last - 1).Truncate(b.window).Add(b.window)),
	}
	for _, place := range b.places {
		if part := p.parts[place]; part != nil || carryOf(place).served {
			if part == nil {
				part = b.newPart(place, p.start)
			}
			rendered.Places = append(rendered.Places, part.render(carryOf(place)))
		}
	}
	slices.SortFunc(rendered.Places, func(a, b *proto.PlacePeriod) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Component, b.Component))
	})
	return rendered
}

func (b *Builder) place(key proto.Place) *place {
	if b.recent == nil || b.recent.Place != key {
		if b.recent = b.places[key]; b.recent == nil {
			b.recent = &place{Place: key, carry: carry{dirty: float32(math.NaN())}}
			b.places[key] = b.recent
		}
	}
	return b.recent
}

// partAt returns the part that holds t. Data that breaks its watermark's promise goes to a part that is thrown away.
func (b *Builder) partAt(p *place, t proto.Time) *part {
	if c := p.current; c != nil && t >= c.start && t < c.start.Add(b.length) && c.start >= b.closed {
		return c
	}
	start := t.Truncate(b.length)
	if start < b.closed {
		return b.newPart(p, start)
	}
	open := b.open[start]
	if open == nil {
		open = &period{start: start, parts: map[*place]*part{}}
		b.open[start] = open
	}
	if p.current = open.parts[p]; p.current == nil {
		p.current = b.newPart(p, start)
		open.parts[p] = p.current
	}
	return p.current
}

func (b *Builder) cover(from, to proto.Time) {
	b.first, b.last = min(b.first, from), max(b.last, to)
}
