// Package demo records the built-in service while stalls are injected into it.
package demo

import (
	"context"
	"fmt"
	"os"
	"sync"

	"millisight/agent"
	"millisight/agent/target"
	"millisight/collector/render"
	"millisight/perfdb"
	"millisight/proto"
	"millisight/runner/demo/service"
	"millisight/runner/record"
)

// Run makes the recording, and returns its name and the truth. The truth stays
// out of the run, so the diagnosis cannot have read it. An empty name is made up.
func Run(ctx context.Context, store *perfdb.Store, name string, console *os.File) (string, []render.Injected, error) {
	fmt.Fprintln(console, "starting a three-tier service, to load and stall it for about 17 s")
	var w workload
	var err error
	if w.service, err = service.Start(ctx, service.Config{Report: w.report}); err != nil {
		return "", nil, err
	}
	defer w.service.Close()

	config := record.Config{Store: store, Name: name, NamePrefix: "demo-", Agent: agent.Config{Interval: agent.DefaultInterval}, Workload: &w, Console: console}
	for _, tier := range w.service.Tiers() {
		config.Agent.Specs = append(config.Agent.Specs, target.Spec{Name: tier.Name, Selector: target.ForPID(tier.PID)})
	}
	name, err = record.Run(ctx, config)
	w.lock.Lock()
	defer w.lock.Unlock()
	return name, w.injected, err
}

// workload exercises the service, and keeps the request events that its tiers report.
type workload struct {
	service *service.Service

	lock     sync.Mutex
	spans    []proto.Span
	injected []render.Injected
}

func (w *workload) Run(ctx context.Context) error {
	result, err := w.service.Exercise(ctx)
	w.lock.Lock()
	defer w.lock.Unlock()
	for _, stall := range result.Stalls {
		w.injected = append(w.injected, render.Injected{
			Component: stall.Component, Cause: stall.Cause, Start: stall.Start.UTC(),
			DurationMS: proto.Milliseconds(stall.Duration), Description: stall.Description,
		})
	}
	if ctx.Err() != nil {
		return nil // an interrupt only makes the demo shorter
	}
	return err
}

func (w *workload) report(spans []proto.Span) {
	w.lock.Lock()
	defer w.lock.Unlock()
	w.spans = append(w.spans, spans...)
}

func (w *workload) TakeSpans() (spans []proto.Span) {
	w.lock.Lock()
	defer w.lock.Unlock()
	spans, w.spans = w.spans, nil
	return spans
}
