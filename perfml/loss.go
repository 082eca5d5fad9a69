package perfml

import (
	"maps"
	"slices"
	"time"

	"millisight/proto"
)

// Linux resends nothing sooner than this, and doubles the wait after each try.
const shortestRetransmit = 200 * time.Millisecond

// findLosses returns the times at which calls lost packets. Each victim is
// freed by its own timer, so they share a start where a stall's share an end.
func (s *scene) findLosses() (losses []*stall) {
	for _, st := range s.stations {
		for _, peer := range slices.Sorted(maps.Keys(st.calls)) {
			location := proto.InNetwork
			if len(s.named(peer)) == 0 {
				location = proto.InExternal
			}
			var loss *stall
			for _, w := range s.lostCalls(st, peer) {
				if loss == nil || w.from.Sub(loss.to) > shortestRetransmit {
					loss = &stall{interval: interval{w.from, w.from.Add(shortestStall)}, at: st, location: location, peer: peer}
					losses = append(losses, loss)
				}
				// The loss lasted at least until the last try that failed.
				lastFailure := w.from
				if w.length() >= 2*shortestRetransmit {
					lastFailure = w.from.Add(w.length() / 2)
				}
				loss.absorb(&stall{interval: interval{w.from, lastFailure}, drained: w.to, victims: []wait{w}})
			}
		}
	}
	return losses
}

// lostCalls returns, by start, the calls that ended just after a retransmission and that the callee did not hold up.
func (s *scene) lostCalls(st *station, peer string) (lost []wait) {
	if s.retransmits(st, peer, allTime) == 0 {
		return nil
	}
	served := map[uint64]time.Duration{}
	for _, callee := range s.named(peer) {
		for span := range callee.slow(allTime) {
			if span.Kind.Inbound() {
				served[span.ID] = max(served[span.ID], span.Duration)
			}
		}
	}
	for _, w := range st.calls[peer] {
		if w.span.Kind == proto.Call && w.span.ResentSYNs == 0 && w.span.Outcome == proto.Answered && w.length() >= shortestRetransmit &&
			served[w.span.ID] < w.length()/2 && s.retransmits(st, peer, interval{w.to.Add(-proto.NoticeableWait), w.to}) > 0 {
			lost = append(lost, w)
		}
	}
	return lost
}

// retransmits counts those of a caller and its callee in the windows that i touches.
func (s *scene) retransmits(caller *station, peer string, i interval) (count float64) {
	for _, end := range append(s.named(peer), caller) {
		for window, rate := range end.values(proto.RetransmitsPerSecond, i) {
			count += rate * window.length().Seconds()
		}
	}
	return count
}
