// Package record conducts a recording of this host: an agent feeds the
// pipeline until a command, a duration or an interrupt ends it.
package record

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"millisight/agent"
	"millisight/collector"
	"millisight/perfdb"
	"millisight/proto"
)

// Spans that a workload reports itself may be this late.
const reportDelay = 15 * time.Second

// Config says what to record.
type Config struct {
	Store *perfdb.Store
	// Name is the run's. If it is empty, one is made of NamePrefix and the time.
	Name, NamePrefix string
	// Agent says what to observe. With no Specs, the components are found from
	// Command or, without that, from what listens.
	Agent agent.Config
	// Duration, if set, ends the recording.
	Duration time.Duration
	// Command or Workload, if set, runs during the recording and ends it.
	Command  *exec.Cmd
	Workload Workload
	// Console takes progress and warnings.
	Console *os.File
}

// Workload is work done in this process. It returns early if ctx ends.
type Workload interface {
	Run(ctx context.Context) error
	// TakeSpans returns the request events that it has reported since the last
	// call. They are recorded only if the agent cannot trace.
	TakeSpans() []proto.Span
}

type recording struct {
	Config
	console  *console
	pipeline *collector.Pipeline
	agent    *agent.Agent
	started  time.Time
}

// Run records until ctx or the recording ends. It returns the run's name if
// there is a run to diagnose, which there may be even with an error.
func Run(ctx context.Context, config Config) (name string, err error) {
	r := &recording{Config: config, console: newConsole(config.Console)}
	if err := r.createRun(); err != nil {
		return "", err
	}
	if err := r.attach(); err != nil {
		return "", errors.Join(err, r.pipeline.Discard())
	}
	defer r.agent.Close()

	ctx, end := context.WithCancel(ctx)
	defer end()
	if r.Duration > 0 {
		ctx, end = context.WithTimeout(ctx, r.Duration)
		defer end()
	}
	r.announce()
	work, err := r.startWork(ctx)
	if err != nil {
		return "", errors.Join(err, r.pipeline.Discard())
	}
	return r.Name, r.observe(ctx, work)
}

func (r *recording) createRun() (err error) {
	r.started = time.Now()
	given := r.Name != ""
	for attempt := 1; ; attempt++ {
		if !given {
			if r.Name = r.NamePrefix + r.started.Format("20060102-150405"); attempt > 1 {
				r.Name += fmt.Sprint("-", attempt)
			}
		}
		r.pipeline, err = collector.Start(r.Store, proto.Run{Name: r.Name, Started: r.started.UTC(), Window: r.Agent.Interval})
		if given || !errors.Is(err, perfdb.ErrExists) {
			return err
		}
	}
}

func (r *recording) attach() (err error) {
	config := r.Agent
	config.Discover, config.FollowCommand = len(config.Specs) == 0 && r.Command == nil, len(config.Specs) == 0 && r.Command != nil
	config.Took, config.Note = func(text string) { r.console.println("took " + text) }, r.note
	if r.agent, err = agent.Start(config); err != nil {
		return err
	}
	unmatched := r.agent.Unmatched()
	if unmatched != nil && r.Command == nil {
		r.agent.Close()
		return unmatched
	}
	if unmatched != nil {
		r.console.println(strings.ReplaceAll(unmatched.Error(), "matches nothing", "matches nothing yet, unless the command starts it"))
	} else if len(r.agent.Components()) == 0 && r.Command == nil {
		r.console.println("took no service yet; any that starts to listen here will be taken, or choose one with --component")
	}
	return nil
}

func (r *recording) note(text string) {
	r.console.println(text)
	r.pipeline.Note(text)
}

func (r *recording) announce() {
	until := "until Ctrl-C"
	switch {
	case r.Command != nil || r.Workload != nil:
		until = "until the workload ends"
	case r.Duration > 0:
		until = fmt.Sprint("for ", r.Duration)
	}
	r.console.println(fmt.Sprintf("recording run %s every %v, %s", r.Name, r.Agent.Interval, until))
}

// startWork returns a function that waits for the work, or for ctx if there is none.
func (r *recording) startWork(ctx context.Context) (wait func() error, err error) {
	switch {
	case r.Command != nil:
		return r.startCommand(ctx)
	case r.Workload != nil:
		return func() error { return r.Workload.Run(ctx) }, nil
	}
	return func() error {
		<-ctx.Done()
		return nil
	}, nil
}

// observe runs the agent until the work is done, and seals the run.
func (r *recording) observe(ctx context.Context, work func() error) error {
	// The agent outlives ctx, to see the work wind down.
	observing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var workErr error
	var working sync.WaitGroup
	working.Go(func() {
		workErr = work()
		time.Sleep(min(r.Agent.Interval, agent.DefaultInterval)) // so that its last window is sampled
		stop()
	})

	err := r.agent.Run(observing, r.ingest)
	r.console.setStatus("")
	if err != nil {
		err = fmt.Errorf("the run ends early, with what was stored until now: %w", err)
		r.pipeline.Note(err.Error())
	}
	failedEarly := err != nil
	err = errors.Join(err, r.pipeline.Close(r.agent.Now().UTC()))
	if failedEarly && r.Command == nil {
		return err
	}
	if failedEarly {
		r.console.println(err.Error() + "; the command goes on")
	}
	working.Wait()
	return errors.Join(err, workErr, r.agent.Unmatched())
}

func (r *recording) ingest(batch *proto.Batch) error {
	if r.Workload != nil {
		if reported := r.Workload.TakeSpans(); !r.agent.Tracing() {
			for _, span := range reported {
				span.Host = r.agent.Host()
				batch.Spans = append(batch.Spans, span)
			}
			batch.Watermark = batch.Watermark.Add(-reportDelay)
		}
	}
	if err := r.pipeline.Ingest(batch); err != nil {
		return err
	}
	if r.console.statusDue() {
		r.console.setStatus(status(time.Since(r.started), r.pipeline.Progress(batch.Open)))
	}
	return nil
}
