//go:build integration && linux

package lab_test

import (
	"context"
	"crypto/tls"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"millisight/proto"
	"millisight/runner/lab"
	"millisight/runner/load"
)

const (
	// timingSlack allows for a server that is preempted between sending a reply and being seen to.
	timingSlack = 10 * time.Millisecond
	// loginExchanges bounds what a database's client asks before its first query.
	loginExchanges = 4
)

// delays are asked of the server in turn, so that each request has a least duration of its own.
var delays = slices.Repeat([]time.Duration{0, 5 * time.Millisecond, 30 * time.Millisecond, 120 * time.Millisecond}, 2)

// exchange makes one request that cannot be over before delay.
type exchange func(delay time.Duration) error

// protocol connects a client, which stays connected until the test ends.
type protocol func(*testing.T, dialer) exchange

// conversation is one client's requests to one server.
type conversation struct {
	name     string
	server   *lab.Server
	protocol protocol
	dial     dialer
	// logsIn is set if the client makes requests of its own on a new connection.
	logsIn bool
	// early is set if the connection is opened, and used, before recording begins.
	early bool

	exchange   exchange
	start, end time.Time
	client     load.Results
}

func httpGet(path string) protocol {
	return func(t *testing.T, dial dialer) exchange {
		c := newHTTPClient(dial)
		t.Cleanup(c.CloseIdleConnections)
		return func(delay time.Duration) error { return c.get(t.Context(), path+"?for="+delay.String()) }
	}
}

// httpLarge delays the last byte of a reply by not reading the first.
func httpLarge(t *testing.T, dial dialer) exchange {
	c := newHTTPClient(dial)
	t.Cleanup(c.CloseIdleConnections)
	return func(delay time.Duration) error { return c.send(t.Context(), http.MethodGet, "/large", nil, delay) }
}

func mySQL(t *testing.T, dial dialer) exchange {
	config := mysql.NewConfig()
	config.User, config.DialFunc = "root", dial.ignoringAddress
	connector, err := mysql.NewConnector(config)
	lab.Check(t, err)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { lab.Check(t, db.Close()) })
	return func(delay time.Duration) error {
		_, err := db.ExecContext(t.Context(), "select sleep("+seconds(delay)+")")
		return err
	}
}

func postgreSQL(t *testing.T, dial dialer) exchange {
	config, err := pgx.ParseConfig("postgres://postgres@127.0.0.1/postgres?sslmode=disable")
	lab.Check(t, err)
	// This is the extended protocol, with five messages to a request.
	config.DialFunc, config.DefaultQueryExecMode = dial.ignoringAddress, pgx.QueryExecModeExec
	conn, err := pgx.ConnectConfig(t.Context(), config)
	lab.Check(t, err)
	t.Cleanup(func() { lab.Check(t, conn.PgConn().Conn().Close()) })
	return func(delay time.Duration) error {
		_, err := conn.Exec(t.Context(), "select pg_sleep($1)", delay.Seconds())
		return err
	}
}

func redisCommands(t *testing.T, dial dialer) exchange {
	// With its identity, the client would pipeline two commands as it connects.
	client := redis.NewClient(&redis.Options{Dialer: dial.ignoringAddress, Protocol: 2, DisableIdentity: true})
	t.Cleanup(func() { lab.Check(t, client.Close()) })
	return func(delay time.Duration) error { return client.Do(t.Context(), "debug", "sleep", seconds(delay)).Err() }
}

// overEachTransport returns c over IPv4, IPv6 and a Unix socket, new and opened early.
func overEachTransport(c conversation) (all []*conversation) {
	for _, transport := range []struct {
		name  string
		dial  dialer
		early bool
	}{
		{"ipv4", dialing("tcp4", c.server.Address()), false},
		{"ipv6", dialing("tcp6", fmt.Sprintf("[::1]:%d", c.server.Port)), false},
		{"unix", dialing("unix", c.server.Socket), false},
		{"ipv4-opened-before", dialing("tcp4", c.server.Address()), true},
		{"unix-opened-before", dialing("unix", c.server.Socket), true},
	} {
		variant := c
		variant.name, variant.dial, variant.early = c.name+"-"+transport.name, transport.dial, transport.early
		all = append(all, &variant)
	}
	return all
}

func TestProtocolsAndTransports(t *testing.T) {
	web := lab.StartService(t, lab.ServiceConfig{Name: "web"})
	mariadb, postgres, cache := lab.StartMariaDB(t).Server, lab.StartPostgreSQL(t).Server, lab.StartRedis(t)
	remote := lab.NewRemote(t)
	plain, secure := dialing("tcp", web.Address()), dialing("tcp", lab.Loopback(web.TLSPort))
	overVeth := func(ctx context.Context) (net.Conn, error) { return remote.Dial(ctx, web.Port) }
	sleeping := httpGet("/sleep")
	conversations := slices.Concat(
		overEachTransport(conversation{name: "http", server: web.Server, protocol: sleeping}),
		overEachTransport(conversation{name: "mysql", server: mariadb, protocol: mySQL, logsIn: true}),
		overEachTransport(conversation{name: "postgresql", server: postgres, protocol: postgreSQL, logsIn: true}),
		overEachTransport(conversation{name: "redis", server: cache, protocol: redisCommands, logsIn: true}),
		[]*conversation{
			{name: "http-over-veth", server: web.Server, protocol: sleeping, dial: overVeth},
			{name: "http-streamed", server: web.Server, protocol: httpGet("/stream"), dial: plain},
			{name: "http-large", server: web.Server, protocol: httpLarge, dial: plain},
			{name: "tls12", server: web.Server, protocol: sleeping, dial: secure.overTLS(tls.VersionTLS12)},
			{name: "tls13", server: web.Server, protocol: sleeping, dial: secure.overTLS(tls.VersionTLS13)},
			{name: "tls13-streamed", server: web.Server, protocol: httpGet("/stream"), dial: secure.overTLS(tls.VersionTLS13)},
			{name: "tls13-opened-before", server: web.Server, protocol: sleeping, dial: secure.overTLS(tls.VersionTLS13), early: true},
		})
	for _, c := range conversations {
		if c.early {
			c.exchange = c.protocol(t, c.dial)
			lab.Check(t, c.exchange(0))
		}
	}

	m := newMillisight(t)
	recording := m.record(web.Server, mariadb, postgres, cache)
	for _, c := range conversations {
		c.hold(t)
	}
	recording.stop()

	var rows []requestRow
	m.decode(&rows, "query", "select component, time, duration_ms, weight from requests order by time")
	for _, c := range conversations {
		t.Run(c.name, func(t *testing.T) { c.check(t, rows) })
	}
}

// hold makes the conversation's requests, one at a time, with quiet around them.
func (c *conversation) hold(t *testing.T) {
	t.Helper()
	c.start = time.Now()
	time.Sleep(timingSlack)
	start := time.Now() // A connection's set-up is part of its first request.
	if !c.early {
		c.exchange = c.protocol(t, c.dial)
	}
	for _, delay := range delays {
		if err := c.exchange(delay); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		c.client = append(c.client, load.Request{Due: start, Duration: time.Since(start)})
		start = time.Now()
	}
	c.end = time.Now()
}

type requestRow struct {
	Component  string    `json:"component"`
	Time       time.Time `json:"time"`
	DurationMS float64   `json:"duration_ms"`
	Weight     int       `json:"weight"`
}

func (r requestRow) String() string {
	return fmt.Sprintf("\n%s %.3f ms, weight %d", clock(r.Time), r.DurationMS, r.Weight)
}

// check wants a row for each request, no shorter than its delay and within what the client saw.
func (c *conversation) check(t *testing.T, rows []requestRow) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r requestRow) bool {
		return r.Component != c.server.Name || r.Time.Before(c.start) || r.Time.After(c.end)
	})
	extra := len(rows) - len(c.client)
	if mayLogIn := c.logsIn && !c.early; extra < 0 || extra > loginExchanges || extra > 0 && !mayLogIn {
		t.Fatalf("%d requests from %s on gave %d rows: %v", len(c.client), clock(c.client[0].Due), len(rows), rows)
	}
	for i, row := range rows[extra:] {
		seen := c.client[i]
		end := row.Time.Add(time.Duration(row.DurationMS * float64(time.Millisecond)))
		if row.Weight != 1 || row.DurationMS < proto.Milliseconds(delays[i]) ||
			row.Time.Before(seen.Due.Add(-time.Millisecond)) || end.After(seen.End().Add(timingSlack)) {
			t.Errorf("a request of at least %v, which the client sent at %s and saw take %v, became:%v", delays[i], clock(seen.Due), seen.Duration, row)
		}
	}
}
