package agent

import (
	"millisight/agent/kernel"
	"millisight/agent/sample"
	"millisight/agent/trace"
	"millisight/proto"
)

// While the sink is stuck, spans gather up to this many. Then the kernel's ring
// fills, and what it cannot hold is counted as lost.
const mostWaitingSpans = 1 << 20

// tracing carries socket events from the kernel to the tracer, and adds the samples that they yield.
type tracing struct {
	agent    *Agent
	tracer   *trace.Tracer
	backlogs []backlogSeries // by component, less one
	lost     *sample.Series
	lostSeen uint64
	// drained is how far the tracer has been told of events.
	drained proto.Time
}

type backlogSeries struct{ length, limit, drops *sample.Series }

func newTracing(a *Agent) *tracing {
	config := trace.Config{
		Host: a.host, Epoch: a.clock.Epoch, Note: a.config.Note, Name: a.watcher.name, Listening: a.watcher.listening,
		Alone: func() bool { return a.config.FollowCommand && len(a.Components()) == 1 },
	}
	if a.config.FollowCommand {
		config.Reached = a.watcher.reached
	}
	return &tracing{agent: a, tracer: trace.New(config), lost: a.sampler.Table().Series("", proto.MetricLostEvents, "")}
}

// drain takes the waiting events. tick is zero between the sampler's ticks.
func (t *tracing) drain(tick sample.Tick) {
	if t.tracer.Waiting() < mostWaitingSpans {
		clock := t.agent.clock
		t.drained = clock.Epoch + proto.Time(t.agent.probes.Drain(int64(clock.Now()-clock.Epoch), t.tracer))
	}
	t.agent.watcher.answer(t.tracer.Resolve)
	if tick.Interval > 0 {
		t.sampleBacklogs(tick)
		if lost := t.agent.probes.LostEvents(); lost > t.lostSeen {
			t.lost.Add(tick, float64(lost-t.lostSeen))
			t.lostSeen = lost
		}
	}
}

func (t *tracing) sampleBacklogs(tick sample.Tick) {
	table := t.agent.sampler.Table()
	for i, component := range *t.agent.components {
		if i == len(t.backlogs) {
			t.backlogs = append(t.backlogs, backlogSeries{
				table.Series(component.Name, "tcp.listen_queue_length", ""), table.Series(component.Name, "tcp.listen_queue_limit", ""),
				table.Series(component.Name, "tcp.listen_drops_per_s", ""),
			})
		}
		if backlog := t.tracer.TakeBacklog(kernel.Component(i + 1)); backlog.SYNs > 0 {
			t.backlogs[i].length.Add(tick, float64(backlog.Length))
			t.backlogs[i].limit.Add(tick, float64(backlog.Limit))
			t.backlogs[i].drops.Add(tick, tick.PerSecond(float64(backlog.Dropped)))
		}
	}
}

// finish takes the last events and ends the exchanges in flight. The watcher must have stopped.
func (t *tracing) finish() {
	t.drain(sample.Tick{})
	// A short command may have ended before the servers that it reached were looked up.
	t.agent.watcher.work()
	t.agent.watcher.answer(t.tracer.Resolve)
	t.tracer.Finish(t.drained)
}
