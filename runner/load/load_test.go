package load

import (
	"context"
	"errors"
	"maps"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestPoissonScheduleFollowsRateMixAndSeed(t *testing.T) {
	config := Config{Rate: 1000, Duration: 100 * time.Second, Seed: 1, Mix: []Target{{Weight: 3}, {}}}
	var total, first, longGaps float64
	var previous time.Duration
	for offset, target := range config.schedule() {
		total++
		if target == 0 {
			first++
		}
		if offset-previous > time.Millisecond {
			longGaps++
		}
		previous = offset
	}
	for name, ratio := range map[string]float64{
		"requests":                   total / 100_000,
		"share of the first target":  first / total / 0.75,
		"share of gaps above a mean": longGaps / total / math.Exp(-1),
	} {
		if math.Abs(ratio-1) > 0.02 {
			t.Errorf("%s: %.3f times what is expected", name, ratio)
		}
	}

	once := maps.Collect(config.schedule())
	if !maps.Equal(once, maps.Collect(config.schedule())) {
		t.Error("one seed gave two schedules")
	}
	config.Seed++
	if maps.Equal(once, maps.Collect(config.schedule())) {
		t.Error("two seeds gave one schedule")
	}
}

func TestRequestsKeepArrivingDuringAStall(t *testing.T) {
	const requests = 20
	var arrived atomic.Int32
	allArrived := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == requests {
			close(allArrived)
		}
		select {
		case <-allArrived:
		case <-r.Context().Done():
		}
	}))
	defer server.Close()

	results, err := Run(t.Context(), Config{Rate: 100, Duration: 200 * time.Millisecond, Arrivals: Even, Mix: []Target{{URL: server.URL}}})
	if err != nil || len(results) != requests {
		t.Fatalf("got %d requests and %v, want %d", len(results), err, requests)
	}
	for i, r := range results {
		if due := r.Due.Sub(results[0].Due); due != time.Duration(i)*10*time.Millisecond {
			t.Errorf("request %d was due at %v", i, due)
		}
		if r.Failed() || r.End().Before(results[requests-1].Due) {
			t.Errorf("request %d did not wait for the last: %+v", i, r)
		}
	}
}

func TestConnectionPerRequest(t *testing.T) {
	for _, perRequest := range []bool{false, true} {
		var connections atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		results, err := Run(t.Context(), Config{
			Rate: 50, Duration: 400 * time.Millisecond, Arrivals: Even,
			Mix: []Target{{URL: server.URL}}, ConnectionPerRequest: perRequest,
		})
		server.Close()
		if err != nil || (int(connections.Load()) == len(results)) != perRequest {
			t.Errorf("ConnectionPerRequest=%v: %d connections for %d requests, %v", perRequest, connections.Load(), len(results), err)
		}
	}
}

func TestErrorStatusAndTimeoutAreFailures(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer server.Close()
	results, err := Run(t.Context(), Config{
		Rate: 200, Duration: 100 * time.Millisecond, Arrivals: Even, Timeout: 100 * time.Millisecond,
		Mix: []Target{{URL: server.URL}, {URL: server.URL + "/hang"}},
	})
	if failed := results.Where(Request.Failed); err != nil || len(failed) != 20 {
		t.Errorf("%d of 20 requests failed, %v", len(failed), err)
	}
}

func TestCancelLetsRequestsInFlightFinish(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel() }))
	defer server.Close()
	results, err := Run(ctx, Config{Rate: 0.1, Duration: time.Minute, Arrivals: Even, Mix: []Target{{URL: server.URL}}})
	if !errors.Is(err, context.Canceled) || len(results) != 1 || results[0].Failed() {
		t.Errorf("got %+v and %v, want one answered request and the cancellation", results, err)
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	mix := []Target{{URL: server.URL}}
	for name, config := range map[string]Config{
		"no rate":         {Duration: time.Second, Mix: mix},
		"NaN rate":        {Rate: math.NaN(), Duration: time.Second, Mix: mix},
		"no duration":     {Rate: 1, Mix: mix},
		"no target":       {Rate: 1, Duration: time.Second},
		"no host":         {Rate: 1, Duration: time.Second, Mix: []Target{{URL: "/path"}}},
		"negative weight": {Rate: 1, Duration: time.Second, Mix: []Target{{URL: server.URL, Weight: -1}}},
	} {
		if _, err := Run(t.Context(), config); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestQuantile(t *testing.T) {
	results := Results{{Duration: 4}, {Duration: 1}, {Duration: 3}, {Duration: 2}}
	for q, want := range map[float64]time.Duration{0: 1, 0.5: 2, 0.51: 3, 1: 4} {
		if got := results.Quantile(q); got != want {
			t.Errorf("Quantile(%v) = %v, want %v", q, got, want)
		}
	}
}
