package perfml

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"millisight/proto"
)

// Rules names a cause where the kernel's evidence is plain. Its scores rank the
// causes; they are not calibrated probabilities.
type Rules struct{}

// A hypothesis needs this score to be named as the cause.
const leastScore = 0.4

// Diagnose implements [Diagnoser].
func (Rules) Diagnose(s *Signs) []Hypothesis {
	var all []Hypothesis
	switch s.Location {
	case proto.InComponent:
		// The wait under a symptom comes first, and wins a tie.
		for _, rule := range []func(*Signs) Hypothesis{frozen, throttled, shortOfMemory, flushing, onDisk, contended, overloaded, busy} {
			all = append(all, rule(s))
		}
		best := slices.MaxFunc(all, func(a, b Hypothesis) int { return cmp.Compare(a.Score, b.Score) })
		all = append(all, asleep(s, best.Score))
	case proto.InHost:
		all = append(all, hostPaused(s))
	case proto.InNetwork, proto.InExternal:
		all = append(all, packetsLost(s))
	}
	all = slices.DeleteFunc(all, func(h Hypothesis) bool { return h.Score <= 0 })
	slices.SortStableFunc(all, func(a, b Hypothesis) int { return cmp.Compare(b.Score, a.Score) })
	if len(all) == 0 || all[0].Score < leastScore {
		all = slices.Insert(all, 0, unexplained(s))
	}
	return all
}

// share turns a percentage of the stall's time into a score. What was not observed scores 0.
func share(percent float32) float64 {
	const conclusive = 80
	if !(percent > 0) {
		return 0
	}
	return min(1, float64(percent)/conclusive)
}

func ms(d time.Duration) string {
	return humanize.Comma(d.Round(time.Millisecond).Milliseconds()) + " ms"
}

// spent words a percentage of the stall's time, which threads together can exceed.
func spent(s *Signs, percent float32) string {
	if percent >= 95 {
		return "throughout"
	}
	return "for " + ms(time.Duration(float64(percent)/100*float64(s.Duration)))
}

func frozen(s *Signs) Hypothesis {
	percent := s.Frozen
	return Hypothesis{
		Cause: proto.Frozen, Score: share(percent), Mechanism: "stop signal or freezer",
		Evidence: fmt.Sprintf("%s was stopped or frozen %s.", s.Component, spent(s, percent)),
		Advice:   "finding what stops it: a debugger, a profiler, a checkpoint or a container pause",
	}
}

func throttled(s *Signs) Hypothesis {
	percent := max(s.Own.Excess[proto.ThrottledPercent], s.Own.Mean[proto.ThrottledPercent])
	return Hypothesis{
		Cause: proto.CPUThrottle, Score: 0.99 * share(1.25*percent), Mechanism: "CFS quota",
		Evidence: fmt.Sprintf("%s had used up its CPU quota, and was throttled %s.", s.Component, spent(s, percent)),
		Advice:   "a larger CPU quota or burst allowance, a shorter quota period, or no quota",
	}
}

func shortOfMemory(s *Signs) Hypothesis {
	percent := s.Own.Excess[proto.MemoryWaitPercent]
	if math.IsNaN(float64(percent)) {
		percent = s.Own.Excess[proto.MemoryPressurePercent]
	}
	// Reclaim runs on the CPU of the thread that needs the memory, where only pressure shows it.
	if s.Own.Mean[proto.CPUKernelPercent] >= 30 || s.Own.Excess[proto.MajorFaultsPerSecond] >= 100 {
		percent = max(float32(100*share(percent)), s.Host.Excess[proto.MemoryPressurePercent])
	}
	return Hypothesis{
		Cause: proto.MemoryPressure, Score: 0.97 * share(1.25*percent), Mechanism: "reclaim or page faults",
		Evidence: fmt.Sprintf("%s waited for memory %s, with %.0f major faults a second.", s.Component, spent(s, percent), s.Own.Mean[proto.MajorFaultsPerSecond]),
		Advice:   "a higher memory limit, or a smaller working set",
	}
}

func flushing(s *Signs) Hypothesis {
	percent := s.Own.Excess[proto.DirtyWaitPercent]
	h := Hypothesis{
		Cause: proto.DirtyFlush, Score: 0.96 * share(percent), Mechanism: "write throttling",
		Evidence: fmt.Sprintf("The kernel held back %s's writes %s while it flushed dirty pages.", s.Component, spent(s, percent)),
		Advice:   "a lower vm.dirty_background_bytes, so that writeback starts sooner",
	}
	return withDiskUser(h, s)
}

func onDisk(s *Signs) Hypothesis {
	percent := s.Own.Excess[proto.IOWaitPercent]
	h := Hypothesis{
		Cause: proto.DiskIO, Score: 0.9 * share(percent),
		Evidence: fmt.Sprintf("%s waited for I/O %s.", s.Component, spent(s, percent)),
		Advice:   "a faster or separate disk, or taking syncs off the path of requests",
	}
	// A background thread can wait on a disk while the others are held by something else.
	h.Score *= 1 - share(s.Own.Mean[proto.CPUPercent]-s.Own.Usual[proto.CPUPercent])/2
	if busy := s.Host.Mean[proto.DiskBusyPercent]; busy >= 0 {
		h.Evidence += fmt.Sprintf(" The busiest disk was %.0f%% busy.", min(100, busy))
	}
	return withDiskUser(h, s)
}

func withDiskUser(h Hypothesis, s *Signs) Hypothesis {
	if len(s.DiskUsers) > 0 && s.DiskUsers[0].Owner != s.Component && s.Host.Mean[proto.DiskBusyPercent] >= 50 {
		user := s.DiskUsers[0]
		h.Culprit = user.Name
		h.Evidence += fmt.Sprintf(" %s submitted the most I/O, %s/s.", user, humanize.Bytes(uint64(user.Amount)))
	}
	return h
}

func (u User) String() string { return fmt.Sprintf("%q (pid %s)", u.Name, u.PID) }

func contended(s *Signs) Hypothesis {
	h := Hypothesis{Cause: proto.CPUContention, Advice: "separate cores for the two, or a lower priority for the neighbour"}
	running, runnable := s.Own.Mean[proto.CPUPercent], s.Runnable
	var held float32
	for _, holder := range s.CPUHolders {
		held += float32(holder.Amount)
	}
	switch steal := s.Host.Excess[proto.CPUStealPercent]; {
	case steal >= 50 && steal > held && running+runnable >= 50:
		h.Score, h.Mechanism, h.Culprit = 0.95*share(1.25*steal), "steal", "hypervisor"
		h.Evidence = fmt.Sprintf("The hypervisor took the CPU away from %s's host %s.", s.Component, spent(s, steal))
		h.Advice = "a dedicated or less crowded virtual machine"
	case len(s.CPUHolders) > 0:
		holder := s.CPUHolders[0]
		h.Score, h.Mechanism, h.Culprit = 0.95*share(min(1.25*held, runnable)), "noisy neighbour", holder.Name
		h.Evidence = fmt.Sprintf("%s was ready to run, but %s held its CPU %s.", s.Component, holder, spent(s, float32(holder.Amount)))
		if running > held {
			h.Score *= float64(held / running)
		}
	default:
		// Threads that queue behind their own kind are saturation, not contention.
		h.Score = 0.8 * share(runnable) * (1 - share(running))
		h.Evidence = fmt.Sprintf("%s waited for a CPU %s.", s.Component, spent(s, runnable))
	}
	return h
}

func overloaded(s *Signs) Hypothesis {
	h := Hypothesis{
		Cause: proto.Overload, Mechanism: "burst",
		Evidence: fmt.Sprintf("%.0f requests reached %s in %s, where %.0f is usual.", s.Arrivals+float64(s.DroppedSYNs), s.Component, ms(s.Duration), s.Expected),
		Advice:   "more capacity, or smoothing the burst at its source",
	}
	const fewest = 10
	if s.Arrivals >= 2*s.Expected+fewest && s.Completions >= s.Expected && s.Completions > 0 {
		h.Score = 0.93
	}
	if s.QueueFull && s.Unread+s.InService == 0 {
		h.Score, h.Mechanism = 0.8, "accept queue overflow"
	}
	return h
}

// The names that HotSpot and OpenJ9 give the threads that work during a pause.
var collectorThread = regexp.MustCompile(`^(VM Thread|GC Thread|GC task|G1 |ParGC|Gang worker|GC Worker|GC Slave)`)

func busy(s *Signs) Hypothesis {
	running := s.Own.Mean[proto.CPUPercent]
	if rise := s.Own.Excess[proto.CPUPercent]; s.Window > s.Duration && rise > 0 {
		// A long window spreads a short burst thin.
		running = max(running, min(100, s.Own.Usual[proto.CPUPercent]+rise))
	}
	h := Hypothesis{
		Cause: proto.CPUSaturation, Score: 0.9 * share(running),
		Evidence: fmt.Sprintf("%s was working, on %.0f%% of a core where %.0f%% is usual.", s.Component, running, s.Own.Usual[proto.CPUPercent]),
		Advice:   "a CPU profile of that moment, or moving the work off the threads that serve requests",
	}
	// A large service is busy at any time; that says nothing unless it rose.
	if running < s.Own.Usual[proto.CPUPercent]*0.8 {
		h.Score /= 3
	}
	var collecting float64
	for _, thread := range s.Threads {
		if collectorThread.MatchString(thread.Name) {
			collecting += thread.Amount
		}
	}
	switch {
	case collecting >= float64(running)/2:
		h.Cause, h.Mechanism = proto.GC, "stop-the-world pause"
		h.Evidence = fmt.Sprintf("%s's garbage collector threads ran %s.", s.Component, spent(s, float32(collecting)))
		h.Advice = "a concurrent collector, or fewer live objects"
	case len(s.Threads) > 0 && s.Threads[0].Amount >= float64(running)/2:
		h.Evidence += fmt.Sprintf(" Its thread %q did most of it.", s.Threads[0].Name)
	}
	return h
}

// asleep is what is left when the scheduler shows the component neither running nor waiting to.
func asleep(s *Signs, explained float64) Hypothesis {
	h := Hypothesis{
		Cause: proto.Blocked, Score: 0.85 * (1 - explained),
		Evidence: fmt.Sprintf("%s slept, on a lock or a timer, while work waited: it used %.0f%% of a core.", s.Component, s.Own.Mean[proto.CPUPercent]),
		Advice:   "finding what held the lock or the event loop: a long transaction, a synchronous call, a sleep",
	}
	if s.Occupants >= 2 {
		h.Cause = proto.PoolExhaustion
		h.Evidence = fmt.Sprintf("%d long requests took up %s's workers or connections, and the others waited for one.", s.Occupants, s.Component)
		h.Advice = "a larger pool, or a separate one for the long requests"
	}
	if math.IsNaN(float64(s.Own.Mean[proto.CPUPercent])) || s.Unread+s.InService == 0 {
		h.Score = 0
	}
	return h
}

func hostPaused(s *Signs) Hypothesis {
	h := Hypothesis{
		Cause: proto.Frozen, Score: 0.8, Mechanism: "host pause",
		Evidence: "Everything on the host stopped, the agent's own ticks too.",
		Advice:   "checking the hypervisor for a snapshot or a migration at that time",
	}
	if steal := s.Host.Excess[proto.CPUStealPercent]; steal >= 50 {
		h.Cause, h.Mechanism, h.Culprit = proto.CPUContention, "steal", "hypervisor"
		h.Evidence += fmt.Sprintf(" The hypervisor held the CPU %s.", spent(s, steal))
	}
	return h
}

func packetsLost(s *Signs) Hypothesis {
	h := Hypothesis{Cause: proto.PacketLoss, Advice: "checking firewalls, queues and links on that path for drops"}
	if s.Retransmits >= 0.5 {
		h.Score = 0.85
		h.Evidence = fmt.Sprintf("%s and %s had to resend %.0f packets.", s.Component, s.Peer, s.Retransmits)
	} else if s.DroppedSYNs > 0 {
		h.Score = 0.75
		h.Evidence = fmt.Sprintf("SYNs on their way to %s went unanswered.", s.Peer)
	}
	return h
}

func unexplained(s *Signs) Hypothesis {
	h := Hypothesis{Cause: proto.Unknown, Score: 0.5, Evidence: s.Component + " stopped answering, and nothing that was observed says why."}
	switch s.Location {
	case proto.InExternal:
		h.Evidence = fmt.Sprintf("%s was waiting for %s, which is not recorded.", s.Component, s.Peer)
		h.Advice = "recording " + s.Peer + " too"
	case proto.InNetwork:
		h.Evidence = fmt.Sprintf("%s waited for %s far longer than %[2]s took to answer.", s.Component, s.Peer)
		h.Advice = "checking the path between them, and TCP_NODELAY at both ends"
	case proto.InClient:
		h.Evidence = fmt.Sprintf("Nothing reached %s for a while, and then %.0f requests came in %s.", s.Component, s.Arrivals, ms(s.Duration))
		h.Advice = "checking the client or load generator for a pause"
	}
	return h
}
