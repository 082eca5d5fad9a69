package perfml

import (
	"slices"
	"time"

	"millisight/proto"
)

// findSilences adds the times at which a busy station answered nothing while it
// held requests. Where service times vary widely, few victims look overdue.
func (st *station) findSilences() {
	// Either may happen by chance, but hardly both.
	const fewestExpected, fewestHeld = 7, 4
	silences := st.silences()
	var silent time.Duration
	for _, i := range silences {
		if st.expected(i) >= fewestExpected {
			silent += min(i.length(), time.Second)
		}
	}
	// Answering in batches is some services' way.
	if 3*silent > time.Duration(st.activeSlices)*sliceLength {
		return
	}
	for _, i := range silences {
		// When a load ends, what it leaves in flight is no stall's victim.
		resumed := st.arrivals(interval{i.to, i.to.Add(i.length())}) >= fewestExpected/2
		if st.expected(i) < fewestExpected || !resumed || slices.ContainsFunc(st.stalls, func(known *stall) bool { return known.overlap(i) > 0 && known.corroborated() }) {
			continue
		}
		if held := st.heldThrough(i); len(held) >= fewestHeld {
			st.stalls = append(st.stalls, &stall{interval: i, at: st, location: proto.InComponent, victims: held, drained: i.to, silent: true})
		}
	}
}

// silences returns the gaps between answers that are long enough to be stalls.
func (st *station) silences() (gaps []interval) {
	var last proto.Time
	for _, part := range st.parts {
		for beat, count := range part.Completions {
			if count == 0 {
				continue
			}
			at := part.period.Start.Add(time.Duration(beat) * proto.Beat)
			if last != 0 && at.Sub(last) >= shortestStall {
				gaps = append(gaps, interval{last, at})
			}
			last = at.Add(proto.Beat)
		}
	}
	return gaps
}

// heldThrough returns the requests of steady likes that were in service for most of i and were answered soon after.
func (st *station) heldThrough(i interval) (held []wait) {
	for span := range st.slow(interval{i.from.Add(-time.Second), i.from.Add(i.length() / 2)}) {
		n := st.normOf(span)
		if span.Kind == proto.Request && span.Outcome == proto.Answered && n.steady && n.typical < i.length() && span.Service() >= n.typical+proto.NoticeableWait && span.Service() < i.length()+n.limit &&
			(interval{i.to, i.to.Add(n.typical + releaseGap)}).holds(span.End()) {
			held = append(held, wait{interval: interval{max(i.from, span.Start), span.End()}, span: span, norm: n})
		}
	}
	return held
}
