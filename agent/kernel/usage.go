package kernel

import (
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// The states that a component's threads spend time in.
const (
	Running    = probesStateSTATE_RUNNING
	Runnable   = probesStateSTATE_RUNNABLE
	Throttled  = probesStateSTATE_THROTTLED
	IOWait     = probesStateSTATE_IO_WAIT
	MemoryWait = probesStateSTATE_MEMORY_WAIT
	DirtyWait  = probesStateSTATE_DIRTY_WAIT
	Frozen     = probesStateSTATE_FROZEN
	stateCount = probesStateSTATE_COUNT
)

// A turn on a core that is older than this is booked without waiting for its end.
const longTurn = 10 * time.Millisecond

// Usage is what a component did between two readings.
type Usage struct {
	// Time is summed over its threads.
	Time [stateCount]time.Duration
	// RunningOn and RunnableOn split those two states by core.
	RunningOn, RunnableOn []time.Duration
	// User and Kernel come from scheduler ticks, so only their ratio is of use.
	User, Kernel                                    uint64
	MajorFaults, ReadBytes, WriteBytes, Retransmits uint64
}

// Reading is what happened since the last one.
type Reading struct {
	// Busy is each core's time out of idle.
	Busy []time.Duration
	// Components is indexed by component number.
	Components []Usage
	// Retransmits counts the host's, in every network namespace.
	Retransmits uint64
}

// meter remembers the totals of the last reading.
type meter struct {
	reading  Reading
	busy     []uint64
	accounts [][]probesAccount // by component, then core
	disk     []probesDiskUser
}

// Read returns what components 1 to count did up to now. The next call overwrites it.
func (p *Probes) Read(now int64, count int) *Reading {
	m := &p.meter
	if m.busy == nil {
		m.busy, m.reading.Busy = make([]uint64, len(p.cores)), make([]time.Duration, len(p.cores))
	}
	for len(m.accounts) <= count {
		m.accounts = append(m.accounts, make([]probesAccount, len(p.cores)))
		m.reading.Components = append(m.reading.Components, Usage{
			RunningOn: make([]time.Duration, len(p.cores)), RunnableOn: make([]time.Duration, len(p.cores)),
		})
	}
	for cpu := range p.cores {
		m.reading.Busy[cpu] = advance(&m.busy[cpu], &p.cores[cpu].BusyGauge, now)
	}
	for component := 1; component <= count; component++ {
		p.readTimes(component, now)
	}
	// Settling takes an interrupt on another core, so it waits until the times are read.
	p.settleLongTurns(now, count)
	m.reading.Retransmits = 0
	for component := range count + 1 {
		p.readCounters(component)
		m.reading.Retransmits += m.reading.Components[component].Retransmits
	}
	return &m.reading
}

func (p *Probes) readTimes(component int, now int64) {
	usage := &p.meter.reading.Components[component]
	clear(usage.Time[:])
	for cpu := range p.cores {
		live, last := &p.cores[cpu].Accounts[component], &p.meter.accounts[component][cpu]
		for state := Running; state < stateCount; state++ {
			spent := advance(&last.Gauges[state], &live.Gauges[state], now)
			usage.Time[state] += spent
			switch state {
			case Running:
				usage.RunningOn[cpu] = spent
			case Runnable:
				usage.RunnableOn[cpu] = spent
			}
		}
	}
}

func (p *Probes) readCounters(component int) {
	usage := &p.meter.reading.Components[component]
	*usage = Usage{Time: usage.Time, RunningOn: usage.RunningOn, RunnableOn: usage.RunnableOn}
	for cpu := range p.cores {
		live, last := &p.cores[cpu].Accounts[component], &p.meter.accounts[component][cpu]
		usage.User += growth(&last.UserNs, &live.UserNs)
		usage.Kernel += growth(&last.KernelNs, &live.KernelNs)
		usage.MajorFaults += growth(&last.MajorFaults, &live.MajorFaults)
		usage.ReadBytes += growth(&last.ReadBytes, &live.ReadBytes)
		usage.WriteBytes += growth(&last.WriteBytes, &live.WriteBytes)
		usage.Retransmits += growth(&last.Retransmits, &live.Retransmits)
	}
}

func growth(last, live *uint64) uint64 {
	before := *last
	*last = atomic.LoadUint64(live)
	return *last - before
}

// advance returns the time that a gauge (see bpf/sched.h) has gained on total.
// Both keep it in their top 48 bits, so it wraps harmlessly.
func advance(total, gauge *uint64, now int64) time.Duration {
	word := atomic.LoadUint64(gauge)
	threads := int64(int16(word))
	gained := int64(word-uint64(threads)+uint64(threads*now)<<16-*total) >> 16
	if gained < 0 {
		return 0 // a thread entered just after now; the next reading makes up for it
	}
	*total += uint64(gained) << 16
	return time.Duration(gained)
}

// settleLongTurns books the unfinished turns that matter to some component.
func (p *Probes) settleLongTurns(now int64, count int) {
	for cpu := range p.cores {
		core := &p.cores[cpu]
		if !core.Busy || time.Duration(now-int64(atomic.LoadUint64(&core.Since))) < longTurn {
			continue
		}
		for _, usage := range p.meter.reading.Components[1 : count+1] {
			if usage.RunningOn[cpu]+usage.RunnableOn[cpu] > longTurn/2 {
				p.settle(cpu)
				break
			}
		}
	}
}

func (p *Probes) settleAll() {
	for cpu := range p.cores {
		p.settle(cpu)
	}
}

func (p *Probes) settle(cpu int) {
	// This fails only for a core that is offline, which has nothing to book.
	_, _ = p.collection.Programs[probesProgSchedSettle].Run(&ebpf.RunOptions{CPU: uint32(cpu), Flags: unix.BPF_F_TEST_RUN_ON_CPU})
}
