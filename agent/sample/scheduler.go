package sample

import (
	"strconv"
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

// scheduler reads what the BPF programs have counted.
type scheduler struct {
	table       *Table
	probes      *kernel.Probes
	clock       *Clock
	busy        []*Series
	retransmits *Series
	components  []*scheduled // by number, less one
	holders     holders
}

// scheduled is one component's series.
type scheduled struct {
	name    string
	alive   bool
	freezer *freezer
	cpu     cpuSplit
	waits   []stateSeries

	majorFaults, readBytes, writeBytes, retransmits *Series
}

type stateSeries struct {
	state int
	*Series
}

func newScheduler(table *Table, probes *kernel.Probes, clock *Clock) *scheduler {
	return &scheduler{table: table, probes: probes, clock: clock, retransmits: table.Series("", metricRetransmits, "")}
}

func (s *scheduler) addComponent(name string, freezer *freezer) {
	series := func(metric string) *Series { return s.table.Series(name, metric, "") }
	s.components = append(s.components, &scheduled{
		name: name, freezer: freezer, cpu: newCPUSplit(s.table, name),
		waits: []stateSeries{
			{int(kernel.Runnable), series(metricRunQueue)}, {int(kernel.Throttled), series(metricThrottled)},
			{int(kernel.Frozen), series(metricFrozen)}, {int(kernel.IOWait), series(metricIOWait)},
			{int(kernel.MemoryWait), series("memory.wait_pct")}, {int(kernel.DirtyWait), series("memory.dirty_wait_pct")},
		},
		majorFaults: series(metricMajorFaults), readBytes: series(metricReadBytes), writeBytes: series(metricWriteBytes),
		retransmits: series(metricRetransmits),
	})
}

func (s *scheduler) sample(tick Tick) error {
	now := int64(s.clock.Now() - s.clock.Epoch)
	reading := s.probes.Read(now, len(s.components))
	for core, busy := range reading.Busy {
		if core == len(s.busy) {
			s.busy = append(s.busy, nil)
		}
		// A core that has never been busy may only be one that could be plugged in.
		if s.busy[core] == nil && busy > 0 {
			s.busy[core] = s.table.Series("", "cpu.busy_pct", proto.Labels("core", strconv.Itoa(core)))
		}
		if s.busy[core] != nil {
			s.busy[core].Add(tick, min(100, tick.Percent(busy)))
		}
	}
	for i, component := range s.components {
		if usage := &reading.Components[i+1]; component.alive || usage.Time[kernel.Running] > 0 {
			component.add(tick, usage, s.probes.Tracing())
			s.nameCPUHolders(tick, now-int64(tick.Elapsed), kernel.Component(i+1), usage)
		}
	}
	s.retransmits.Add(tick, tick.PerSecond(float64(reading.Retransmits)))
	s.nameDiskUsers(tick)
	return nil
}

func (c *scheduled) add(tick Tick, usage *kernel.Usage, tracing bool) {
	c.cpu.add(tick, usage.Time[kernel.Running], float64(usage.User), float64(usage.Kernel))
	// The v1 freezer holds a thread that is asleep on a futex or a timer without the scheduler's knowing.
	if usage.Time[kernel.Frozen] == 0 && usage.Time[kernel.Running] == 0 && c.freezer.frozen() {
		usage.Time[kernel.Frozen] = tick.Elapsed
	}
	for _, wait := range c.waits {
		wait.Add(tick, tick.Percent(usage.Time[wait.state]))
	}
	c.majorFaults.Add(tick, tick.PerSecond(float64(usage.MajorFaults)))
	c.readBytes.Add(tick, tick.PerSecond(float64(usage.ReadBytes)))
	c.writeBytes.Add(tick, tick.PerSecond(float64(usage.WriteBytes)))
	if tracing {
		c.retransmits.Add(tick, tick.PerSecond(float64(usage.Retransmits)))
	}
}

func (*scheduler) close() {}

// cpuSplit records exact CPU time, and divides it as the scheduler's ticks lately did.
type cpuSplit struct {
	total, user, kernel    *Series
	userTicks, kernelTicks float64
}

func newCPUSplit(table *Table, component string) cpuSplit {
	return cpuSplit{
		total: table.Series(component, "cpu.busy_pct", ""),
		user:  table.Series(component, "cpu.user_pct", ""), kernel: table.Series(component, "cpu.kernel_pct", ""),
	}
}

func (c *cpuSplit) add(tick Tick, onCPU time.Duration, user, kernel float64) {
	if user+kernel > 0 {
		const memory = 0.25
		c.userTicks, c.kernelTicks = memory*c.userTicks+user, memory*c.kernelTicks+kernel
	}
	total, kernelShare := tick.Percent(onCPU), 0.0
	if c.kernelTicks > 0 {
		kernelShare = c.kernelTicks / (c.userTicks + c.kernelTicks)
	}
	c.total.Add(tick, total)
	c.user.Add(tick, total*(1-kernelShare))
	c.kernel.Add(tick, total*kernelShare)
}
