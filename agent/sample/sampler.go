// Package sample measures the host and its components once per tick.
//
// Each source keeps its files open and reuses its buffers. The [Sampler] times
// every source and reads a slow one less often, so that observing does not
// itself stall the host. A value that could not be read is left out, never zero.
package sample

import (
	"fmt"
	"slices"
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// A source may take this share of the time, and always this long.
	sourceTimeShare = 0.02
	tolerableRead   = time.Millisecond
	// The least often that a slow source is still read.
	slowestPace = 30 * time.Second
)

// Config says what to sample.
type Config struct {
	Host     string
	Interval time.Duration
	// Proc and Sys are where those file systems are mounted.
	Proc, Sys string
	// Probes is nil without eBPF.
	Probes *kernel.Probes
	Clock  *Clock
	// Note is told of sources that are absent, broken or slow.
	Note func(text string)
}

// source reads one subject and adds its values for tick.
type source interface {
	sample(tick Tick) error
	close()
}

// rester is a source that can say how long it may be left alone.
type rester interface {
	rest(now proto.Time) time.Duration
}

// timedSource is a source with its pace.
type timedSource struct {
	source
	name string
	// last is when it was last read, covered where that reading's tick ended, and due when it is next read.
	last, covered, due proto.Time
	costs              [3]time.Duration
	reads              int
	cost               *Series
	noted              bool
}

// Sampler reads every source on each tick.
type Sampler struct {
	config     Config
	table      *Table
	sources    []*timedSource
	scheduler  *scheduler
	components []*componentSources
	health     health
}

// New opens the host's sources.
func New(config Config) *Sampler {
	s := &Sampler{config: config, table: newTable(config.Host)}
	s.health = newHealth(s.table, config.Interval)
	type hostSource struct {
		name string
		open func(Config, *Table) (source, error)
	}
	hostSources := []hostSource{
		{"cpu", openCPU}, {"frequency", openFrequency}, {"memory", openMemory}, {"disks", openDisks},
		{"network", openNetwork}, {"listen queues", openListenDrops}, {"pressure", openPressure},
	}
	if config.Probes != nil {
		s.scheduler = newScheduler(s.table, config.Probes, config.Clock)
		s.add("scheduler", s.scheduler)
	} else {
		hostSources = append(hostSources, hostSource{"retransmits", openRetransmits})
	}
	for _, host := range hostSources {
		if opened, err := host.open(config, s.table); err == nil {
			s.add(host.name, opened)
		} else {
			s.table.Series("", "agent.source_absent", proto.Labels("source", host.name)).Add(Tick{Start: config.Clock.Now().Truncate(config.Interval), Interval: config.Interval}, 1)
		}
	}
	return s
}

func (s *Sampler) add(name string, opened source) {
	s.sources = append(s.sources, &timedSource{
		source: opened, name: name, cost: s.table.Series("", "agent.source_us", proto.Labels("source", name)),
	})
}

// Table returns where samples gather, for callers that have their own to add.
func (s *Sampler) Table() *Table { return s.table }

// Sample reads the sources that are due, and returns the tick that it covered.
// The first call only takes the counters' starting values.
func (s *Sampler) Sample() Tick {
	now := s.config.Clock.Now()
	tick := s.health.observe(now, s.config.Clock)
	for _, source := range s.sources {
		if tick.End() >= source.due {
			now = s.read(source, now, tick.End())
		}
	}
	return tick
}

func (s *Sampler) read(source *timedSource, now, end proto.Time) proto.Time {
	tick := Tick{}
	if source.last != 0 {
		tick = Tick{Start: source.covered, Interval: end.Sub(source.covered), Elapsed: now.Sub(source.last)}
	}
	err := source.sample(tick)
	done := s.config.Clock.Now()
	source.costs[source.reads%len(source.costs)] = done.Sub(now)
	source.reads++
	pace := source.pace(s.config.Interval)
	source.last, source.covered, source.due = now, end, end.Add(pace)
	if r, rests := source.source.(rester); rests {
		source.due = max(source.due, end.Add(r.rest(end).Truncate(s.config.Interval)))
	}
	if source.reads%100 == len(source.costs) {
		source.cost.Add(tick, float64(source.typicalCost().Nanoseconds())/1000)
	}

	if !source.noted && (err != nil || pace > s.config.Interval) {
		source.noted = true
		if err != nil {
			s.config.Note(fmt.Sprintf("sampling %s failed, which leaves a gap: %v", source.name, err))
		} else {
			s.config.Note(fmt.Sprintf("reading %s takes %v here, so it is sampled every %v", source.name, source.typicalCost().Round(100*time.Microsecond), pace))
		}
	}
	return done
}

// typicalCost ignores a read that was slow only because the agent lost the CPU.
func (t *timedSource) typicalCost() time.Duration { return slices.Min(t.costs[:]) }

// pace returns how long to leave between reads: a whole number of intervals.
func (t *timedSource) pace(interval time.Duration) time.Duration {
	cost := t.typicalCost()
	if cost <= tolerableRead {
		return interval
	}
	return max(interval, min(time.Duration(float64(cost)/sourceTimeShare), slowestPace).Truncate(interval))
}

// Watermark returns the time before which no later sample will start.
func (s *Sampler) Watermark() proto.Time {
	watermark := s.health.end
	for _, source := range s.sources {
		if source.last != 0 {
			watermark = min(watermark, source.covered)
		}
	}
	for _, c := range s.components {
		if c.threads != nil && len(c.threads.waits.held) > 0 {
			watermark = min(watermark, c.threads.waits.held[0].tick.Start)
		}
	}
	return watermark
}

// Finish adds the samples that were being held back.
func (s *Sampler) Finish() {
	for _, c := range s.components {
		if c.threads != nil {
			c.threads.waits.releaseAll()
		}
	}
}

// Close closes every source's files.
func (s *Sampler) Close() {
	for _, source := range s.sources {
		source.close()
	}
}
