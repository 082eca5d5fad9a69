package service

import (
	"context"
	"fmt"
	"sync"
	"time"

	"millisight/proto"
	"millisight/runner/load"
)

const (
	requestsPerSecond = 200
	warmUp            = 300 * time.Millisecond
)

// Service is the running service.
type Service struct {
	web, app, db *child
	reports      bool
}

// Start starts the tiers and warms them up. They end with the calling process.
func Start(ctx context.Context, config Config) (*Service, error) {
	s := &Service{reports: config.Report != nil}
	if err := s.start(ctx, config); err != nil {
		s.Close()
		return nil, fmt.Errorf("start the demo service: %w", err)
	}
	return s, nil
}

func (s *Service) start(ctx context.Context, config Config) (err error) {
	var reporting sync.Mutex
	report := func(spans []proto.Span) {
		reporting.Lock()
		defer reporting.Unlock()
		config.Report(spans)
	}
	if s.db, err = startChild(ctx, "db", 0, report); err != nil {
		return err
	}
	if s.app, err = startChild(ctx, "app", s.db.port, report); err != nil {
		return err
	}
	if s.web, err = startChild(ctx, "web", s.app.port, report); err != nil {
		return err
	}
	requests, err := s.sendLoad(ctx, warmUp)
	if failed := requests.Where(load.Request.Failed); len(failed) > 0 {
		return fmt.Errorf("%d warm-up requests failed, the first with status %d (%v)", len(failed), failed[0].Status, failed[0].Err) //nolint:errorlint // Err may be nil.
	}
	return err
}

// Tiers returns the service's processes, outermost first.
func (s *Service) Tiers() []Tier {
	return []Tier{s.web.Tier, s.app.Tier, s.db.Tier}
}

// Close ends the tiers and waits for them.
func (s *Service) Close() {
	for _, c := range []*child{s.web, s.app, s.db} {
		if c != nil {
			c.close()
		}
	}
}

func (s *Service) sendLoad(ctx context.Context, d time.Duration) (load.Results, error) {
	return load.Run(ctx, load.Config{
		Rate: requestsPerSecond, Duration: d, Seed: 1,
		Mix: []load.Target{{URL: fmt.Sprintf("http://127.0.0.1:%d/", s.web.port)}},
		// An idle connection would keep one of web's workers.
		ConnectionPerRequest: true,
	})
}
