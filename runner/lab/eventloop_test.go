//go:build integration && linux

package lab_test

import (
	"context"
	"testing"

	"millisight/proto"
	"millisight/runner/lab"
	"millisight/runner/load"
)

// startFront starts nginx and a Go service behind it. Both multiplex their
// requests over few threads, so a thread says little about whom a call is for.
func startFront(t *testing.T, config lab.ServiceConfig) (nginx, app *lab.Server) {
	t.Helper()
	config.Name = "app"
	app = lab.StartService(t, config).Server
	return lab.StartNginx(t, lab.NginxConfig{Upstream: app, KeepAlive: true}), app
}

func TestRedisStackStalls(t *testing.T) {
	redis := lab.StartRedis(t)
	nginx, app := startFront(t, lab.ServiceConfig{Redis: redis.Address()})
	judgeUnderBothLoads(t, []*lab.Server{nginx, app, redis},
		asleep(redis), stopped(app, stallLength), stopped(redis, stallLength), stopped(nginx, stallLength))
}

func TestPostgreSQLStackStalls(t *testing.T) {
	db := lab.StartPostgreSQL(t)
	nginx, app := startFront(t, lab.ServiceConfig{PostgreSQL: lab.PostgreSQLURL(db.Server)})
	judgeUnderBothLoads(t, []*lab.Server{nginx, app, db.Server},
		locked(db, "begin; lock table items", "commit"), frozen(app), stopped(db.Server, stallLength))
}

// judgeUnderBothLoads records the tiers, of which the first is the entry, once under each kind of load.
func judgeUnderBothLoads(t *testing.T, tiers []*lab.Server, stalls ...stall) {
	url := tiers[0].URL("/")
	judgeUnder := func(t *testing.T, start func() (finish func() load.Results)) {
		m := newMillisight(t)
		recording := m.record(tiers...)
		finish := start()
		injectAll(t, stalls)
		client := finish()
		recording.stop()
		evidence{stalls: stalls, client: client, findings: m.diagnose().Findings}.judge(t)
	}
	t.Run("open-loop", func(t *testing.T) {
		judgeUnder(t, func() func() load.Results { return startLoad(t, getting(url)) })
	})
	// No queue grows in a closed loop: a stall only holds one request on each connection.
	t.Run("closed-loop", func(t *testing.T) {
		judgeUnder(t, func() func() load.Results {
			ctx, cancel := context.WithCancel(t.Context())
			wait := lab.Wrk{URL: url, Connections: 8, Duration: longestLoad, Slow: proto.NoticeableWait}.Start(ctx, t)
			return func() load.Results {
				cancel()
				return wait().Slow
			}
		})
	})
}
