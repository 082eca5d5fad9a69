package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"millisight/proto"
	"millisight/runner/fault"
	"millisight/runner/fault/process"
	"millisight/runner/load"
)

const (
	exerciseDuration = 17 * time.Second
	// shortBacklog holds an eighth of a second of requests.
	shortBacklog = 24
	// hogThreads leave a demoted tier a negligible share of its core.
	hogThreads = 16
)

var injector = fault.Injector{HolderArgs: []string{TierCommand, holderRole}}

// plannedStall is a stall to inject at a time counted from the start of the load.
type plannedStall struct {
	at, lasts   time.Duration
	tier        *child
	cause       proto.Cause
	inject      func(*child, context.Context, time.Duration) (fault.Interval, error)
	description string
}

// plan leaves time between stalls for every victim, even one whose SYN was dropped, to finish.
func (s *Service) plan() []plannedStall {
	const ms = time.Millisecond
	return []plannedStall{
		{2500 * ms, 300 * ms, s.db, proto.Frozen, (*child).stop, "stopped with SIGSTOP"},
		{5300 * ms, 250 * ms, s.app, proto.CPUSaturation, (*child).spinLocked, "computed while every request waited"},
		{8100 * ms, 300 * ms, s.db, proto.Blocked, (*child).sleepLocked, "slept holding a lock"},
		{10900 * ms, 350 * ms, s.app, proto.Frozen, (*child).overflow, "stopped until its accept queue overflowed"},
		// Last, because without root the tier never gets its priority back.
		{14900 * ms, 300 * ms, s.web, proto.CPUContention, (*child).starve, "lost its core to another process"},
	}
}

// Exercise loads the service for about 17 s and stalls its tiers meanwhile.
// If it fails or ctx ends, the result holds what had happened by then.
func (s *Service) Exercise(ctx context.Context) (Result, error) {
	var result Result
	for _, tier := range []*child{s.db, s.app, s.web} {
		if _, err := tier.do(ctx, command{Report: s.reports}); err != nil {
			return result, err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		result.Requests, err = s.sendLoad(ctx, exerciseDuration)
		return err
	})
	group.Go(func() (err error) {
		result.Stalls, err = injectAll(ctx, s.plan())
		return err
	})
	err := group.Wait()
	return result, err
}

func injectAll(ctx context.Context, plan []plannedStall) ([]Stall, error) {
	var stalls []Stall
	start := time.Now()
	for _, p := range plan {
		if err := load.SleepUntil(ctx, start.Add(p.at)); err != nil {
			return stalls, err
		}
		held, err := p.inject(p.tier, ctx, p.lasts)
		if err != nil {
			return stalls, fmt.Errorf("stall %s (%s): %w", p.tier.Name, p.cause, err)
		}
		stalls = append(stalls, Stall{p.tier.Name, p.cause, held.Start, held.Duration(), p.description})
	}
	return stalls, nil
}

func (c *child) stop(ctx context.Context, d time.Duration) (fault.Interval, error) {
	return injector.Inject(ctx, fault.Stop{PID: c.PID}, d)
}

func (c *child) spinLocked(ctx context.Context, d time.Duration) (fault.Interval, error) {
	return c.do(ctx, command{SpinLocked: d})
}

func (c *child) sleepLocked(ctx context.Context, d time.Duration) (fault.Interval, error) {
	return c.do(ctx, command{SleepLocked: d})
}

// overflow shortens the accept queue only around this stall, so that no other one drops SYNs.
func (c *child) overflow(ctx context.Context, d time.Duration) (fault.Interval, error) {
	if _, err := c.do(ctx, command{Backlog: shortBacklog}); err != nil {
		return fault.Interval{}, err
	}
	held, err := c.stop(ctx, d)
	if err != nil {
		return held, err
	}
	// The short limit stays while the queue drains, for whoever samples it.
	if err := load.SleepUntil(ctx, held.End.Add(d)); err != nil {
		return held, err
	}
	_, err = c.do(ctx, command{Backlog: ampleBacklog})
	return held, err
}

func (c *child) starve(ctx context.Context, d time.Duration) (fault.Interval, error) {
	cores, err := process.Cores()
	if err != nil {
		return fault.Interval{}, err
	}
	core := cores[len(cores)-1]
	if err := errors.Join(process.Pin(c.PID, core), process.Demote(c.PID)); err != nil {
		return fault.Interval{}, err
	}
	held, err := injector.Inject(ctx, fault.Hog{Core: core, Threads: hogThreads}, d)
	return held, errors.Join(err, process.Pin(c.PID, cores...))
}
