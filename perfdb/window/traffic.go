package window

import (
	"iter"
	"math"
	"math/bits"
	"time"

	"millisight/proto"
)

// Each doubling of duration has 2^subBucketBits buckets, so a percentile is within 1.6%.
const subBucketBits = 6

// traffic is a histogram of a whole run's requests that also remembers where each bucket's time went.
type traffic struct {
	octaves       [64 - subBucketBits]*[1 << subBucketBits]bucket
	count, failed int64
	longest       time.Duration
}

type bucket struct {
	count int64
	total time.Duration
	// parts follows the order of proto.TimeShares, without Other.
	parts [5]time.Duration
}

func weighted(span *proto.Span, d time.Duration) time.Duration { return d * time.Duration(span.Weight) }

func (t *traffic) add(span *proto.Span) {
	nanoseconds := uint64(max(span.Duration, 1<<subBucketBits))
	octave := bits.Len64(nanoseconds) - 1 - subBucketBits
	b := t.bucket(octave, int(nanoseconds>>octave)-1<<subBucketBits)
	b.count += int64(span.Weight)
	b.total += weighted(span, span.Duration)
	// Calls may overlap the request's own work, so the parts are cut to fit.
	left := span.Duration
	for i, part := range [...]time.Duration{span.Connecting, span.Unread, span.OnCPU, span.Runnable, span.Downstream} {
		part = min(part, left)
		b.parts[i] += weighted(span, part)
		left -= part
	}
	t.count += int64(span.Weight)
	t.longest = max(t.longest, span.Duration)
	if span.Outcome == proto.Failed {
		t.failed += int64(span.Weight)
	}
}

func (t *traffic) bucket(octave, index int) *bucket {
	if t.octaves[octave] == nil {
		t.octaves[octave] = new([1 << subBucketBits]bucket)
	}
	return &t.octaves[octave][index]
}

func (t *traffic) merge(other *traffic) {
	t.count, t.failed, t.longest = t.count+other.count, t.failed+other.failed, max(t.longest, other.longest)
	for octave, buckets := range other.octaves {
		for index := 0; buckets != nil && index < len(buckets); index++ {
			into, from := t.bucket(octave, index), &buckets[index]
			into.count += from.count
			into.total += from.total
			for i, part := range from.parts {
				into.parts[i] += part
			}
		}
	}
}

// slowest yields the buckets that hold the n slowest requests, slowest first, each with the share of it that they are.
func (t *traffic) slowest(n int64) iter.Seq2[*bucket, float64] {
	return func(yield func(*bucket, float64) bool) {
		for octave := len(t.octaves) - 1; octave >= 0; octave-- {
			for index := 1<<subBucketBits - 1; t.octaves[octave] != nil && index >= 0 && n > 0; index-- {
				b := &t.octaves[octave][index]
				if b.count > 0 && !yield(b, float64(min(n, b.count))/float64(b.count)) {
					return
				}
				n -= b.count
			}
		}
	}
}

// percentile returns the duration of the request at the nearest rank, in milliseconds.
func (t *traffic) percentile(perThousand int64) (ms float64) {
	rank := (t.count*perThousand + 999) / 1000
	for b := range t.slowest(t.count - rank + 1) {
		ms = proto.Milliseconds(b.total / time.Duration(b.count))
	}
	return ms
}

func (t *traffic) slowestShares() proto.TimeShares {
	var total float64
	var parts [5]float64
	for b, share := range t.slowest((t.count + 99) / 100) {
		total += share * float64(b.total)
		for i, part := range b.parts {
			parts[i] += share * float64(part)
		}
	}
	if total == 0 {
		return proto.TimeShares{}
	}
	share := func(part float64) float64 { return max(0, math.Round(1000*part/total)/1000) }
	return proto.TimeShares{
		Connecting: share(parts[0]), Unread: share(parts[1]), OnCPU: share(parts[2]), Runnable: share(parts[3]), Downstream: share(parts[4]),
		Other: share(total - parts[0] - parts[1] - parts[2] - parts[3] - parts[4]),
	}
}

// Traffic describes the requests that the given places have served so far, taken together.
func (b *Builder) Traffic(places ...proto.Place) proto.Traffic {
	var all traffic
	for _, key := range places {
		if place := b.places[key]; place != nil {
			all.merge(&place.traffic)
		}
	}
	return proto.Traffic{
		Requests: all.count, Failed: all.failed, MaxMS: proto.Milliseconds(all.longest), Slowest: all.slowestShares(),
		P50MS: all.percentile(500), P99MS: all.percentile(990), P999MS: all.percentile(999),
	}
}
