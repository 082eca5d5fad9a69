//go:build integration && linux

package lab_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"millisight/runner/lab"
	"millisight/runner/load"
)

// awkwardLength is about how long each kind of traffic goes on.
const awkwardLength = 6 * time.Second

// visitor sends one kind of traffic to one server, and keeps count.
type visitor struct {
	ctx  context.Context
	dial dialer

	lock     sync.Mutex
	requests int64
	// overruns are the stretches by which requests outlasted their expected time.
	overruns load.Results
}

// request counts do as one request that is expected to take no longer than expected.
func (v *visitor) request(expected time.Duration, do func() error) error {
	due := time.Now().Add(expected)
	err := do()
	v.lock.Lock()
	defer v.lock.Unlock()
	v.requests++
	v.overruns = append(v.overruns, load.Request{Due: due, Duration: time.Since(due)})
	return err
}

// clients runs n clients, started 70 ms apart, each with a connection pool of its own.
func (v *visitor) clients(n int, client func(httpClient) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error {
			time.Sleep(time.Duration(i) * 70 * time.Millisecond)
			c := newHTTPClient(v.dial)
			defer c.CloseIdleConnections()
			return client(c)
		})
	}
	return group.Wait()
}

// repeat calls do, with a pause after each call, for the length of the test.
func repeat(pause time.Duration, do func() error) error {
	for start := time.Now(); time.Since(start) < awkwardLength; time.Sleep(pause) {
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}

func (v *visitor) repeatGet(clients int, path string, expected, pause time.Duration) error {
	return v.clients(clients, func(c httpClient) error {
		return repeat(pause, func() error { return v.request(expected, func() error { return c.get(v.ctx, path) }) })
	})
}

func (v *visitor) quickRequests() error { return v.repeatGet(4, "/", 0, 10*time.Millisecond) }

func (v *visitor) slowEndpoint() error { return v.repeatGet(10, "/sleep?for=2s", 2*time.Second, 0) }

func (v *visitor) idleConnections() error { return v.repeatGet(10, "/", 0, 2*time.Second) }

func (v *visitor) pollsTimingOut() error { return v.repeatGet(10, "/poll?for=1s", time.Second, 0) }

// pollsReleasedTogether look most like a stall: nothing completes, and then everything does.
func (v *visitor) pollsReleasedTogether() error {
	const timeout = 1500 * time.Millisecond
	var group errgroup.Group
	group.Go(func() error { return v.repeatGet(20, "/poll?for="+timeout.String(), timeout, 0) })
	group.Go(func() error {
		return v.clients(1, func(c httpClient) error {
			gaps := []time.Duration{300, 40, 1200, 150, 450, 20, 800}
			return repeat(0, func() error {
				gaps = append(gaps[1:], gaps[0])
				time.Sleep(gaps[0] * time.Millisecond)
				return v.request(0, func() error { return c.get(v.ctx, "/publish") })
			})
		})
	})
	return group.Wait()
}

func (v *visitor) slowUploads() error {
	const pieces, gap = 5, 150 * time.Millisecond
	return v.clients(5, func(c httpClient) error {
		return repeat(0, func() error {
			body, upload := io.Pipe()
			go func() {
				defer upload.Close()
				for range pieces {
					time.Sleep(gap)
					_, _ = upload.Write(make([]byte, 1000)) // The request reports any failure.
				}
			}()
			return v.request(pieces*gap, func() error { return c.send(v.ctx, http.MethodPost, "/upload", body, 0) })
		})
	})
}

func (v *visitor) webSockets() error {
	return v.clients(5, func(c httpClient) error {
		var conn *websocket.Conn
		err := v.request(0, func() (err error) {
			conn, _, err = websocket.Dial(v.ctx, anyHost+"/echo?for=200ms", &websocket.DialOptions{HTTPClient: c.Client}) //nolint:bodyclose // The connection owns the body.
			return err
		})
		if err != nil {
			return err
		}
		err = repeat(300*time.Millisecond, func() error {
			if err := conn.Write(v.ctx, websocket.MessageText, []byte("hello")); err != nil {
				return err
			}
			_, _, err := conn.Read(v.ctx)
			return err
		})
		return errors.Join(err, conn.Close(websocket.StatusNormalClosure, ""))
	})
}

func (v *visitor) eventStreams() error {
	return v.clients(5, func(c httpClient) error {
		ctx, cancel := context.WithTimeout(v.ctx, awkwardLength)
		defer cancel()
		err := v.request(awkwardLength, func() error { return c.get(ctx, "/events?for=400ms") })
		if errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		return errors.Join(errors.New("an event stream ended"), err)
	})
}

func (v *visitor) connectOnly() error {
	return repeat(100*time.Millisecond, func() error {
		conn, err := v.dial(v.ctx)
		if err != nil {
			return err
		}
		time.Sleep(150 * time.Millisecond)
		return conn.Close()
	})
}

// handshakes opens a connection for each request, and as many that carry none.
func (v *visitor) handshakes() error {
	c := newHTTPClient(v.dial)
	var group errgroup.Group
	group.Go(v.connectOnly)
	group.Go(func() error {
		return repeat(50*time.Millisecond, func() error {
			defer c.CloseIdleConnections()
			return v.request(0, func() error { return c.get(v.ctx, "/") })
		})
	})
	return group.Wait()
}

// greetings waits for the server to speak, thinks, and then asks three things.
func (v *visitor) greetings() error {
	return repeat(0, func() error {
		conn, err := v.dial(v.ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		lines := bufio.NewReader(conn)
		_, err = lines.ReadString('\n')
		for i := 0; i < 3 && err == nil; i++ {
			time.Sleep(150 * time.Millisecond)
			err = v.request(0, func() error {
				fmt.Fprint(conn, "NOOP\r\n")
				_, err := lines.ReadString('\n')
				return err
			})
		}
		return err
	})
}

// blockingReads has consumers wait on a queue that is fed less often than they time out.
func (v *visitor) blockingReads(client *redis.Client) error {
	var group errgroup.Group
	for range queueConsumers {
		group.Go(func() error {
			return repeat(0, func() error {
				// Redis looks at timeouts ten times a second.
				err := v.request(1100*time.Millisecond, func() error { return client.BLPop(v.ctx, time.Second, "jobs").Err() })
				if errors.Is(err, redis.Nil) {
					return nil
				}
				return err
			})
		})
	}
	group.Go(func() error {
		return repeat(350*time.Millisecond, func() error {
			return v.request(0, func() error { return client.RPush(v.ctx, "jobs", "job").Err() })
		})
	})
	return group.Wait()
}

const queueConsumers = 4

// connectedRedis returns a client whose connections are open, so that their set-up need not be counted.
func connectedRedis(t *testing.T, s *lab.Server, connections int) *redis.Client {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Address(), PoolSize: connections})
	t.Cleanup(func() { lab.Check(t, client.Close()) })
	for range connections {
		conn := client.Conn()
		defer conn.Close() // Only once all are open, or the next would reuse it.
		lab.Check(t, conn.Ping(t.Context()).Err())
	}
	return client
}

// visit is traffic for some servers, each of which should count all its requests.
type visit struct {
	servers []*lab.Server
	*visitor
	traffic []func(*visitor) error
}

func newVisit(t *testing.T, dial dialer, servers []*lab.Server, traffic ...func(*visitor) error) visit {
	return visit{servers, &visitor{ctx: t.Context(), dial: dial}, traffic}
}

var awkwardHTTP = map[string]func(*visitor) error{
	"slow-endpoint":   (*visitor).slowEndpoint,
	"idle-pool":       (*visitor).idleConnections,
	"poll-timeouts":   (*visitor).pollsTimingOut,
	"poll-broadcasts": (*visitor).pollsReleasedTogether,
	"slow-uploads":    (*visitor).slowUploads,
	"websockets":      (*visitor).webSockets,
	"event-streams":   (*visitor).eventStreams,
	"health-checks":   (*visitor).connectOnly,
}

// TestAwkwardTrafficAlone gives each kind a component to itself, with nothing ordinary to compare it to.
func TestAwkwardTrafficAlone(t *testing.T) {
	var visits []visit
	start := func(name string) lab.Service { return lab.StartService(t, lab.ServiceConfig{Name: name}) }
	add := func(s *lab.Server, dial dialer, traffic func(*visitor) error) {
		visits = append(visits, newVisit(t, dial, []*lab.Server{s}, traffic))
	}
	for name, traffic := range awkwardHTTP {
		s := start(name)
		add(s.Server, dialing("tcp", s.Address()), traffic)
	}
	for name, version := range map[string]uint16{"tls12": tls.VersionTLS12, "tls13": tls.VersionTLS13} {
		s := start(name)
		add(s.Server, dialing("tcp", lab.Loopback(s.TLSPort)).overTLS(version), (*visitor).handshakes)
	}
	greeter := start("speaks-first")
	add(greeter.Server, dialing("tcp", lab.Loopback(greeter.GreetingPort)), (*visitor).greetings)
	queue := lab.StartRedis(t)
	client := connectedRedis(t, queue, queueConsumers+1)
	add(queue, nil, func(v *visitor) error { return v.blockingReads(client) })
	judgeHealthy(t, visits...)
}

// TestAwkwardTrafficMixed sends every kind through one proxy, among quick requests.
func TestAwkwardTrafficMixed(t *testing.T) {
	nginx, app := startFront(t, lab.ServiceConfig{})
	traffic := []func(*visitor) error{(*visitor).quickRequests}
	for _, kind := range awkwardHTTP {
		traffic = append(traffic, kind)
	}
	judgeHealthy(t, newVisit(t, dialing("tcp", nginx.Address()), []*lab.Server{nginx, app}, traffic...))
}

// judgeHealthy records the visits, all at once, and wants exact counts and no harmful finding.
func judgeHealthy(t *testing.T, visits ...visit) {
	t.Helper()
	var servers []*lab.Server
	for _, v := range visits {
		servers = append(servers, v.servers...)
	}
	m := newMillisight(t)
	recording := m.record(servers...)
	var group errgroup.Group
	for _, v := range visits {
		for _, traffic := range v.traffic {
			group.Go(func() error { return traffic(v.visitor) })
		}
	}
	lab.Check(t, group.Wait())
	recording.stop()

	counts := m.requestCounts()
	var overruns load.Results
	for _, v := range visits {
		overruns = append(overruns, v.overruns...)
		for _, s := range v.servers {
			if counts[s.Name] != v.requests {
				t.Errorf("%s has %d requests, but its clients made %d", s.Name, counts[s.Name], v.requests)
			}
		}
	}
	slices.SortFunc(overruns, func(a, b load.Request) int { return a.Due.Compare(b.Due) })
	evidence{client: overruns, findings: m.diagnose().Findings}.judge(t)
}
