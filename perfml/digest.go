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
	// quick is the exchanges whose service was shorter than NoticeableWait.
	quick proto.Tally
	slow  *slowSums
}

type slowSums struct {
	service, unread histogram
	// longest has, by slice number, the longest service that was in progress.
	longest map[int64]time.Duration
}

type histogram struct {
	total   int64
	buckets [bucketCount]int32
}

func (h *histogram) add(d time.Duration, weight uint32) {
	if d >= proto.NoticeableWait {
		bucket := int(bucketsPerDoubling * math.Log2(float64(d)/float64(proto.NoticeableWait)))
		h.buckets[min(bucket, bucketCount-1)] += int32(weight)
		h.total += int64(weight)
	}
}

// quantile returns the q-quantile of count values, of which those not in h are taken to be quick.
func (h *histogram) quantile(q float64, count int64, quick time.Duration) time.Duration {
	rank := int64(q*float64(count)) - (count - h.total)
	for bucket := 0; rank >= 0 && bucket < bucketCount; bucket++ {
		if rank -= int64(h.buckets[bucket]); rank < 0 {
			return time.Duration(float64(proto.NoticeableWait) * math.Exp2((float64(bucket)+0.5)/bucketsPerDoubling))
		}
	}
	return quick
}

func (h *histogram) merge(other *histogram) {
	h.total += other.total
	for i, count := range &other.buckets {
		h.buckets[i] += count
	}
}

func newDigest(period *proto.Period) *digest {
	d := &digest{Period: period, classes: map[proto.Place]map[class]*classSums{}}
	for _, place := range period.Places {
		classes := map[class]*classSums{}
		for _, flow := range place.Flows {
			for like, tally := range flow.Quick {
				sumsOf(classes, classOf(flow.Kind, flow.Peer, like)).merge(&classSums{quick: tally})
			}
		}
		for i := range place.Slow {
			span := &place.Slow[i]
			sumsOf(classes, classOf(span.Kind, span.Peer, span.Like)).add(span)
		}
		d.classes[place.Place] = classes
	}
	return d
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

func (c *classSums) add(span *proto.Span) {
	slow, service := c.slowSums(), serviceOf(span)
	slow.unread.add(span.Unread, span.Weight)
	if service.length() < proto.NoticeableWait {
		c.quick.Count += int64(span.Weight)
		c.quick.Total += service.length() * time.Duration(span.Weight)
		return
	}
	slow.service.add(service.length(), span.Weight)
	last := sliceOf(min(service.to, service.from.Add(3*reach)))
	for slice := sliceOf(service.from); slice <= last; slice++ {
		slow.longest[slice] = max(slow.longest[slice], service.length())
	}
}

func sliceOf(t proto.Time) int64 { return int64(t) / int64(sliceLength) }

func (c *classSums) merge(other *classSums) {
	c.quick.Count += other.quick.Count
	c.quick.Total += other.quick.Total
	if other.slow == nil {
		return
	}
	slow := c.slowSums()
	slow.service.merge(&other.slow.service)
	slow.unread.merge(&other.slow.unread)
	for slice, longest := range other.slow.longest {
		slow.longest[slice] = max(slow.longest[slice], longest)
	}
}

func (c *classSums) count() int64 {
	if c.slow == nil {
		return c.quick.Count
	}
	return c.quick.Count + c.slow.service.total
}
