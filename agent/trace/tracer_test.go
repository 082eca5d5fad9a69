package trace

import (
	"slices"
	"strings"
	"testing"
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

func durations(spans []proto.Span) (all []time.Duration) {
	for _, span := range spans {
		all = append(all, span.Duration)
	}
	return all
}

func TestWhatCountsAsARequest(t *testing.T) {
	const (
		mysqlGreeting = "\x4a\x00\x00\x00\x0a5.5.5-10.11"
		mysqlQuery    = "\x09\x00\x00\x00\x03SELECT 1"
		ping          = "*1\r\n$4\r\nPING\r\n"
	)
	for name, test := range map[string]struct {
		play func(*socket)
		want []time.Duration
	}{
		"keep-alive, with idling between": {func(k *socket) {
			k.receive(get).wait(3 * ms).send(ok).wait(4 * time.Second).receive(get).wait(5 * ms).send(ok)
		}, []time.Duration{3 * ms, 5 * ms}},
		"a reply in pieces lasts to its last": {func(k *socket) {
			k.receive(get).send(ok).wait(300 * ms).send("more").wait(300 * ms).send("end").wait(time.Second).peerCloses().close()
		}, []time.Duration{600 * ms}},
		"the next request arrives before the send returns": {func(k *socket) {
			k.receive(get).wait(2 * ms)
			k.event.Out += uint32(len(ok))
			k.arrive(get).returnFromSend(ok).read(get).wait(7 * ms).send(ok)
		}, []time.Duration{2 * ms, 7 * ms}},
		"Go reads a request's first byte alone": {func(k *socket) {
			k.receive(get).wait(ms).send(ok).arrive("POST /up HTTP/1.1\r\n\r\n").read("P").read("OST /up HTTP/1.1\r\n\r\n").wait(2 * ms).send(ok)
		}, []time.Duration{ms, 2 * ms}},
		"a TLS 1.3 handshake, idling, a request and an alert": {func(k *socket) {
			record := func(kind byte, size int) string {
				return string([]byte{kind, 3, 3, 0, byte(size)}) + strings.Repeat("x", size)
			}
			k.receive(record(22, 120)).send("server's flight").wait(ms).receive(record(20, 1) + record(23, 53)).wait(time.Second)
			k.receive(record(23, 100)).wait(ms).send(record(23, 100)).wait(time.Second).send(record(23, 19)).close()
		}, []time.Duration{ms}},
		"a health check that only connects": {func(k *socket) { k.wait(ms).peerCloses().close() }, nil},
		"a connection opened ahead of its use": {func(k *socket) {
			k.wait(time.Second).receive(get).wait(ms).send(ok)
		}, []time.Duration{ms}},
		"100 Continue is no reply": {func(k *socket) {
			k.receive("POST /up HTTP/1.1\r\n\r\n").send("HTTP/1.1 100 Continue\r\n\r\n").wait(ms).receive("body").wait(ms).send(ok)
		}, []time.Duration{2 * ms}},
		"a WebSocket is its upgrade": {func(k *socket) {
			k.receive(get).wait(ms).send("HTTP/1.1 101 Switching Protocols\r\n\r\n")
			k.wait(time.Second).send("\x81\x02hi").receive("\x81\x82maskhi").wait(ms).send("\x81\x02hi")
		}, []time.Duration{ms}},
		"an event stream lasts to its first byte": {func(k *socket) {
			k.receive(get).wait(ms).send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").wait(2 * time.Second).send("data: 1\n\n")
		}, []time.Duration{ms}},
		"MySQL's login, statement close and quit": {func(k *socket) {
			k.send(mysqlGreeting).receive("\x20\x00\x00\x01login").send("\x07\x00\x00\x02").wait(time.Second)
			k.receive(mysqlQuery).wait(ms).send("rows").receive("\x05\x00\x00\x00\x19\x01\x00\x00\x00").wait(3 * time.Second)
			k.receive(mysqlQuery).wait(2 * ms).send("rows").receive("\x01\x00\x00\x00\x01").peerCloses().close()
		}, []time.Duration{ms, 2 * ms}},
		"one Redis batch spoils only itself": {func(k *socket) {
			k.receive(ping + ping).send("+PONG\r\n+PONG\r\n").wait(time.Second).receive(ping).wait(ms).send("+PONG\r\n")
		}, []time.Duration{ms}},
		"a log shipper asks nothing": {func(k *socket) {
			for range 20 {
				k.receive("a line of the log\n").wait(100 * ms)
			}
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(false)
			test.play(s.accept(store, 1000))
			if got := durations(s.requests()); !slices.Equal(got, test.want) {
				t.Errorf("requests took %v, want %v", got, test.want)
			}
		})
	}
}

func TestARequestIncludesItsResentSYNs(t *testing.T) {
	s := newScript(false)
	s.syn(1000, 9)
	s.after(time.Microsecond).syn(1000, 9) // the same packet, past a bridge
	s.after(time.Second-time.Microsecond).syn(1000, 0)
	s.accept(store, 1000).arrive(get).wait(30 * ms).read(get).wait(2 * ms).send(ok)

	if got, want := s.TakeBacklog(store), (Backlog{SYNs: 2, Dropped: 1, Length: 9, Limit: 8}); got != want {
		t.Errorf("backlog is %+v, want %+v", got, want)
	}
	got := s.requests()[0]
	if got.Duration != 1032*ms || got.Connecting != time.Second || got.Unread != 30*ms || got.ResentSYNs != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestRequestsWithNoReply(t *testing.T) {
	s := newScript(false)
	s.accept(store, 1000).receive(get).wait(200 * ms).close()
	start := epoch.Add(s.now)
	s.accept(store, 2000).arrive(get)
	s.syn(3000, 9)

	batch := s.after(time.Second).flush()
	if len(batch.Spans) != 1 || batch.Spans[0].Outcome != proto.Failed {
		t.Errorf("finished spans are %+v, want the one that was reset", batch.Spans)
	}
	if len(batch.Open) != 1 || batch.Open[0].Unread != time.Second || batch.Watermark != start {
		t.Errorf("open spans are %+v behind watermark %d, want one unread for 1s since %d", batch.Open, batch.Watermark, start)
	}

	batch = s.after(LongestExchange).flush()
	var outcomes []proto.Outcome
	for _, span := range batch.Spans {
		outcomes = append(outcomes, span.Outcome)
	}
	if !slices.Equal(outcomes, []proto.Outcome{proto.Unfinished, proto.Failed}) || batch.Watermark != epoch.Add(s.now) {
		t.Errorf("past the limit, outcomes are %v and the watermark lags %v", outcomes, epoch.Add(s.now).Sub(batch.Watermark))
	}
}

func TestCallsAreJoinedToTheirRequests(t *testing.T) {
	s := newScript(false)
	front := s.accept(proxy, 1000).receive(get).wait(ms)
	call, back := s.dial(proxy, 5000), s.accept(store, 5000)
	back.arrive(get)
	call.send(get).wait(40 * ms)
	back.read(get).wait(10 * ms)
	call.arrive(ok)
	back.send(ok).wait(5 * ms)
	call.read(ok)
	front.send(ok)

	s.Finish(epoch.Add(s.now))
	byRole := map[string]proto.Span{}
	for _, span := range s.flush().Spans {
		byRole[span.Component+">"+span.Peer] = span
	}
	outer, made, inner := byRole["proxy>"], byRole["proxy>store"], byRole["store>proxy"]
	if outer.ID == 0 || made.Parent != outer.ID || inner.Parent != outer.ID || inner.ID != made.ID {
		t.Errorf("ids do not join: %+v", byRole)
	}
	if outer.Duration != 56*ms || outer.Downstream != 50*ms || made.Duration != 55*ms || made.Unread != 5*ms || inner.Unread != 40*ms {
		t.Errorf("times are wrong: %+v", byRole)
	}
}

func TestADiscoveredServerLosesNoRequest(t *testing.T) {
	s := newScript(true)
	call := s.dial(proxy, 5000)
	call.send(get).wait(3 * ms).receive(ok).send(get).wait(4 * ms).receive(ok).close()
	if early := s.flush(); len(early.Spans) > 0 || len(s.reached) != 1 || s.reached[0].Address.String() != "192.0.2.1:5432" {
		t.Fatalf("before the server is known: spans %+v, reached %v", early.Spans, s.reached)
	}
	s.Resolve(s.reached[0], store)
	got := s.requests()
	if !slices.Equal(durations(got), []time.Duration{3 * ms, 4 * ms}) || got[0].Component != "store" {
		t.Errorf("got %+v", got)
	}
}

func TestALoneClientsCallsAreTheRequests(t *testing.T) {
	s := newScript(true)
	s.alone = true
	s.dial(proxy, 5000).send(get).wait(3 * ms).receive(ok).close()
	if got := s.requests(); len(got) != 1 || got[0].Component != "proxy" || got[0].Duration != 3*ms || got[0].Downstream != 3*ms {
		t.Errorf("got %+v", got)
	}
}

func TestMultiplexedConnectionsGiveWaitsOnly(t *testing.T) {
	for name, opening := range map[string]func(*socket){
		"HTTP/2":          func(k *socket) { k.receive("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").send("settings") },
		"pipelined HTTP":  func(k *socket) { k.receive(get + get).send(ok + ok) },
		"overlapped HTTP": func(k *socket) { k.receive(get).wait(ms).receive(get).send(ok).send(ok) },
		"unknown, by timing": func(k *socket) {
			for range mostOverlaps {
				k.receive("ask").wait(5 * ms).receive("ask").wait(ms).send("reply").wait(5 * ms).send("reply")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(false)
			k := s.accept(store, 1000)
			opening(k)
			k.arrive("frame").wait(100 * ms).arrive("frame").wait(200 * ms).read("frameframe").send("reply")
			s.Finish(epoch.Add(s.now))
			var waits []time.Duration
			for _, span := range s.flush().Spans {
				if span.Kind != proto.Message {
					t.Errorf("reported %+v", span)
				} else if span.Unread > 0 {
					waits = append(waits, span.Unread)
				}
			}
			if !slices.Equal(waits, []time.Duration{300 * ms, 200 * ms}) || len(s.notes) != 1 || !strings.Contains(s.notes[0], "multiplexed") {
				t.Errorf("waits %v, notes %q", waits, s.notes)
			}
		})
	}
}

func TestThinningKeepsCountsAndSlowRequests(t *testing.T) {
	const total, slowEvery = 100_000, 10_000
	s := newScript(false)
	k := s.accept(store, 1000)
	for i := range total {
		k.receive(get).wait(10 * time.Microsecond)
		if i%slowEvery == 0 {
			k.wait(proto.NoticeableWait)
		}
		k.send(ok)
	}
	spans := s.requests()
	weight, slow := 0, 0
	for _, span := range spans {
		if weight += int(span.Weight); span.Duration >= proto.NoticeableWait {
			slow += int(span.Weight)
		}
	}
	if weight != total || slow != total/slowEvery || len(spans) > total/4 {
		t.Errorf("%d spans stand for %d requests, %d of them slow", len(spans), weight, slow)
	}
}

func TestSteadyTrafficAllocatesNothing(t *testing.T) {
	s := newScript(false)
	k := s.accept(store, 1000)
	var batch proto.Batch
	request, reply := []byte(get), []byte(ok)
	e := *k.next(kernel.Arrive)
	step := func(kind uint8, prefix []byte) {
		e.Time, e.Kind, e.Size = e.Time+1000, kind, uint32(len(prefix))
		s.Activity(&e, prefix)
	}
	if allocations := testing.AllocsPerRun(100, func() {
		e.In += uint32(len(request))
		step(kernel.Arrive, nil)
		step(kernel.Read, request)
		e.Out += uint32(len(reply))
		step(kernel.Send, reply)
		batch.Spans = batch.Spans[:0]
		s.Flush(epoch+proto.Time(e.Time), &batch)
	}); allocations > 0 {
		t.Errorf("%v allocations per request", allocations)
	}
}

// FuzzEvents plays events in any order, as lost ones would leave them.
func FuzzEvents(f *testing.F) {
	f.Add([]byte{2, 0, 9, 4, 0, 9, 5, 0, 9, 6, 0, 9, 10, 0, 1}, get)
	f.Add([]byte{2, 1, 9, 3, 1, 9, 6, 1, 200, 2, 2, 0, 4, 2, 9, 7, 3, 9}, "\x16\x03\x01\x00\x02ab")
	f.Fuzz(func(t *testing.T, steps []byte, prefix string) {
		s := newScript(true)
		var in, out [8]uint32
		watermark := proto.Time(0)
		check := func() {
			batch := s.flush()
			for _, span := range batch.Spans {
				if span.Start < watermark || span.Duration < 0 || span.Unread < 0 || span.Connecting < 0 || span.Weight == 0 {
					t.Fatalf("behind watermark %d, or negative: %+v", watermark, span)
				}
			}
			watermark = batch.Watermark
		}
		for ; len(steps) >= 3; steps = steps[3:] {
			kind, id, amount := steps[0]%(kernel.Close+1), steps[1]%8, uint32(steps[2])
			s.after(time.Duration(amount*amount) * time.Microsecond * 50)
			switch kind {
			case kernel.Send:
				out[id] += amount
			case kernel.Arrive:
				in[id] += amount
			}
			e := kernel.Event{Time: uint64(s.now), Kind: kind, Socket: uint64(id + 1), Component: 1 + id%2, Flags: id, In: in[id], Out: out[id], Size: amount}
			if kind <= kernel.Open {
				s.Connection(&e, &endpoint)
			} else {
				s.Activity(&e, []byte(prefix[:min(len(prefix), int(amount))]))
			}
			check()
		}
		s.Finish(epoch.Add(s.now))
		check()
		if len(s.connections)+len(s.attempts)+len(s.unpaired) > 0 {
			t.Fatalf("left %d connections, %d attempts and %d unpaired", len(s.connections), len(s.attempts), len(s.unpaired))
		}
	})
}
