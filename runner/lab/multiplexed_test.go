//go:build integration && linux

package lab_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"millisight/runner/lab"
	"millisight/runner/load"
)

const (
	pipelineDepth    = 4
	pipelineInterval = 10 * time.Millisecond
)

func TestHTTP2(t *testing.T) {
	s := lab.StartService(t, lab.ServiceConfig{Name: "web"})
	for name, url := range map[string]string{"h2c": s.URL("/"), "tls": "https://" + lab.Loopback(s.TLSPort) + "/"} {
		t.Run(name, func(t *testing.T) {
			config := getting(url)
			config.Transport = &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
			config.Transport.Protocols.SetHTTP2(true)
			config.Transport.Protocols.SetUnencryptedHTTP2(true)
			judgeMultiplexed(t, s.Server, func() func() load.Results { return startLoad(t, config) })
		})
	}
}

func TestPipelinedHTTP(t *testing.T) {
	s := lab.StartNginx(t, lab.NginxConfig{})
	judgeMultiplexed(t, s, func() func() load.Results {
		return startPipeline(t, s, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "ok\n")
	})
}

func TestPipelinedRedis(t *testing.T) {
	s := lab.StartRedis(t)
	judgeMultiplexed(t, s, func() func() load.Results {
		return startPipeline(t, s, "*2\r\n$3\r\nGET\r\n$4\r\nitem\r\n", "first\r\n")
	})
}

// judgeMultiplexed wants no latencies made up for the traffic, a word on why, and a freeze found regardless.
func judgeMultiplexed(t *testing.T, s *lab.Server, start func() (finish func() load.Results)) {
	t.Helper()
	m := newMillisight(t)
	recording := m.record(s)
	stalls := []stall{frozen(s)}
	finish := start()
	injectAll(t, stalls)
	client := finish()

	if !mentions(recording.stop(), "multiplex", "pipelin") {
		t.Error("record did not say that the connection is multiplexed or pipelined")
	}
	if count := m.requestCounts()[s.Name]; count != 0 {
		t.Errorf("%d requests were timed on a connection where replies cannot be paired with them", count)
	}
	evidence{stalls: stalls, client: client, findings: m.diagnose().Findings, uncounted: true}.judge(t)
}

// startPipeline sends batches of a request on one connection without waiting
// for their replies, each of which ends with lastLine. A result is a batch.
func startPipeline(t *testing.T, s *lab.Server, request, lastLine string) (finish func() load.Results) {
	t.Helper()
	conn, err := net.Dial("tcp", s.Address())
	lab.Check(t, err)
	t.Cleanup(func() { lab.Check(t, conn.Close()) })
	lab.Check(t, conn.SetDeadline(time.Now().Add(longestLoad)))
	ctx, cancel := context.WithCancel(t.Context())
	sent := make(chan time.Time, longestLoad/pipelineInterval)

	var group errgroup.Group
	group.Go(func() (err error) {
		defer close(sent)
		for due := time.Now(); err == nil && load.SleepUntil(ctx, due) == nil; due = due.Add(pipelineInterval) {
			_, err = io.WriteString(conn, strings.Repeat(request, pipelineDepth))
			sent <- due
		}
		return err
	})
	var batches load.Results
	group.Go(func() error {
		lines := bufio.NewReader(conn)
		for due := range sent {
			for replies := 0; replies < pipelineDepth; {
				line, err := lines.ReadString('\n')
				if err != nil {
					return errors.Join(errors.New("a pipelined request got no reply"), err)
				}
				if line == lastLine {
					replies++
				}
			}
			batches = append(batches, load.Request{Due: due, Duration: time.Since(due)})
		}
		return nil
	})
	return func() load.Results {
		t.Helper()
		cancel()
		lab.Check(t, group.Wait())
		return batches
	}
}
