//go:build integration && linux

package lab_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"millisight/proto"
	"millisight/runner/fault"
	"millisight/runner/fault/process"
	"millisight/runner/lab"
	"millisight/runner/load"
)

const (
	stallLength = 250 * time.Millisecond
	// settling is the healthy time before the first stall.
	settling = 2 * time.Second
	// recovery is the time after each stall. It lets a request whose SYN was dropped finish.
	recovery = 1500 * time.Millisecond
	// longestLoad bounds the loads that a test ends itself.
	longestLoad = 2 * time.Minute
)

// stall is a fault to inject and the finding that it should cause.
type stall struct {
	name string
	// component is empty for a decoy, which should cause none.
	component string
	cause     proto.Cause
	inject    func(context.Context) (fault.Interval, error)
	// Interval is the truth, once injected.
	fault.Interval
}

// injectAll injects the stalls one after the other and notes when each happened.
func injectAll(t *testing.T, stalls []stall) {
	t.Helper()
	time.Sleep(settling)
	for i := range stalls {
		var err error
		if stalls[i].Interval, err = stalls[i].inject(t.Context()); err != nil {
			t.Fatalf("%s: %v", stalls[i].name, err)
		}
		time.Sleep(recovery)
	}
}

func holding(f fault.Fault, d time.Duration) func(context.Context) (fault.Interval, error) {
	return func(ctx context.Context) (fault.Interval, error) { return lab.Injector.Inject(ctx, f, d) }
}

func stopped(s *lab.Server, d time.Duration) stall {
	return stall{name: "SIGSTOP of " + s.Name, component: s.Name, cause: proto.Frozen, inject: holding(fault.Stop{PID: s.PID()}, d)}
}

func frozen(s *lab.Server) stall {
	return stall{name: "freeze of " + s.Name, component: s.Name, cause: proto.Frozen, inject: holding(fault.Freeze{Cgroup: s.Cgroup}, stallLength)}
}

func throttled(s *lab.Server) stall {
	quota := fault.Quota{Cgroup: s.Cgroup, Runtime: time.Millisecond, Period: time.Second}
	return stall{name: "quota on " + s.Name, component: s.Name, cause: proto.CPUThrottle, inject: holding(quota, stallLength)}
}

// hogged moves s to the spare core for as long as a hog holds that.
func hogged(s *lab.Server, cores coreLayout) stall {
	hog := holding(fault.Hog{Core: cores.spare, RealTime: true}, stallLength)
	return stall{name: "hog beside " + s.Name, component: s.Name, cause: proto.CPUContention, inject: func(ctx context.Context) (fault.Interval, error) {
		if err := process.Pin(s.PID(), cores.spare); err != nil {
			return fault.Interval{}, err
		}
		held, err := hog(ctx)
		return held, errors.Join(err, process.Pin(s.PID(), cores.used...))
	}}
}

// locked runs the lock statement, and the unlock statement a stall later, on one connection.
func locked(db lab.Database, lock, unlock string) stall {
	return stall{name: "table lock in " + db.Name, component: db.Name, cause: proto.Blocked, inject: func(ctx context.Context) (held fault.Interval, err error) {
		conn, err := db.DB.Conn(ctx)
		if err != nil {
			return held, err
		}
		defer conn.Close()
		if _, err := conn.ExecContext(ctx, lock); err != nil {
			return held, err
		}
		held.Start = time.Now()
		time.Sleep(stallLength)
		held.End = time.Now()
		_, err = conn.ExecContext(ctx, unlock)
		return held, err
	}}
}

func asleep(s *lab.Server) stall {
	return stall{name: "DEBUG SLEEP in " + s.Name, component: s.Name, cause: proto.Blocked, inject: func(ctx context.Context) (held fault.Interval, err error) {
		client := redis.NewClient(&redis.Options{Addr: s.Address()})
		defer client.Close()
		if err := client.Ping(ctx).Err(); err != nil {
			return held, err
		}
		held.Start = time.Now()
		err = client.Do(ctx, "debug", "sleep", seconds(stallLength)).Err()
		held.End = time.Now()
		return held, err
	}}
}

func seconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// decoy is a fault that hurts no request. It lasts long enough to surround a stall.
func decoy(name string, f fault.Fault) stall {
	return stall{name: name, inject: holding(f, 3*stallLength)}
}

// amid returns s with the decoy running around it.
func (s stall) amid(decoy stall) stall {
	inject := s.inject
	s.name += " amid " + decoy.name
	s.inject = func(ctx context.Context) (fault.Interval, error) {
		var background errgroup.Group
		background.Go(func() error {
			_, err := decoy.inject(ctx)
			return err
		})
		time.Sleep(stallLength)
		held, err := inject(ctx)
		return held, errors.Join(err, background.Wait())
	}
	return s
}

// startLoad sends 200 requests a second, evenly, until finish returns what the client saw.
func startLoad(t *testing.T, config load.Config) (finish func() load.Results) {
	t.Helper()
	config.Rate, config.Arrivals, config.Duration = 200, load.Even, longestLoad
	ctx, cancel := context.WithCancel(t.Context())
	var results load.Results
	var running errgroup.Group
	running.Go(func() (err error) {
		results, err = load.Run(ctx, config)
		return err
	})
	return func() load.Results {
		t.Helper()
		cancel()
		if err := running.Wait(); !errors.Is(err, context.Canceled) {
			t.Fatalf("the load ended early: %v", err)
		}
		if failed := results.Where(load.Request.Failed); len(failed) > 0 {
			t.Fatalf("%d of %d requests failed, the first: %+v", len(failed), len(results), failed[0])
		}
		return results
	}
}

func getting(url string) load.Config { return load.Config{Mix: []load.Target{{URL: url}}} }
