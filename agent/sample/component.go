package sample

import (
	"bytes"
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

	pids          []int
	resident      map[int]*residentSize
	next          int
	residentKnown bool
	rss           *Series

	main         int
	cgroups      target.Cgroups
	pressure     pressureSource
	cgroupMemory *file
	charged      *Series
	freezer      *freezer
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
		name: name, config: s.config, table: s.table, resident: map[int]*residentSize{}, freezer: &freezer{},
		rss: s.table.Series(name, "memory.used_bytes", ""), charged: s.table.Series(name, "memory.cgroup_bytes", ""),
	}
	if s.scheduler != nil {
		s.scheduler.addComponent(name, c.freezer)
	} else {
		c.threads = newThreadPoller(s.table, name, s.config.Proc, c.freezer)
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
		c.threads.follow(component.PIDs)
	}
	if component.Cgroups != c.cgroups || component.Main != c.main {
		c.main = component.Main
		c.openCgroups(component.Cgroups)
	}
}

func (c *componentSources) openCgroups(cgroups target.Cgroups) {
	c.pressure.close()
	c.cgroupMemory.close()
	c.cgroups, c.pressure = cgroups, nil
	if c.cgroupMemory = openOptional(cgroups.Memory, "memory.current"); c.cgroupMemory == nil {
		c.cgroupMemory = openOptional(cgroups.Memory, "memory.usage_in_bytes")
	}
	c.freezer.close()
	c.freezer.state = openOptional(cgroups.Freezer, "freezer.state")
	if c.threads == nil {
		return // the scheduler's probes see the rest as it happens
	}
	c.freezer.events = openOptional(cgroups.Unified, "cgroup.events")
	c.threads.waits.followQuota(openOptional(cgroups.CPU, "cpu.stat"))
	if cgroups.Unified != "" {
		c.pressure = newPressureSource(c.table, c.name, func(resource string) string { return filepath.Join(cgroups.Unified, resource+".pressure") })
	}
}

// freezer reads whether a cgroup is frozen, in v1 and in v2.
type freezer struct{ state, events *file }

func (f *freezer) frozen() bool {
	state, _ := f.state.read()
	events, _ := f.events.read()
	return bytes.HasPrefix(state, []byte("FROZEN")) || bytes.Contains(events, []byte("frozen 1"))
}

func (f *freezer) close() {
	f.state.close()
	f.events.close()
	*f = freezer{}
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
	return c.pressure.sample(tick)
}

// sampleResident reads statm, "size resident shared ...", which unlike smaps takes no lock of the process's.
func (c *componentSources) sampleResident(tick Tick) {
	for range min(residentReadsPerTick, len(c.pids)) {
		c.next = (c.next + 1) % len(c.pids)
		size := c.resident[c.pids[c.next]]
		if size == nil {
			size = &residentSize{statm: openOneOf(len(c.resident), c.config.Proc, strconv.Itoa(c.pids[c.next]), "statm")}
			c.resident[c.pids[c.next]] = size
		}
		var fields [2]uint64
		content, _ := size.statm.read() // a process that has gone has no pages
		parseNumbers(fields[:], content)
		size.pages = fields[1]
	}
	// A sum of only those read so far would look like growth.
	if c.residentKnown = c.residentKnown || len(c.resident) == len(c.pids); !c.residentKnown {
		return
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
