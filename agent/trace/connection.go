package trace

import (
	"millisight/agent/dialect"
	"millisight/agent/kernel"
	"millisight/proto"
)

// connection is one end of a stream socket.
type connection struct {
	socket       uint64
	component    kernel.Component
	client, unix bool
	// in and out are how far the two directions have been accounted for. A Unix socket's out is its inode.
	in, out             uint32
	inClosed, outClosed bool
	// delivered is set if the send in progress on a Unix socket has been accounted for.
	delivered  bool
	lastActive proto.Time

	sniffer dialect.Sniffer
	setup   setup
	active  bool
	turn    turn
	turns   int
	// overlaps counts the exchanges that looked like several at once.
	overlaps int
	messages []message
	// held has the first exchanges while it is unclear whether they were requests.
	held []proto.Span
	// thinned is where a server's last request went.
	thinned *thinnedStream

	// callee is what a client connected to; peer is the other end, if that is traced.
	callee        *callee
	peer          *connection
	peerComponent kernel.Component
	unixPeer      uint64
	// earlier and later link the requests that a component is serving.
	earlier, later *connection
	serving        bool
	servedBy       kernel.Component
}

func (t *Tracer) open(e *kernel.Event, now proto.Time) *connection {
	if old := t.connections[e.Socket]; old != nil {
		t.forget(old, old.lastActive)
	}
	c := &connection{
		socket: e.Socket, component: e.Component, in: e.In, out: e.Out, lastActive: now,
		client: e.Flags&kernel.FlagClient != 0, unix: e.Flags&kernel.FlagUnix != 0,
	}
	// A Unix connection is seen from its first byte unless it is older than the run.
	c.sniffer.FromStart = e.Flags&kernel.FlagNew != 0 || c.unix
	t.connections[e.Socket], t.recent = c, c
	return c
}

// connection returns the one that e is about. If it has been forgotten, it starts again just before e.
func (t *Tracer) connection(e *kernel.Event, now proto.Time) *connection {
	if t.recent == nil || t.recent.socket != e.Socket {
		t.recent = t.connections[e.Socket]
	}
	// Data on a connection that is still being made means that an event was lost.
	if c := t.recent; c != nil && (!c.setup.connecting || e.Kind != kernel.Send && e.Kind != kernel.Arrive) {
		return c
	}
	before := *e
	before.Flags &^= kernel.FlagNew
	switch e.Kind {
	case kernel.Arrive:
		before.In--
	case kernel.Read:
		before.In -= e.Size
	case kernel.Send:
		before.Out -= e.Size
	default:
		return nil
	}
	return t.open(&before, now)
}

// forget ends whatever c is doing and drops it.
func (t *Tracer) forget(c *connection, now proto.Time) {
	t.endTurn(c, now)
	t.endMessages(c, now)
	t.release(c)
	t.unpair(c, c.setup.id)
	if c.peer != nil {
		c.peer.peer = nil
	}
	delete(t.connections, c.socket)
	t.recent = nil
}

// beyond returns how far position is past from, in a sequence that wraps.
func beyond(position, from uint32) int { return int(int32(position - from)) }

func (t *Tracer) arrivedUpTo(c *connection, position uint32, now proto.Time) {
	if size := beyond(position, c.in); size > 0 && !c.inClosed {
		if c.client {
			t.answer(c, size, now)
		} else {
			t.ask(c, size, now)
		}
		c.in = position
	}
}

func (t *Tracer) sentUpTo(c *connection, position uint32, now proto.Time) {
	if size := beyond(position, c.out); size > 0 && !c.outClosed && !c.unix {
		t.outgoing(c, size, now)
		c.out = position
	}
}

func (t *Tracer) outgoing(c *connection, size int, now proto.Time) {
	if c.client {
		t.ask(c, size, now)
	} else {
		t.answer(c, size, now)
	}
}

func (t *Tracer) read(c *connection, e *kernel.Event, prefix []byte, now proto.Time) {
	t.arrivedUpTo(c, e.In, now) // only if the arrival went unseen
	t.readMessages(c, now)
	turn := &c.turn
	if c.active && turn.read == 0 && (!c.client || turn.answered != 0) {
		turn.read = now
	}
	t.sniff(c, !c.client, prefix, int(e.Size), now)
	t.worked(c, e, now)
	if !c.client && e.In == c.in {
		t.endHandshake(c, now)
	}
}

func (t *Tracer) sent(c *connection, e *kernel.Event, prefix []byte, now proto.Time) {
	if c.unix && !c.delivered {
		t.outgoing(c, int(e.Size), now)
	}
	c.delivered = false
	t.sentUpTo(c, e.Out, now)
	t.sniff(c, c.client, prefix, int(e.Size), now)
	t.worked(c, e, now)
	if c.client {
		t.endHandshake(c, now)
	}
}

func (t *Tracer) sniff(c *connection, asking bool, prefix []byte, size int, now proto.Time) {
	if c.sniffer.Mode != dialect.Turns {
		return
	}
	switch {
	case asking:
		c.sniffer.Ask(prefix, size)
	case c.turns == 0:
		c.sniffer.Greeting(prefix)
	case c.turn.answered != 0:
		c.sniffer.Reply(prefix)
	}
	if c.sniffer.Mode != dialect.Turns {
		t.leaveTurns(c, now)
	}
}

func (t *Tracer) closing(c *connection, e *kernel.Event, now proto.Time) {
	if c.setup.connecting {
		t.refused(c, now)
		return
	}
	t.sentUpTo(c, e.Out, now)
	if !c.unix {
		t.arrivedUpTo(c, e.In-1, now) // the last number may be the FIN's
	}
	if c.active && c.turn.hungUp == 0 && (e.Kind == kernel.PeerShutdown || e.Flags&kernel.FlagReset != 0) != c.client {
		c.turn.hungUp = now
	}
	switch {
	case e.Kind == kernel.Shutdown:
		c.outClosed = true
	case e.Kind == kernel.PeerShutdown && !c.unix:
		c.inClosed = true
	case e.Kind == kernel.Close || c.client || !c.active || c.turn.answered != 0 || c.goodbye():
		c.turn.closed = true
		t.forget(c, now)
	}
}

// expire ends what has gone on, or been silent, for too long.
func (t *Tracer) expire(c *connection, now proto.Time) {
	if c.active && !c.turn.reported && c.turnExpired(now) {
		t.report(c, now)
	}
	if len(c.messages) > 0 && now.Sub(c.messages[0].arrived) > LongestExchange {
		t.endMessages(c, now)
	}
	if len(c.held) > 0 && now.Sub(c.held[0].End()) > holdFor {
		t.release(c)
	}
	if now.Sub(c.lastActive) > forgetAfter {
		t.forget(c, now)
	}
}

// earliest returns the first time at which a span of c's may yet start.
func (t *Tracer) earliest(c *connection, now proto.Time) proto.Time {
	awaitsGreeting := c.turns == 0 && !c.setup.greeted && t.components[c.component].greets
	if c.setup.start != 0 && (c.setup.connecting || awaitsGreeting || now.Sub(c.setup.ready) <= c.setup.patience()) {
		now = min(now, c.setup.start)
	}
	if c.active && !c.turn.reported {
		now = min(now, c.turn.start)
	}
	if len(c.messages) > 0 {
		now = min(now, c.messages[0].arrived)
	}
	if len(c.held) > 0 {
		now = min(now, c.held[0].Start)
	}
	return now
}
