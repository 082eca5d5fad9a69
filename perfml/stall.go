package perfml

import (
	"cmp"
	"math"
	"slices"
	"time"

	"millisight/proto"
)

const (
	// shortestStall allows for the first victim arriving a little into a stall of 50 ms.
	shortestStall = 45 * time.Millisecond
	// Waits that end no further apart than this were ended by the same release.
	releaseGap = 25 * time.Millisecond
	// Stalls with less than this between them had no recovery.
	recoveryGap = 30 * time.Millisecond
)

// stall is a time in which a station's exchanges stopped moving.
type stall struct {
	interval
	// at is the station that stalled. For the network or an outside server, it is the caller.
	at       *station
	location proto.Location
	// peer is who was called, for the network or an outside server.
	peer    string
	victims []wait
	// silent is set if it was found by the absence of answers, not by its victims.
	silent bool
	// drained is when the queue that it built had gone.
	drained    proto.Time
	overflows  []*overflow
	signs      *Signs
	hypotheses []Hypothesis
	impact     proto.Impact
}

// findStalls groups the station's waits by the release that ended them. Most
// groups are only candidates; corroborated says which stand on their own.
func (st *station) findStalls() {
	for first := 0; first < len(st.waits); {
		end := first + 1
		for end < len(st.waits) && st.waits[end].to.Sub(st.waits[end-1].to) <= drainStep(st.waits[end]) {
			end++
		}
		found := &stall{at: st, location: proto.InComponent, victims: slices.Clone(st.waits[first:end]), drained: st.waits[end-1].to}
		found.interval = st.bound(found.victims)
		first = end

		for n := len(st.stalls); n > 0 && st.continues(st.stalls[n-1], found); n-- {
			st.stalls[n-1].absorb(found)
			found, st.stalls = st.stalls[n-1], st.stalls[:n-1]
		}
		st.stalls = append(st.stalls, found)
	}
	st.findSilences()
}

// drainStep is how long a working component may take to get to the next in its queue.
func drainStep(w wait) time.Duration {
	if !w.unread {
		return releaseGap
	}
	return releaseGap + min(2*w.norm.typical, 200*time.Millisecond)
}

// continues reports whether next is more of the same stall as last. A lone
// slow exchange that happens to span a stall must not stretch it.
func (st *station) continues(last, next *stall) bool {
	if next.from.Sub(last.to) > recoveryGap {
		return false
	}
	quiet := func(s *stall) bool {
		return slices.ContainsFunc(s.victims, isUnread) || st.completions(s.interval) <= st.expected(s.interval)/2
	}
	return quiet(last) && quiet(next)
}

func (s *stall) absorb(other *stall) {
	s.interval, s.drained = s.joined(other.interval), max(s.drained, other.drained)
	s.victims = append(s.victims, other.victims...)
}

// bound returns the stall that held up waits, which are sorted by their end. It
// runs from the first victim's start until the backlog begins to fall.
func (st *station) bound(waits []wait) interval {
	starts := make([]proto.Time, len(waits))
	for i, w := range waits {
		starts[i] = w.from
	}
	slices.Sort(starts)
	backlog, peak, arrived := make([]int, len(waits)), 0, 0
	for i, w := range waits {
		for arrived < len(starts) && starts[arrived] < w.to {
			arrived++
		}
		backlog[i] = arrived - i
		peak = max(peak, backlog[i])
	}
	last := len(waits) - 1
	for 10*backlog[last] < 9*peak {
		last--
	}

	bounds := interval{st.firstStart(starts, waits[0].to), waits[0].to}
	// After a sudden release the backlog stays near its peak for a moment.
	if 3*waits[last].to.Sub(bounds.to) > bounds.length() {
		bounds.to = waits[last].to
	}
	// A burst builds its backlog at once; the stall is the time taken to work it off.
	if bounds.length() < shortestStall && slices.ContainsFunc(waits, func(w wait) bool { return w.length() >= shortestStall }) {
		bounds.to = waits[len(waits)-1].to
	}
	return bounds
}

// firstStart skips victims that were slow for their own reasons well before the others.
func (st *station) firstStart(starts []proto.Time, release proto.Time) proto.Time {
	for len(starts) > 1 && starts[1] < release {
		perVictim := st.completions(interval{starts[1], release}) / float64(len(starts)-1)
		if st.completions(interval{starts[0], starts[1]}) <= 10*(1+perVictim) || starts[1].Sub(starts[0]) < recoveryGap {
			break
		}
		starts = starts[1:]
	}
	return starts[0]
}

// corroborated reports whether something beside slowness shows that s is a stall.
func (s *stall) corroborated() bool {
	return s.length() >= shortestStall && (s.silent || s.bytesAged() || s.completionsFell() || s.releasedTogether() || s.heldByKernel())
}

func (s *stall) bytesAged() bool {
	longest := time.Duration(0)
	for _, w := range s.victims {
		if w.unread {
			longest = max(longest, w.span.Unread)
		}
	}
	if countIf(s.victims, isUnread) >= 2 {
		return longest >= shortestStall
	}
	// Of several workers, one may be stuck while the others answer.
	const busyThread = 60
	return longest >= proto.SlowRequest && (s.at.completions(s.interval) == 0 || s.at.excess(proto.CPUPercent, s.interval) >= busyThread)
}

// completionsFell is true if nearly everything that arrived was held, and chance cannot explain that.
func (s *stall) completionsFell() bool {
	st := s.at
	var held []wait
	for _, w := range s.victims {
		if !w.norm.slowByNature() && w.span.Kind.Inbound() && w.from < s.to {
			held = append(held, w)
		}
	}
	inside := interval{s.from.Add(proto.Beat), s.to.Add(-proto.Beat)}
	arrivals, expected := st.arrivals(inside), st.expected(s.interval)
	if len(held) == 0 || float64(len(held)) < arrivals/2 || st.completions(s.interval) > max(arrivals, expected)/3 {
		return false
	}
	slowShare := float64(len(st.waits)-len(s.victims)+1) / float64(max(1, st.served))
	if len(held) == 1 {
		// One client that waits for each reply: only a very regular history makes this a stall.
		const steadyTraffic, rarely = 20, 0.005
		return !held[0].norm.rare && held[0].span.Outcome == proto.Answered && s.length() >= proto.SlowRequest && expected >= steadyTraffic && slowShare < rarely
	}
	const byChance = 0.05
	return math.Pow(slowShare, float64(len(held)))*float64(st.served) < byChance
}

// releasedTogether is true if exchanges that came one by one were all answered at once, as when a lock is freed.
func (s *stall) releasedTogether() bool {
	const fewest = 5
	var starts []proto.Time
	for _, w := range s.victims {
		if w.span.Outcome == proto.Answered && w.from < s.to && w.to.Sub(s.to).Abs() <= s.length()/4 {
			starts = append(starts, w.from)
		}
	}
	if len(starts) < fewest || 2*len(starts) < len(s.victims) {
		return false
	}
	slices.Sort(starts)
	return starts[len(starts)*3/4].Sub(starts[len(starts)/4]) >= s.length()/4
}

// heldByKernel is true if the scheduler kept the component from running for most of s.
func (s *stall) heldByKernel() bool {
	const most = 50
	st := s.at
	return st.frozen(s.interval) >= most || st.throttled(s.interval) >= most ||
		st.heldByOutsiders(s.interval) >= most && st.mean(proto.CPUPercent, s.interval) < most
}

// throttled does not discount the usual level: a quota that always bites is still the cause.
func (st *station) throttled(i interval) float64 {
	return max(st.excess(proto.ThrottledPercent, i), st.mean(proto.ThrottledPercent, i))
}

// heldByOutsiders returns the percentage of i for which processes of no component held a core that st wanted.
func (st *station) heldByOutsiders(i interval) (percent float64) {
	for _, user := range st.users(proto.MetricCPUHeld, i) {
		if user.Owner == "" {
			percent += user.Amount
		}
	}
	return percent
}

func byEnd(a, b wait) int { return cmp.Compare(a.to, b.to) }
