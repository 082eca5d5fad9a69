package perfml

import (
	"maps"
	"math"
	"slices"
	"time"

	"millisight/proto"
)

// A class with fewer exchanges than this is judged with the other rare ones.
const fewestForNorm = 8

const forever = time.Duration(math.MaxInt64 / 4)

// norm is what is usual for a class.
type norm struct {
	// typical service, and the least that counts as delayed.
	typical, limit time.Duration
	// tail is a longer service that some exchange is nearly always in, or 0.
	tail time.Duration
	// unreadLimit is the least unread time that counts as waiting.
	unreadLimit time.Duration
	rare        bool
	// steady is set if slow ones end all the time, and not in batches as long polls do.
	steady bool
	// unfounded is set if they ended on too few occasions to say what is usual.
	unfounded bool
}

// stalledAfter is the least service that can be a sign of a stall.
func (n *norm) stalledAfter() time.Duration {
	// Exchanges that are always waiting, and end in batches, are waiting for news. That can take any time.
	if n.tail > 0 && !n.steady || n.unfounded {
		return forever
	}
	return max(n.limit, n.tail+n.tail/4)
}

// slowByNature is true of long polls and slow endpoints.
func (n *norm) slowByNature() bool { return n.typical >= proto.SlowRequest }

func newNorm(c class, sums *classSums, activeSlices int) *norm {
	n := &norm{unreadLimit: proto.NoticeableWait}
	var quick time.Duration
	if sums.quick.Count > 0 {
		quick = sums.quick.Total / time.Duration(sums.quick.Count)
	}
	slow := sums.slowSums()
	n.steady = 4*slow.endSlices >= 3*activeSlices
	all := float64(sums.quick.Count) + slow.weight
	n.unfounded = all < fewestForNorm
	low := slow.service.quantile(0.25, all, quick)
	n.typical = slow.service.quantile(0.67, all, quick)
	n.limit = n.typical + max(proto.NoticeableWait, 4*(n.typical-low)+n.typical/5)
	// A queue that never empties is the load's doing, not a stall.
	n.unreadLimit += 2 * slow.unread.quantile(0.25, all, 0)

	// In a short run, one stall fills most slices.
	const fewestSlices = int(3 * time.Second / sliceLength)
	if middle := max(activeSlices, fewestSlices) / 2; len(slow.longest) > middle {
		n.tail = slices.Sorted(maps.Values(slow.longest))[len(slow.longest)-1-middle]
	}
	if c.like == proto.LikeBlocking {
		n.typical, n.limit = max(n.typical, proto.SlowRequest), forever
	}
	return n
}

// standingQueue returns how long requests usually lie unread while the station
// answers without a break, as it does under a load generator that saturates it.
func (st *station) standingQueue() time.Duration {
	longest := map[int64]time.Duration{}
	for span := range st.slow(allTime) {
		if slice := sliceOf(span.Start); span.Unread >= proto.NoticeableWait && span.Unread > longest[slice] {
			longest[slice] = span.Unread
		}
	}
	middle := st.activeSlices / 2
	maps.DeleteFunc(longest, func(slice int64, _ time.Duration) bool {
		for from := proto.Time(slice * int64(sliceLength)); sliceOf(from) == slice; from = from.Add(proto.Beat) {
			if st.completions(interval{from, from.Add(shortestStall + proto.Beat)}) == 0 {
				return true
			}
		}
		return false
	})
	if len(longest) <= middle {
		return 0
	}
	return slices.Sorted(maps.Values(longest))[len(longest)-1-middle]
}

// setNorms works out the norm of every class that the station has.
func (st *station) setNorms(classes map[class]*classSums) {
	rare := map[class]*classSums{}
	for c, sums := range classes {
		if sums.count < fewestForNorm && c.like != proto.LikeBlocking {
			sumsOf(rare, class{c.kind, c.peer, 0}).merge(sums)
		} else if sums.slow != nil {
			st.norms[c] = newNorm(c, sums, st.activeSlices)
		}
	}
	for c, sums := range rare {
		st.rareNorms[c] = newNorm(c, sums, st.activeSlices)
		st.rareNorms[c].rare = true
	}
	standing := st.standingQueue()
	for _, norms := range []map[class]*norm{st.norms, st.rareNorms} {
		for _, n := range norms {
			n.unreadLimit = max(n.unreadLimit, proto.NoticeableWait+standing+standing/4)
		}
	}
}

func (st *station) normOf(span *proto.Span) *norm {
	c := classOf(span.Kind, span.Peer, span.Like)
	if n := st.norms[c]; n != nil {
		return n
	}
	c.like = 0
	return st.rareNorms[c]
}
