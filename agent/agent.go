// Package agent observes one host: it samples on every tick, traces the
// components' requests, and hands over what it saw in batches.
//
// [Start] attaches, [Agent.Run] observes until its context ends, and
// [Agent.Close] detaches.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"millisight/agent/kernel"
	"millisight/agent/sample"
	"millisight/agent/target"
	"millisight/proto"
)

// The bounds of [Config.Interval], and its usual value.
const (
	ShortestInterval = 10 * time.Millisecond
	DefaultInterval  = 50 * time.Millisecond
	LongestInterval  = time.Second
)

const (
	batchEvery = 500 * time.Millisecond
	// The kernel's ring of events is emptied at least this often.
	drainEvery = 50 * time.Millisecond
)

// Config says what to observe.
type Config struct {
	Interval time.Duration
	Specs    []target.Spec
	// Discover takes every service that listens in this network namespace.
	Discover bool
	// FollowCommand takes the process tree of [Agent.Launch], and the local services that it reaches.
	FollowCommand bool
	// NoTracing samples the components but leaves their requests alone.
	NoTracing bool
	// Took is told of each component as it is found. Note is told what cannot
	// be observed, and what happens to the components. Any goroutine may call them.
	Took, Note func(text string)
}

// Agent is attached to a host.
type Agent struct {
	config  Config
	host    string
	clock   *sample.Clock
	probes  *kernel.Probes // nil without eBPF
	sampler *sample.Sampler
	tracing *tracing // nil without tracing
	watcher *watcher
	// components is as the sampler last heard.
	components *[]target.Component
}

// CheckInterval returns an error if the agent cannot sample at this interval.
func CheckInterval(interval time.Duration) error {
	if interval < ShortestInterval || interval > LongestInterval {
		return fmt.Errorf("the interval must be from %v to %v, not %v", ShortestInterval, LongestInterval, interval)
	}
	if interval%time.Millisecond != 0 {
		return fmt.Errorf("the interval must be a whole number of milliseconds, not %v", interval)
	}
	return nil
}

// Start finds the components and attaches to them. Without the privilege for
// eBPF it carries on with sampling, and notes what is missing.
func Start(config Config) (_ *Agent, err error) {
	if err := CheckInterval(config.Interval); err != nil {
		return nil, err
	}
	a := &Agent{config: config}
	if a.host, err = os.Hostname(); err != nil {
		return nil, fmt.Errorf("find the host's name: %w", err)
	}
	if a.clock, err = sample.NewClock(); err != nil {
		return nil, err
	}
	a.loadProbes()
	a.sampler = sample.New(sample.Config{
		Host: a.host, Interval: config.Interval, Proc: "/proc", Sys: "/sys", Probes: a.probes, Clock: a.clock, Note: config.Note,
	})
	traced := a.probes != nil && a.probes.Tracing()
	if a.watcher, err = newWatcher(config, a.probes, traced); err != nil {
		a.Close()
		return nil, err
	}
	if traced {
		a.tracing = newTracing(a)
	}
	a.followComponents()
	a.sampler.Sample()
	return a, nil
}

func (a *Agent) loadProbes() {
	hasComponents := len(a.config.Specs) > 0 || a.config.Discover || a.config.FollowCommand
	probes, err := kernel.Load(hasComponents && !a.config.NoTracing)
	switch {
	case errors.Is(err, kernel.ErrNoPrivilege):
		a.config.Note("no privilege for eBPF, so requests are not traced and waits are estimated: use sudo, or grant CAP_BPF and CAP_PERFMON")
	case err != nil:
		a.config.Note(fmt.Sprintf("requests are not traced and waits are estimated: %v", err))
	case probes.TracingError != nil:
		a.config.Note(fmt.Sprintf("requests are not traced: %v", probes.TracingError))
	}
	a.probes = probes
}

// Host returns the name that the agent gives its host.
func (a *Agent) Host() string { return a.host }

// Now returns the time on the clock that the agent's data follows.
func (a *Agent) Now() proto.Time { return a.clock.Now() }

// Tracing reports whether the agent sees requests.
func (a *Agent) Tracing() bool { return a.tracing != nil }

// Components returns the components as they stand.
func (a *Agent) Components() []target.Component { return *a.watcher.components.Load() }

// Unmatched explains each selector that has not matched a process so far, or returns nil.
func (a *Agent) Unmatched() error { return a.watcher.unmatched() }

// Launch calls start, which starts a process and returns its id. It may be called while the agent runs.
func (a *Agent) Launch(start func() (pid int, err error)) error { return a.watcher.launch(start) }

// Run observes until ctx ends or sink fails. sink runs beside the sampling, so
// a slow one costs no ticks; the batch is the agent's again once sink returns.
// The last batch holds the requests that were still in flight.
func (a *Agent) Run(ctx context.Context, sink func(*proto.Batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, a.clock.Close)()
	out := newOutbox(sink, cancel)
	stopWatching := a.watcher.start()

	a.observe(out)
	stopWatching()
	batch := out.waitForBatch()
	a.sampler.Finish()
	if a.tracing != nil {
		a.tracing.finish()
	}
	a.fill(batch)
	return out.close(batch)
}

func (a *Agent) observe(out *outbox) {
	now := a.clock.Now()
	nextTick, nextBatch := now.Truncate(a.config.Interval).Add(a.config.Interval), now.Add(batchEvery)
	for {
		wake := nextTick
		if a.tracing != nil && wake.Sub(now) > drainEvery*3/2 {
			wake = now.Add(drainEvery)
		}
		if a.clock.SleepUntil(wake) != nil {
			return // the clock is closed to end the run
		}
		var tick sample.Tick
		if wake == nextTick {
			tick = a.sampler.Sample()
			nextTick = tick.End().Add(a.config.Interval)
		}
		now = a.clock.Now()
		a.followComponents()
		if a.tracing != nil {
			a.tracing.drain(tick)
		}
		if now >= nextBatch && !out.busy() {
			nextBatch = now.Truncate(batchEvery).Add(batchEvery)
			batch := out.waitForBatch()
			a.fill(batch)
			out.send(batch)
			a.watcher.poke(now)
		}
	}
}

func (a *Agent) followComponents() {
	if latest := a.watcher.components.Load(); latest != a.components {
		a.components = latest
		a.sampler.SetComponents(*latest)
	}
}

// fill replaces batch's content with what has been seen since the last.
func (a *Agent) fill(batch *proto.Batch) {
	a.sampler.Table().Flush(batch)
	batch.Spans, batch.Open, batch.Watermark = batch.Spans[:0], batch.Open[:0], a.sampler.Watermark()
	if a.tracing != nil {
		batch.Watermark = min(batch.Watermark, a.tracing.tracer.Flush(a.tracing.drained, batch))
	}
}

// Close detaches from the host.
func (a *Agent) Close() {
	a.clock.Close()
	a.sampler.Close()
	if a.probes != nil {
		a.probes.Close()
	}
}
