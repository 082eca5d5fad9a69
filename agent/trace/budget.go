package trace

import (
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// FullDetailPerSecond is how many quick spans of one kind each component
	// keeps whole. Past that rate they are thinned, and the rest gain weight.
	FullDetailPerSecond = 5000
	budgetPeriod        = 100 * time.Millisecond
	budgetPerPeriod     = uint32(FullDetailPerSecond * budgetPeriod / time.Second)
)

// budget thins quick spans without changing how many they stand for.
type budget struct {
	streams [kernel.MaxComponents + 1][]*thinnedStream
}

// thinnedStream is a component's spans of one kind, with one peer.
type thinnedStream struct {
	kind proto.SpanKind
	peer string
	// seen counts the spans of the period that ends at periodEnd.
	periodEnd proto.Time
	seen      uint32
	stride    uint32
	// pending gathers weight until it stands for stride spans.
	pending proto.Span
}

// keep appends span to spans, or lets another stand for it.
func (b *budget) keep(spans []proto.Span, span *proto.Span, component kernel.Component) []proto.Span {
	return b.stream(span, component).keep(spans, span)
}

// absorb counts a quick exchange in the pending span's weight, if that has room. A nil stream has none.
func (s *thinnedStream) absorb(start, end proto.Time) bool {
	if s == nil || s.pending.Weight == 0 || s.pending.Weight >= s.stride || end.Sub(start) >= proto.NoticeableWait ||
		start >= s.periodEnd || s.periodEnd.Sub(start) > 2*budgetPeriod {
		return false
	}
	s.seen++
	s.pending.Weight++
	return true
}

func (s *thinnedStream) keep(spans []proto.Span, span *proto.Span) []proto.Span {
	if span.Duration >= proto.NoticeableWait || span.Outcome != proto.Answered {
		return append(spans, *span)
	}
	if span.Weight == 1 && s.absorb(span.Start, span.End()) {
		return spans
	}
	if span.Start >= s.periodEnd {
		if span.Start.Sub(s.periodEnd) > budgetPeriod {
			s.seen = 0
		}
		s.stride, s.seen = (s.seen+budgetPerPeriod-1)/budgetPerPeriod, 0
		s.periodEnd = span.Start.Truncate(budgetPeriod).Add(budgetPeriod)
	}
	s.seen++
	// One reported late keeps its own time.
	if s.stride <= 1 || s.periodEnd.Sub(span.Start) > 2*budgetPeriod {
		return append(spans, *span)
	}
	spans = s.flush(spans)
	s.pending = *span
	return spans
}

func (b *budget) stream(span *proto.Span, component kernel.Component) *thinnedStream {
	const mostStreams = 32
	streams := b.streams[component]
	for _, stream := range streams {
		if stream.kind == span.Kind && stream.peer == span.Peer {
			return stream
		}
	}
	if len(streams) == mostStreams {
		return &thinnedStream{} // spread this widely, no stream is fast enough to thin
	}
	b.streams[component] = append(streams, &thinnedStream{kind: span.Kind, peer: span.Peer})
	return b.streams[component][len(streams)]
}

func (s *thinnedStream) flush(spans []proto.Span) []proto.Span {
	if s.pending.Weight > 0 {
		spans = append(spans, s.pending)
		s.pending.Weight = 0
	}
	return spans
}

func (b *budget) flush(spans []proto.Span) []proto.Span {
	for _, streams := range &b.streams {
		for i := range streams {
			spans = streams[i].flush(spans)
		}
	}
	return spans
}
