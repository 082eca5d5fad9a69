package perfml

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"millisight/proto"
)

// Diagnoser names the cause of a stall that has been found and placed. [Rules]
// is one; a learned model can be another.
type Diagnoser interface {
	// Diagnose returns at least one hypothesis, likeliest first.
	Diagnose(*Signs) []Hypothesis
}

// Hypothesis is a cause, with the case for it.
type Hypothesis struct {
	Cause proto.Cause
	// Score runs from 0 to 1.
	Score              float64
	Mechanism, Culprit string
	// Evidence and Advice are sentences for a person.
	Evidence, Advice string
}

// Signs is everything observed about one stall.
type Signs struct {
	Location proto.Location
	// Component is the one that stalled or, for the network or an outside server, the one that called Peer.
	Component, Peer string
	// Window is the resolution of the features.
	Duration, Window time.Duration
	// Own and Host have the component's and its host's features.
	Own, Host Levels
	// The percentages of the stall for which it was stopped, and was waiting for a core, however many threads it has.
	Frozen, Runnable float32

	// CPUHolders held the cores that the component waited for. Threads are its own busiest.
	CPUHolders, Threads, DiskUsers []User
	// Unread and InService count the exchanges that waited in each way.
	Unread, InService int
	// Occupants counts requests, slow by their nature, that came just before the stall and left at its end.
	Occupants int
	// Arrivals and Completions are during the stall, and Expected is the usual number of either.
	Arrivals, Completions, Expected float64
	// DroppedSYNs counts connections that had to try again, QueueFull says why, and QueueLimit is the accept queue's size.
	DroppedSYNs int
	QueueFull   bool
	QueueLimit  float64
	// Retransmits counts segments resent by either end of the calls to Peer.
	Retransmits float64
	// Gaps is set if ticks or events were missed during the stall.
	Gaps bool
}

// Levels holds features during a stall. NaN means not observed.
type Levels struct {
	// Mean is the average, Usual the median of the time around, and Excess the rise from one to the other.
	Mean, Usual, Excess proto.Features
}

// User is a process or thread, and its average use of something during a stall.
type User struct {
	Name, PID string
	// Owner is the component that the process belongs to, if any.
	Owner  string
	Amount float64
}

// diagnose settles a stall's bounds, location and cause.
func (s *scene) diagnose(found *stall) {
	if found.location == proto.InComponent {
		found.sharpen()
		found.location = s.widen(found)
	}
	found.signs = s.signsOf(found)
	found.hypotheses = s.diagnoser.Diagnose(found.signs)
}

// sharpen takes the bounds from the scheduler where it knows them better than the victims do.
func (s *stall) sharpen() {
	const most = 50
	if s.at.frozen(s.interval) >= most {
		s.interval = s.at.extent(proto.FrozenPercent, s.interval)
	} else if s.at.throttled(s.interval) >= most && !(s.at.usual(proto.ThrottledPercent) > 0) {
		s.interval = s.joined(interval{s.at.extent(proto.ThrottledPercent, s.interval).from, s.to})
	}
}

// extent returns the unbroken time around i in which a feature that is a percentage of time was raised.
func (st *station) extent(feature proto.Feature, i interval) interval {
	const raised = 2
	var run, found interval
	usual, full := st.usual(feature), st.fullRise(feature, i)
	for window, value := range st.values(feature, i.widened(reach)) {
		part := time.Duration(min(1, (value-usual)/full) * float64(window.length()))
		switch {
		case value-usual < raised:
			run = interval{}
		case run.to == 0 && part < window.length() && window.from < i.from && i.to < window.to:
			run = interval{i.to.Add(-part), i.to} // all within one long window
		case run.to == 0:
			run = interval{window.to.Add(-part), window.to}
		default:
			run.to = window.from.Add(part)
		}
		if run.overlap(i) > 0 {
			found = interval{cmp.Or(found.from, run.from), run.to}
		}
	}
	if found.to == 0 {
		return i
	}
	return found
}

// widen says whether a component's stall was really its host's, or its clients'.
func (s *scene) widen(found *stall) proto.Location {
	st := found.at
	var gaps []interval
	for _, point := range st.host.notable(proto.MetricMissedTicks, found.interval) {
		gaps = append(gaps, intervalOf(point))
	}
	working := slices.ContainsFunc(s.stations, func(other *station) bool { return other.Host == st.Host && other.completions(found.interval) > 0 })
	const most = 50
	if found.covered(gaps) >= explainedShare && !working && st.heldByOutsiders(found.interval) < most && !(st.throttled(found.interval) >= most) {
		return proto.InHost
	}

	// A client that pauses sends nothing, and then everything that it owes.
	const shortestPause, plenty = 100 * time.Millisecond, 10
	pause := interval{found.from.Add(-shortestPause - 2*proto.Beat), found.from.Add(-2 * proto.Beat)}
	earlier := st.arrivals(interval{pause.from.Add(-2 * time.Second), pause.from})
	burst := interval{found.from, found.from.Add(shortestStall)}
	if st.entry && st.arrivals(pause) == 0 && earlier*shortestPause.Seconds()/2 >= plenty && st.arrivals(burst) >= 3*st.expected(burst) && !found.heldByKernel() {
		return proto.InClient
	}
	return proto.InComponent
}

func (s *scene) signsOf(found *stall) *Signs {
	st, i := found.at, found.interval
	signs := &Signs{
		Location: found.location, Component: st.Component, Peer: found.peer, Duration: i.length(), Window: s.window,
		Frozen: float32(st.frozen(i)), Runnable: float32(st.filled(proto.RunQueuePercent, i)), Own: st.levels(i), Host: st.host.levels(i),
		CPUHolders: st.users(proto.MetricCPUHeld, i), Threads: st.users(proto.MetricBusyThread, i), DiskUsers: st.host.users(proto.MetricDiskUser, i),
		Unread: countIf(found.victims, isUnread), Occupants: st.occupants(i),
		Arrivals: st.arrivals(i), Completions: st.completions(i), Expected: st.expected(i),
	}
	signs.InService = len(found.victims) - signs.Unread
	for _, o := range found.overflows {
		signs.DroppedSYNs, signs.QueueFull, signs.QueueLimit = signs.DroppedSYNs+o.connections, signs.QueueFull || o.full, o.limit
	}
	if found.peer != "" {
		signs.Retransmits = s.retransmits(st, found.peer, interval{i.from, max(i.to, found.drained)})
	}
	for _, metric := range []string{proto.MetricMissedTicks, proto.MetricLostEvents} {
		for range st.host.notable(metric, i.widened(proto.SlowRequest)) {
			signs.Gaps = true
		}
	}
	return signs
}

func (st *station) levels(i interval) (levels Levels) {
	for feature := range proto.FeatureCount {
		levels.Mean[feature] = float32(st.mean(feature, i))
		levels.Usual[feature] = float32(st.usual(feature))
		levels.Excess[feature] = float32(st.excess(feature, i))
	}
	return levels
}

// users returns those that a metric names during i, largest first. Processes of one name count as one.
func (st *station) users(metric string, i interval) []User {
	byName := map[[2]string]User{}
	for key, point := range st.notable(metric, i) {
		labels := maps.Collect(key.AllLabels())
		name := [2]string{cmp.Or(labels["process"], labels["thread"]), labels["owner"]}
		user := byName[name]
		// A sample longer than the stall is taken to have all happened within it.
		counted := intervalOf(point).overlap(i)
		if point.Interval > 2*i.length() {
			counted = point.Interval
		}
		user.Name, user.Owner, user.PID = name[0], name[1], max(user.PID, labels["pid"])
		user.Amount += point.Value * float64(counted) / float64(i.length())
		byName[name] = user
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b User) int {
		return cmp.Or(cmp.Compare(math.Round(b.Amount*1e3), math.Round(a.Amount*1e3)), cmp.Compare(a.Name+a.Owner, b.Name+b.Owner))
	})
}

func (st *station) occupants(i interval) (count int) {
	for span := range st.slow(interval{i.from.Add(-i.length()), i.from.Add(i.length() / 4)}) {
		n := st.normOf(span)
		if span.Kind == proto.Request && n.tail == 0 && span.Service() < n.limit && span.Service() >= i.length()/2 &&
			(interval{i.to.Add(-recoveryGap), i.to.Add(i.length())}).holds(span.End()) {
			count++
		}
	}
	return count
}
