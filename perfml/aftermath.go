package perfml

import (
	"cmp"
	"slices"
	"time"

	"millisight/proto"
)

const (
	// Stalls of one cause at one place, this close, are one finding.
	sameCauseGap = 50 * time.Millisecond
	// Delayed requests that finish no further apart than this are one queue draining.
	drainGap = 100 * time.Millisecond
	// Dropped SYNs no further apart than this are one overflow.
	overflowGap = 200 * time.Millisecond
)

// foldAftermath merges each stall with its continuations, and with the strain that its own recovery causes.
func (s *scene) foldAftermath(stalls []*stall) (kept []*stall) {
	sortStalls(stalls)
	for _, next := range stalls {
		if next.length() < shortestStall {
			continue
		}
		s.followDrain(next)
		i := slices.IndexFunc(kept, func(earlier *stall) bool { return earlier.sameAs(next) })
		if i >= 0 {
			kept[i].absorb(next)
			s.diagnose(kept[i])
		} else if i = slices.IndexFunc(kept, func(earlier *stall) bool { return s.isRecovery(earlier, next) }); i >= 0 {
			kept[i].drained = max(kept[i].drained, next.drained)
		} else {
			kept = append(kept, next)
		}
	}
	return kept
}

func (s *stall) cause() proto.Cause { return s.hypotheses[0].Cause }

func (s *stall) sameAs(next *stall) bool {
	if s.location != next.location || next.from.Sub(s.to) > sameCauseGap {
		return false
	}
	if s.location == proto.InHost {
		return s.at.Host == next.at.Host
	}
	return s.at == next.at && s.peer == next.peer && s.cause() == next.cause()
}

// isRecovery reports whether next is only the queue behind earlier being worked off.
func (s *scene) isRecovery(earlier, next *stall) bool {
	if next.from > earlier.drained || !s.sharesEntry(earlier.at, next.at) && earlier.location != proto.InHost {
		return false
	}
	// A stall that was imposed from outside is its own finding, unless it is the one already known.
	if next.heldByKernel() && next.location == proto.InComponent && (next.at != earlier.at || next.from > earlier.to) {
		return false
	}
	return next.at == earlier.at || next.from >= earlier.to.Add(-recoveryGap) || earlier.location == proto.InHost
}

// followDrain moves found.drained on for as long as delayed requests keep finishing at the entry tiers.
func (s *scene) followDrain(found *stall) {
	found.drained = max(found.drained, found.to)
	for before := proto.Time(0); before != found.drained; {
		before = found.drained
		for _, entry := range s.entriesOf(found) {
			for _, w := range endingAfter(entry.delayed, found.drained) {
				if w.to.Sub(found.drained) > drainGap {
					break
				}
				if w.from <= found.drained && (w.unread || w.norm.tail == 0 && !w.slight) {
					found.drained = w.to
				}
			}
		}
	}
}

// entriesOf returns the entry tiers whose requests a stall can hold up.
func (s *scene) entriesOf(found *stall) (entries []*station) {
	for _, st := range s.stations {
		if _, leads := s.hops(st.Component, found.at.Component); st.entry && (leads || found.location == proto.InHost) {
			entries = append(entries, st)
		}
	}
	return entries
}

// overflow is a run of dropped SYNs on the way to one server.
type overflow struct {
	// interval is when the first SYNs were sent.
	interval
	// at is the server or, if that is not recorded, its caller.
	at       *station
	server   string
	recorded bool
	// full is set if its accept queue had no room; otherwise the SYNs were lost on the way.
	full        bool
	limit       float64
	connections int
	syns        int
	lastEnd     proto.Time
}

func (s *scene) findOverflows() (overflows []*overflow) {
	type resend struct {
		span *proto.Span
		at   *station
	}
	var resends []resend
	seen := map[uint64]bool{}
	// Both ends may have seen a connection; the server's view comes first.
	for _, inbound := range []bool{true, false} {
		for _, st := range s.stations {
			for _, span := range st.resent {
				if span.Kind.Inbound() == inbound && !seen[span.ID] {
					seen[span.ID], resends = true, append(resends, resend{span, st})
				}
			}
		}
	}
	slices.SortStableFunc(resends, func(a, b resend) int { return cmp.Compare(a.span.Start, b.span.Start) })

	latest := map[string]*overflow{}
	for _, r := range resends {
		next := &overflow{interval: interval{r.span.Start, r.span.Start}, at: r.at, server: r.at.Component, recorded: true}
		if !r.span.Kind.Inbound() {
			servers := s.named(r.span.Peer)
			if next.server, next.recorded = r.span.Peer, len(servers) > 0; next.recorded {
				next.at = servers[0]
			}
		}
		o := latest[next.server]
		if o == nil || next.from.Sub(o.to) > overflowGap {
			o, latest[next.server], overflows = next, next, append(overflows, next)
		}
		o.to, o.lastEnd = r.span.Start, max(o.lastEnd, r.span.End())
		o.connections++
		o.syns += int(r.span.ResentSYNs)
	}
	for _, o := range overflows {
		around := o.widened(proto.SlowRequest)
		o.limit = o.at.peak(proto.ListenQueueLimit, around)
		o.full = o.recorded && (o.at.peak(proto.ListenDropsPerSecond, around) > 0 || o.limit > 0 && o.at.peak(proto.ListenQueueLength, around) >= o.limit) ||
			o.at.host.peak(proto.ListenDropsPerSecond, around) > 0
	}
	return overflows
}

// placeOverflows gives each overflow to the stall that caused it, or makes it a stall of its own.
func (s *scene) placeOverflows(stalls []*stall) []*stall {
	for _, o := range s.findOverflows() {
		i := slices.IndexFunc(stalls, func(found *stall) bool {
			_, below := s.hops(o.at.Component, found.at.Component)
			return interval{found.from, found.drained}.widened(recoveryGap).holds(o.from) && (below || s.sharesEntry(o.at, found.at))
		})
		if i < 0 {
			// The resent SYNs of an earlier overflow can cause another.
			i = slices.IndexFunc(stalls, func(found *stall) bool { return o.full && found.resending(o.server, o.from) })
		}
		if i >= 0 {
			stalls[i].overflows = append(stalls[i].overflows, o)
			continue
		}
		own := &stall{interval: interval{o.from, max(o.to, o.from.Add(proto.Beat))}, at: o.at, location: proto.InComponent, overflows: []*overflow{o}}
		if own.drained = own.to; !o.recorded {
			own.location, own.peer = proto.InExternal, o.server
		} else if !o.full {
			own.location, own.peer = proto.InNetwork, o.server
		}
		s.diagnose(own)
		s.followDrain(own)
		stalls = append(stalls, own)
	}
	sortStalls(stalls)
	return stalls
}

// resending reports whether connections that s kept from server were trying again at t.
func (s *stall) resending(server string, t proto.Time) bool {
	const firstResend = 900 * time.Millisecond
	return slices.ContainsFunc(s.overflows, func(o *overflow) bool {
		return o.server == server && interval{o.from.Add(firstResend), o.lastEnd}.holds(t)
	})
}
