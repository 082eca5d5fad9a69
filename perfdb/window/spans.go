package window

import "millisight/proto"

// Past this many likes in a flow and period, the others are counted together.
const mostLikes = 4096

func (b *Builder) addSpan(span *proto.Span) {
	place, end, weight := b.place(span.Place), span.End(), int64(span.Weight)
	b.cover(span.Start, end+1)
	part := b.partAt(place, span.Start)
	part.count(span)
	if span.Kind == proto.Request {
		addLatency(slot(part, &part.Latency, b.window, span.Start), span)
		place.traffic.add(span)
	}
	if span.Kind != proto.Request && span.Kind != proto.Message {
		return
	}

	arrival := span.Start.Add(span.Connecting)
	part = b.partAt(place, arrival)
	*slot(part, &part.Arrivals, proto.Beat, arrival) += span.Weight
	if span.Outcome == proto.Answered || span.Outcome == proto.Streaming {
		part = b.partAt(place, end)
		*slot(part, &part.Completions, proto.Beat, end) += span.Weight
	}
	joins, leaves := nextInstant(arrival), nextInstant(end)
	if joins == leaves {
		slot(part, &part.queueSteps, queueStep, part.start) // an empty queue is still a queue
		return
	}
	b.changeQueue(place, joins, weight)
	b.changeQueue(place, leaves, -weight)
}

func nextInstant(t proto.Time) proto.Time { return t.Add(queueStep - 1).Truncate(queueStep) }

func (b *Builder) changeQueue(p *place, at proto.Time, change int64) {
	if at < b.closed {
		p.carry.queue += change
		return
	}
	part := b.partAt(p, at)
	*slot(part, &part.queueSteps, queueStep, at) += int32(change)
}

func (p *part) count(span *proto.Span) {
	flow := p.flow(span)
	flow.Count += int64(span.Weight)
	if span.Duration >= proto.NoticeableWait {
		p.Slow = append(p.Slow, *span)
		return
	}
	like := span.Like
	tally, known := flow.Quick[like]
	if !known && len(flow.Quick) >= mostLikes {
		like, tally = 0, flow.Quick[0]
	}
	flow.Quick[like] = proto.Tally{Count: tally.Count + int64(span.Weight), Total: tally.Total + weighted(span, span.Duration)}
}

func (p *part) flow(span *proto.Span) *proto.Flow {
	for _, flow := range p.Flows {
		if flow.Kind == span.Kind && flow.Peer == span.Peer {
			return flow
		}
	}
	p.Flows = append(p.Flows, &proto.Flow{Kind: span.Kind, Peer: span.Peer, Quick: map[uint32]proto.Tally{}})
	return p.Flows[len(p.Flows)-1]
}

func addLatency(w *proto.LatencyWindow, span *proto.Span) {
	weight := int64(span.Weight)
	w.Requests += weight
	w.Total += weighted(span, span.Duration)
	if proto.IsLLR(span.Duration) {
		w.LLR += weight
	} else if proto.IsVLRT(span.Duration) {
		w.VLRT += weight
	}
	bin := 0
	for bin < len(proto.LatencyBounds) && span.Duration > proto.LatencyBounds[bin] {
		bin++
	}
	w.Bins[bin] += weight
}
