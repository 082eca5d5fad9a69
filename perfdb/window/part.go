package window

import (
	"cmp"
	"slices"
	"time"

	"millisight/proto"
)

// Queue lengths are taken at instants this far apart.
const queueStep = time.Millisecond

// part gathers one place's data for one period.
type part struct {
	proto.PlacePeriod
	start          proto.Time
	window, length time.Duration
	// queueSteps holds the change in queue length that each instant is the first to see.
	queueSteps []int32
	features   []featureSums
}

func (b *Builder) newPart(p *place, start proto.Time) *part {
	return &part{PlacePeriod: proto.PlacePeriod{Place: p.Place}, start: start, window: b.window, length: b.length}
}

func (p *part) windows() int { return int(p.length / p.window) }

// slot returns the element for t of a slice with one for each step, making the slice if need be.
func slot[T any](p *part, s *[]T, step time.Duration, t proto.Time) *T {
	if *s == nil {
		*s = make([]T, (p.length+step-1)/step)
	}
	return &(*s)[t.Sub(p.start)/step]
}

func (p *part) render(carry *carry) *proto.PlacePeriod {
	rendered := p.PlacePeriod
	sortSpans(rendered.Slow)
	slices.SortFunc(rendered.Flows, func(a, b *proto.Flow) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Peer, b.Peer)) })
	rendered.Resources = p.renderFeatures(carry)
	if carry.served = carry.served || p.queueSteps != nil; carry.served {
		rendered.Queue = p.renderQueue(carry)
	}
	return &rendered
}

func (p *part) renderQueue(carry *carry) []int64 {
	longest := make([]int64, p.windows())
	if p.queueSteps == nil {
		for i := range longest {
			longest[i] = carry.queue
		}
	}
	for i, change := range p.queueSteps {
		carry.queue += int64(change)
		window := time.Duration(i) * queueStep / p.window
		longest[window] = max(longest[window], carry.queue)
	}
	return longest
}

func sortSpans(spans []proto.Span) {
	// Sorting indexes moves each large span once.
	order := make([]int32, len(spans))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(i, j int32) int {
		a, b := &spans[i], &spans[j]
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Kind, b.Kind))
	})
	for i := range order {
		if int(order[i]) == i {
			continue
		}
		at, first := i, spans[i]
		for int(order[at]) != i {
			from := int(order[at])
			spans[at], order[at], at = spans[from], int32(at), from
		}
		spans[at], order[at] = first, int32(at)
	}
}
