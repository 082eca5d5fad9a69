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
	streams [kernel.MaxComponents + 1][]thinnedStream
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
	if span.Duration >= proto.NoticeableWait || span.Outcome != proto.Answered {
		return append(spans, *span)
	}
	stream := b.stream(span, component)
	if span.Start >= stream.periodEnd {
		if span.Start.Sub(stream.periodEnd) > budgetPeriod {
			stream.seen = 0
		}
		spans = stream.flush(spans)
		stream.stride, stream.seen = (stream.seen+budgetPerPeriod-1)/budgetPerPeriod, 0
		stream.periodEnd = span.Start.Truncate(budgetPeriod).Add(budgetPeriod)
	}
	stream.seen++
	// One reported late keeps its own time.
	if stream.stride <= 1 || stream.periodEnd.Sub(span.Start) > 2*budgetPeriod {
		return append(spans, *span)
	}
	if stream.pending.Weight == 0 {
		stream.pending = *span
	} else {
		stream.pending.Weight += span.Weight
	}
	if stream.pending.Weight >= stream.stride {
		spans = stream.flush(spans)
	}
	return spans
}

func (b *budget) stream(span *proto.Span, component kernel.Component) *thinnedStream {
	const mostStreams = 32
	streams := b.streams[component]
	for i := range streams {
		if streams[i].kind == span.Kind && streams[i].peer == span.Peer {
			return &streams[i]
		}
	}
	if len(streams) == mostStreams {
		return &thinnedStream{} // spread this widely, no stream is fast enough to thin
	}
	b.streams[component] = append(streams, thinnedStream{kind: span.Kind, peer: span.Peer})
	return &b.streams[component][len(streams)]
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
