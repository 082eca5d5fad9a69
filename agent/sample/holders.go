package sample

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// Below these, a process is not worth naming.
	notableWaitPercent = 10
	notableBusyPercent = 40
	notableDiskRate    = 1 << 20
	mostNamed          = 3
)

// holders adds up what processes, or threads, of the same name have used.
type holders []holder

type holder struct {
	name            kernel.Name
	pid             uint32
	component       kernel.Component
	amount, largest float64
}

func (h *holders) add(name kernel.Name, who kernel.Holder, amount float64) {
	i := slices.IndexFunc(*h, func(known holder) bool { return known.name == name && known.component == who.Component })
	if i < 0 {
		i, *h = len(*h), append(*h, holder{name: name, component: who.Component})
	}
	known := &(*h)[i]
	known.amount += amount
	if amount > known.largest {
		known.pid, known.largest = who.PID, amount
	}
}

// take empties h, and returns the largest few that reach least.
func (h *holders) take(least float64) []holder {
	top := slices.DeleteFunc(*h, func(known holder) bool { return known.amount < least })
	slices.SortFunc(top, func(a, b holder) int { return cmp.Compare(b.amount, a.amount) })
	*h = top[:0]
	return top[:min(len(top), mostNamed)]
}

// nameCPUHolders records who held the cores that a component waited for, and which of its threads were busy.
func (s *scheduler) nameCPUHolders(tick Tick, since int64, id kernel.Component, usage *kernel.Usage) {
	name := s.components[id-1].name
	for core, waited := range usage.RunnableOn {
		if tick.Percent(waited) < notableWaitPercent {
			continue
		}
		// A holder answers only for the share of the tick in which some thread waited.
		share := min(1, float64(waited)/float64(tick.Elapsed))
		for turn := range s.probes.Turns(core, since) {
			if turn.Component != id {
				s.holders.add(turn.Process, turn.Holder, share*tick.Percent(turn.Length))
			}
		}
	}
	for _, held := range s.holders.take(notableWaitPercent) {
		s.table.Passing(name, proto.MetricCPUHeld, s.processLabels(held)).Add(tick, held.amount)
	}

	if tick.Percent(usage.Time[kernel.Running]) < notableBusyPercent {
		return
	}
	for core, ran := range usage.RunningOn {
		if ran < time.Millisecond {
			continue
		}
		for turn := range s.probes.Turns(core, since) {
			if turn.Component == id {
				s.holders.add(turn.Thread, turn.Holder, tick.Percent(turn.Length))
			}
		}
	}
	for _, thread := range s.holders.take(notableWaitPercent) {
		s.table.Passing(name, proto.MetricBusyThread, proto.Labels("thread", thread.name.String())).Add(tick, thread.amount)
	}
}

func (s *scheduler) nameDiskUsers(tick Tick) {
	for user, bytes := range s.probes.DiskUsers() {
		s.holders.add(user.Process, user, tick.PerSecond(float64(bytes)))
	}
	for _, user := range s.holders.take(notableDiskRate) {
		s.table.Passing("", proto.MetricDiskUser, s.processLabels(user)).Add(tick, user.amount)
	}
}

func (s *scheduler) processLabels(h holder) string {
	pairs := []string{"pid", strconv.Itoa(int(h.pid)), "process", h.name.String()}
	if h.component != 0 && int(h.component) <= len(s.components) {
		pairs = append([]string{"owner", s.components[h.component-1].name}, pairs...)
	}
	return proto.Labels(pairs...)
}
