package perfml

import (
	"math"
	"time"

	"millisight/proto"
)

const (
	// A class's tail is judged by its longest wait in each slice of time.
	sliceLength = 250 * time.Millisecond
	// Histograms of slow exchanges have this many buckets per doubling, from NoticeableWait up.
	bucketsPerDoubling = 8
	bucketCount        = 13 * bucketsPerDoubling
)

// digest is a period with the sums that every scene containing it needs.
type digest struct {
	*proto.Period
	classes map[proto.Place]map[class]*classSums
}

// class is a set of exchanges that should take alike.
type class struct {
	kind proto.SpanKind
	// peer is the callee of outbound ones.
	peer string
	like uint32
}

func classOf(kind proto.SpanKind, peer string, like uint32) class {
	if kind.Inbound() {
		peer = ""
	}
	return class{kind, peer, like}
}

type classSums struct {
	count int64
	// quick is the exchanges that took less than NoticeableWait.
	quick proto.Tally
	slow  *slowSums
}

type slowSums struct {
	// weight is what the slow exchanges count for, in all and in the histograms.
	weight float64
	// endSlices counts the slices of time in which some of them ended.
	endSlices       int
	service, unread histogram
	// longest has, by slice number, the longest service that was in progress.
	longest map[int64]time.Duration
}

type histogram struct {
	total   float64
	buckets [bucketCount]float64
}

func (h *histogram) add(d time.Duration, weight float64) {
	if d >= proto.NoticeableWait {
		bucket := int(bucketsPerDoubling * math.Log2(float64(d)/float64(proto.NoticeableWait)))
		h.buckets[min(bucket, bucketCount-1)] += weight
		h.total += weight
	}
}

// quantile returns the q-quantile of values that weigh all in all, of which those not in h are taken to be quick.
func (h *histogram) quantile(q, all float64, quick time.Duration) time.Duration {
	rank := q*all - (all - h.total)
	for bucket := 0; rank >= 0 && bucket < bucketCount; bucket++ {
		if rank -= h.buckets[bucket]; rank < 0 {
			return time.Duration(float64(proto.NoticeableWait) * math.Exp2((float64(bucket)+0.5)/bucketsPerDoubling))
		}
	}
	return quick
}

func (h *histogram) merge(other *histogram) {
	h.total += other.total
	for i, weight := range &other.buckets {
		h.buckets[i] += weight
	}
}

func newDigest(period *proto.Period) *digest {
	d := &digest{Period: period, classes: map[proto.Place]map[class]*classSums{}}
	for _, place := range period.Places {
		classes := map[class]*classSums{}
		for _, flow := range place.Flows {
			for like, tally := range flow.Quick {
				sumsOf(classes, classOf(flow.Kind, flow.Peer, like)).merge(&classSums{count: tally.Count, quick: tally})
			}
		}
		addSlow(classes, place.Slow, max(1, float64(period.To.Sub(period.From)/sliceLength)))
		d.classes[place.Place] = classes
	}
	return d
}

// addSlow weighs the exchanges so that no stall can become the norm. Its victims
// all end at once, and together count for no more than a moment's usual traffic.
func addSlow(classes map[class]*classSums, spans []proto.Span, slices float64) {
	type moment struct {
		sums  *classSums
		slice int64
	}
	moments, ended := make([]moment, len(spans)), map[moment]float64{}
	for i := range spans {
		moments[i] = moment{sumsOf(classes, classOf(spans[i].Kind, spans[i].Peer, spans[i].Like)), sliceOf(spans[i].End())}
		ended[moments[i]]++
	}
	for i, m := range moments {
		most := max(1, 2*float64(m.sums.quick.Count)/slices)
		m.sums.add(&spans[i], min(1, most/ended[m]))
	}
	for m := range ended {
		m.sums.slow.endSlices++
	}
}

func sumsOf(classes map[class]*classSums, c class) *classSums {
	if classes[c] == nil {
		classes[c] = &classSums{}
	}
	return classes[c]
}

func (c *classSums) slowSums() *slowSums {
	if c.slow == nil {
		c.slow = &slowSums{longest: map[int64]time.Duration{}}
	}
	return c.slow
}

func (c *classSums) add(span *proto.Span, weight float64) {
	slow, service := c.slowSums(), serviceOf(span)
	c.count += int64(span.Weight)
	slow.weight += weight
	slow.unread.add(span.Unread, weight)
	if service.length() < proto.NoticeableWait {
		return
	}
	slow.service.add(service.length(), weight)
	last := sliceOf(min(service.to, service.from.Add(3*reach)))
	for slice := sliceOf(service.from); slice <= last; slice++ {
		slow.longest[slice] = max(slow.longest[slice], service.length())
	}
}

func sliceOf(t proto.Time) int64 { return int64(t) / int64(sliceLength) }

func (c *classSums) merge(other *classSums) {
	c.count += other.count
	c.quick.Count += other.quick.Count
	c.quick.Total += other.quick.Total
	if other.slow == nil {
		return
	}
	slow := c.slowSums()
	slow.weight += other.slow.weight
	slow.endSlices += other.slow.endSlices
	slow.service.merge(&other.slow.service)
	slow.unread.merge(&other.slow.unread)
	for slice, longest := range other.slow.longest {
		slow.longest[slice] = max(slow.longest[slice], longest)
	}
}
