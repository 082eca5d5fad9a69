package perfml

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"millisight/proto"
)

const (
	// How many of its slowest victims a finding lists.
	listedVictims = 10
	// A request may have been on its way in for this long when a stall began.
	transitSlack = 50 * time.Millisecond
)

// assessHarm charges each delayed entry request to the first stall that can have held it.
func (s *scene) assessHarm(stalls []*stall) {
	// Being caught in a stall outweighs being caught in another's drain.
	victims := map[*stall][]wait{}
	for _, draining := range []bool{false, true} {
		for _, found := range stalls {
			for _, entry := range s.entriesOf(found) {
				for _, w := range endingAfter(entry.delayed, found.from) {
					if found.held(w, draining) && s.blame[w.span] == nil {
						s.blame[w.span], victims[found] = found, append(victims[found], w)
					}
				}
			}
		}
	}
	for _, found := range stalls {
		found.impact = impactOf(victims[found])
		found.impact.CTQO = slices.ContainsFunc(found.overflows, func(o *overflow) bool { return o.full })
	}
}

// held reports whether s, or with draining the queue that it left, can explain w, which ends after s starts.
func (s *stall) held(w wait, draining bool) bool {
	if w.slight {
		// It must have been in the stall, and have come out of it at its end.
		return w.norm.typical <= s.length() && w.span.Start < s.to && (interval{s.to.Add(-proto.Beat), s.to.Add(w.norm.limit)}).holds(w.to) &&
			w.span.Start >= s.from.Add(-w.norm.limit)
	}
	active := s.interval
	if draining {
		active.to = s.drained
	}
	lastEnd := s.drained
	for _, o := range s.overflows {
		if lastEnd = max(lastEnd, o.lastEnd); w.length() >= time.Second && o.widened(transitSlack).holds(w.from) {
			return true
		}
	}
	if w.from > active.to {
		return false
	}
	// In a class that is often slow anyway, only one that came and went with the stall counts.
	return w.unread || w.from >= s.from.Add(-transitSlack) && (w.norm.tail == 0 || w.to <= lastEnd.Add(transitSlack))
}

func impactOf(victims []wait) proto.Impact {
	impact := proto.Impact{Requests: []string{}}
	slices.SortStableFunc(victims, func(a, b wait) int { return cmp.Compare(b.length(), a.length()) })
	for _, w := range victims {
		weight, took := int64(w.span.Weight), w.span.Duration
		// A request that is very slow by nature, or has no known end, is judged by its delay.
		if w.norm.typical > proto.LongestLLR || w.span.Like == proto.LikeBlocking || w.span.Kind != proto.Request || w.span.Uploading >= proto.SlowRequest {
			took = w.length()
		}
		impact.Delayed += weight
		impact.WorstMS = max(impact.WorstMS, proto.Milliseconds(took))
		if w.span.Kind == proto.Message {
			continue
		}
		if proto.IsLLR(took) && proto.IsLLR(w.span.Duration) {
			impact.LLR += weight
		} else if proto.IsVLRT(took) {
			impact.VLRT += weight
		}
		if w.span.Outcome == proto.Failed || w.span.Outcome == proto.Unfinished {
			impact.Failed += weight
		}
		if len(impact.Requests) < listedVictims && w.span.Kind == proto.Request {
			impact.Requests = append(impact.Requests, fmt.Sprintf("%016x", w.span.ID))
		}
	}
	return impact
}

// countSlow adds the period's slow entry requests to summary, once findings has run.
func (s *scene) countSlow(period *proto.Period, summary *proto.Summary) {
	for _, st := range s.stations {
		for span := range st.slow(interval{period.Start, period.End}) {
			if !st.entry || span.Kind != proto.Request || span.Duration < proto.SlowRequest {
				continue
			}
			summary.Slow += int64(span.Weight)
			if n := st.normOf(span); s.blame[span] != nil {
				summary.Explained += int64(span.Weight)
			} else if span.Outcome != proto.Failed && span.Service() < n.stalledAfter() && span.Connecting+span.Unread < max(n.unreadLimit, span.Duration/2) {
				summary.Usual += int64(span.Weight)
			}
		}
	}
}
