package perfml

import (
	"cmp"
	"slices"
	"time"

	"millisight/proto"
)

// interval is the time from from up to to.
type interval struct{ from, to proto.Time }

func (i interval) length() time.Duration { return max(0, i.to.Sub(i.from)) }

func (i interval) overlap(other interval) time.Duration {
	return interval{max(i.from, other.from), min(i.to, other.to)}.length()
}

func (i interval) holds(t proto.Time) bool { return t >= i.from && t <= i.to }

func (i interval) widened(by time.Duration) interval { return interval{i.from.Add(-by), i.to.Add(by)} }

func (i interval) joined(other interval) interval {
	return interval{min(i.from, other.from), max(i.to, other.to)}
}

// covered returns the share of i that lies in any of the others, which it sorts.
func (i interval) covered(others []interval) float64 {
	slices.SortFunc(others, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var total time.Duration
	reached := i.from
	for _, other := range others {
		total += interval{max(reached, other.from), min(i.to, other.to)}.length()
		reached = max(reached, other.to)
	}
	return float64(total) / float64(max(1, i.length()))
}

// serviceOf returns when the asked side had the whole request and had not finished answering.
func serviceOf(span *proto.Span) interval {
	if span.Kind.Inbound() {
		return interval{span.End().Add(-span.Service()), span.End()}
	}
	end := span.End().Add(-span.Unread)
	return interval{end.Add(-span.Service()), end}
}

// unreadOf returns when the request, or a call's reply, lay unread.
func unreadOf(span *proto.Span) interval {
	from := span.End().Add(-span.Unread)
	if span.Kind.Inbound() {
		from = span.Start.Add(span.Connecting)
	}
	return interval{from, from.Add(span.Unread)}
}
