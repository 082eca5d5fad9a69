package sample

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"millisight/agent/target"
)

// Metrics that a component has with or without eBPF.
const (
	metricRunQueue    = "cpu.runqueue_pct"
	metricThrottled   = "cpu.throttled_pct"
	metricFrozen      = "cpu.frozen_pct"
	metricIOWait      = "io.wait_pct"
	metricMajorFaults = "memory.major_faults_per_s"
	metricReadBytes   = "io.read_bytes_per_s"
	metricWriteBytes  = "io.write_bytes_per_s"
)

// Resident sizes change slowly, so a component's processes take turns to be read.
const residentReadsPerTick = 2

// componentSources reads a component's files in /proc and in its cgroups.
type componentSources struct {
	name   string
	config Config
	table  *Table

	pids     []int
	resident map[int]*residentSize
	next     int
	rss      *Series

	cgroups      target.Cgroups
	cgroupTotals totalsSource
	cgroupMemory *file
	charged      *Series
	// threads stands in for the scheduler's probes, if there are none.
	threads *threadPoller
}

type residentSize struct {
	statm *file
	pages uint64
}

// SetComponents follows a change in the components' processes. Components are
// only ever added, at the end.
func (s *Sampler) SetComponents(components []target.Component) {
	for i, component := range components {
		if i == len(s.components) {
			s.addComponent(component.Name)
		}
		s.components[i].follow(component)
		if s.scheduler != nil {
			s.scheduler.components[i].alive = len(component.PIDs) > 0
		}
	}
}

func (s *Sampler) addComponent(name string) {
	c := &componentSources{
		name: name, config: s.config, table: s.table, resident: map[int]*residentSize{},
		rss: s.table.Series(name, "memory.used_bytes", ""), charged: s.table.Series(name, "memory.cgroup_bytes", ""),
	}
	if s.scheduler != nil {
		s.scheduler.addComponent(name)
	} else {
		c.threads = newThreadPoller(s.table, name, s.config.Proc)
	}
	s.components = append(s.components, c)
	s.add("component "+name, c)
}

func (c *componentSources) follow(component target.Component) {
	c.pids = component.PIDs
	for pid, size := range c.resident {
		if _, alive := slices.BinarySearch(c.pids, pid); !alive {
			size.statm.close()
			delete(c.resident, pid)
		}
	}
	if c.threads != nil {
		c.threads.follow(component)
	}
	if component.Cgroups != c.cgroups {
		c.openCgroups(component.Cgroups)
	}
}

func (c *componentSources) openCgroups(cgroups target.Cgroups) {
	c.cgroupTotals.close()
	c.cgroupMemory.close()
	c.cgroups, c.cgroupTotals = cgroups, nil
	if c.cgroupMemory = openOptional(cgroups.Memory, "memory.current"); c.cgroupMemory == nil {
		c.cgroupMemory = openOptional(cgroups.Memory, "memory.usage_in_bytes")
	}
	if c.threads == nil {
		return // the scheduler's probes see these waits as they happen
	}
	if cgroups.Unified != "" {
		c.cgroupTotals = pressureTotals(c.table, c.name, func(resource string) string { return filepath.Join(cgroups.Unified, resource+".pressure") })
	}
	c.cgroupTotals = c.cgroupTotals.
		with(openOptional(cgroups.CPU, "cpu.stat"), "throttled_usec ", c.table.counter(c.name, metricThrottled, "", microsecondsToPercent)).
		with(openOptional(cgroups.CPU, "cpu.stat"), "throttled_time ", c.table.counter(c.name, metricThrottled, "", nanosecondsToPercent))
}

func (c *componentSources) sample(tick Tick) error {
	if len(c.pids) == 0 {
		return nil
	}
	c.sampleResident(tick)
	if bytes, found := c.cgroupMemory.number(); found {
		c.charged.Add(tick, float64(bytes))
	}
	if c.threads != nil {
		c.threads.sample(tick)
	}
	return c.cgroupTotals.sample(tick)
}

// sampleResident reads statm, "size resident shared ...", which unlike smaps takes no lock of the process's.
func (c *componentSources) sampleResident(tick Tick) {
	for range min(residentReadsPerTick, len(c.pids)) {
		c.next = (c.next + 1) % len(c.pids)
		size := c.resident[c.pids[c.next]]
		if size == nil {
			size = &residentSize{statm: openOptional(c.config.Proc, strconv.Itoa(c.pids[c.next]), "statm")}
			c.resident[c.pids[c.next]] = size
		}
		var fields [2]uint64
		content, _ := size.statm.read() // a process that has gone has no pages
		parseNumbers(fields[:], content)
		size.pages = fields[1]
	}
	var pages uint64
	for _, size := range c.resident {
		pages += size.pages
	}
	c.rss.Add(tick, float64(pages)*float64(os.Getpagesize()))
}

func (c *componentSources) close() {
	c.follow(target.Component{})
}
