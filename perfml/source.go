package perfml

import (
	"maps"
	"slices"

	"millisight/proto"
)

const (
	// Calls explain a stall if they were waiting for this share of it,
	explainedShare = 0.6
	// and the callee is at fault if its own waits cover this share of theirs.
	calleeShare = 0.5
)

// findSources follows every corroborated stall down the calls that it was waiting on.
func (s *scene) findSources() (sources []*stall) {
	for _, st := range s.stations {
		st.findStalls()
	}
	sources = s.findLosses()
	visited := map[*stall]bool{}
	for _, st := range s.stations {
		for _, candidate := range st.stalls {
			if candidate.corroborated() {
				sources = s.descend(candidate, visited, sources)
			}
		}
	}
	sortStalls(sources)
	return sources
}

// descend appends the sources of victim's delay, which may be victim itself.
func (s *scene) descend(victim *stall, visited map[*stall]bool, sources []*stall) []*stall {
	if visited[victim] {
		return sources
	}
	visited[victim] = true
	if victim.heldByKernel() {
		return append(sources, victim)
	}
	peer, calls := victim.waitedOn()
	if calls == nil {
		if s.calleeStalled(victim) {
			return sources
		}
		return append(sources, victim)
	}
	// A wait for a resent SYN is the aftermath of an overflow, which is placed separately.
	calls = slices.DeleteFunc(calls, func(w wait) bool { return w.span.ResentSYNs > 0 })
	if victim.covered(intervalsOf(calls)) < explainedShare/3 {
		return sources
	}

	slices.SortStableFunc(calls, byEnd)
	waited := &stall{interval: victim.at.bound(calls), at: victim.at, location: proto.InExternal, peer: peer, victims: calls, drained: victim.drained}
	if slices.ContainsFunc(sources, func(known *stall) bool {
		return known.at == victim.at && known.peer == peer && victim.covered(intervalsOf(known.victims)) >= explainedShare
	}) {
		return sources
	}
	callees := s.named(peer)
	if len(callees) == 0 {
		return append(sources, waited)
	}
	deeper := stallsBehind(callees, interval{max(victim.from, waited.from), min(victim.to, calls[len(calls)-1].to)})
	for _, candidate := range deeper {
		sources = s.descend(candidate, visited, sources)
	}
	if len(deeper) > 0 {
		return sources
	}
	// A caller that loses the CPU in the middle of a call also waits longer than its callee took.
	if victim.at.filled(proto.RunQueuePercent, victim.interval) >= 100*explainedShare {
		return append(sources, victim)
	}
	waited.location = proto.InNetwork
	// Too few messages reached a multiplexed callee for it to show its own wait.
	if calls[0].span.Kind == proto.MessageSent && !(victim.at.excess(proto.RetransmitsPerSecond, waited.interval) > 0) {
		waited.at, waited.location, waited.peer = callees[0], proto.InComponent, ""
	}
	return append(sources, waited)
}

// waitedOn returns the callee whose overdue calls best explain s, with those calls, or nil.
func (s *stall) waitedOn() (callee string, calls []wait) {
	best := explainedShare
	for _, peer := range slices.Sorted(maps.Keys(s.at.calls)) {
		// A component that calls itself is its own source.
		if during := overlapping(s.at.calls[peer], s.interval); peer != s.at.Component {
			// Of calls that cover it equally, those made for its requests count for more than background ones.
			share := s.covered(intervalsOf(during)) + 0.01*min(1, float64(countIf(during, func(w wait) bool { return w.span.Parent != 0 })))
			if share > best {
				best, callee, calls = share, peer, during
			}
		}
	}
	return callee, calls
}

// stallsBehind returns the callees' stalls that account for calls having waited through i.
func stallsBehind(callees []*station, i interval) (behind []*stall) {
	var waits []wait
	for _, callee := range callees {
		for _, candidate := range callee.stalls {
			if during := overlapping(candidate.victims, i); candidate.length() >= shortestStall/2 && len(during) > 0 {
				waits = append(waits, during...)
				behind = append(behind, candidate)
			}
		}
	}
	if i.covered(intervalsOf(waits)) < calleeShare {
		return nil
	}
	// Those that stand on their own are the cause; the rest may be chance.
	if sure := slices.DeleteFunc(slices.Clone(behind), func(s *stall) bool { return !s.corroborated() }); len(sure) > 0 {
		return sure
	}
	return []*stall{slices.MaxFunc(behind, func(a, b *stall) int { return int(a.overlap(i) - b.overlap(i)) })}
}

// calleeStalled reports whether a callee stalled throughout victim. That explains
// it where the calls do not look overdue, or are multiplexed and cannot be timed.
func (s *scene) calleeStalled(victim *stall) bool {
	for _, peer := range s.callees[victim.at.Component] {
		// In a cycle, each would be excused by the other.
		if _, cycle := s.hops(peer, victim.at.Component); cycle {
			continue
		}
		for _, callee := range s.named(peer) {
			if slices.ContainsFunc(callee.stalls, func(other *stall) bool {
				return float64(other.overlap(victim.interval)) >= explainedShare*float64(victim.length()) && other.corroborated()
			}) {
				return true
			}
		}
	}
	return false
}
