// Package load sends open-loop HTTP load: each request leaves when it is due,
// whether or not earlier ones were answered, and its latency counts from then.
// A closed loop would send less during a stall and so hide most of its victims.
package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// DefaultTimeout outlasts three resent SYNs.
const DefaultTimeout = 10 * time.Second

// maxIdleConnections is high enough that the connections opened during a stall are all kept.
const maxIdleConnections = 4096

// Target is one kind of request in a mix.
type Target struct {
	// Method is GET if empty.
	Method string
	URL    string
	Body   []byte
	// Weight is the target's share of the mix, relative to the others. Zero means 1.
	Weight float64
}

// Config describes a load.
type Config struct {
	// Rate is in requests per second.
	Rate float64
	// Duration is how long requests keep arriving.
	Duration time.Duration
	Arrivals Arrivals
	// Seed fixes the arrival times and the order of the mix.
	Seed uint64
	Mix  []Target
	// ConnectionPerRequest turns keep-alive off.
	ConnectionPerRequest bool
	// Timeout bounds each request. Zero means [DefaultTimeout].
	Timeout time.Duration
	// Transport, if set, is copied for its dialer, TLS settings and protocols.
	Transport *http.Transport
}

// Run sends the load and returns every request, in the order they were due.
// If ctx ends first, Run sends no more, lets those in flight finish, and
// returns them together with the context's error.
func Run(ctx context.Context, config Config) (Results, error) {
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("load: %w", err)
	}
	client := config.client()
	defer client.CloseIdleConnections()

	var (
		sent     []*Request
		inFlight sync.WaitGroup
		err      error
	)
	start := time.Now()
	for offset, target := range config.schedule() {
		request := &Request{Target: target, Due: start.Add(offset)}
		if err = SleepUntil(ctx, request.Due); err != nil {
			break
		}
		sent = append(sent, request)
		inFlight.Go(func() {
			request.Late = time.Since(request.Due)
			request.Status, request.Err = config.Mix[target].send(client)
			request.Duration = time.Since(request.Due)
		})
	}
	inFlight.Wait()

	results := make(Results, len(sent))
	for i, request := range sent {
		results[i] = *request
	}
	return results, err
}

// SleepUntil returns nil at t, or the context's error if that ends first.
func SleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-time.After(time.Until(t)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *Config) validate() error {
	switch {
	case !(c.Rate > 0 && c.Rate <= float64(time.Second)):
		return fmt.Errorf("the rate must be above 0 and at most one a nanosecond, not %v", c.Rate)
	case c.Duration <= 0:
		return fmt.Errorf("the duration must be positive, not %v", c.Duration)
	case len(c.Mix) == 0:
		return errors.New("the mix has no target")
	}
	for _, target := range c.Mix {
		if target.Weight < 0 {
			return fmt.Errorf("%s has a negative weight", target.URL)
		}
		request, err := target.request()
		if err != nil {
			return err
		}
		if request.URL.Host == "" {
			return fmt.Errorf("%q names no host: write http://HOST/PATH", target.URL)
		}
	}
	return nil
}

func (c *Config) client() *http.Client {
	transport := &http.Transport{}
	if c.Transport != nil {
		transport = c.Transport.Clone()
	}
	transport.DisableKeepAlives = c.ConnectionPerRequest
	transport.DisableCompression = true
	transport.MaxIdleConnsPerHost = maxIdleConnections
	return &http.Client{
		Transport: transport,
		Timeout:   cmp.Or(c.Timeout, DefaultTimeout),
		// Following a redirect would send a request that is not in the schedule.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (t *Target) request() (*http.Request, error) {
	return http.NewRequest(t.Method, t.URL, bytes.NewReader(t.Body))
}

// send returns once the last byte of the reply has been read.
func (t *Target) send(client *http.Client) (status int, err error) {
	request, err := t.request()
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
