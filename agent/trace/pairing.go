package trace

import (
	"fmt"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// A server stops looking for its client among the components after this many exchanges.
	pairingTurns = 4
	// Calls to servers past this many share one name.
	mostCallees = 4096
)

// callee is a server that some component calls.
type callee struct {
	server Server
	// component is 0 while the server is not known to be one.
	component kernel.Component
	address   string
	// discovered is set if the server became a component because it was called.
	discovered         bool
	reached, resolving bool
	held               []heldCall
}

type heldCall struct {
	span   proto.Span
	caller kernel.Component
	paired bool
}

func (t *Tracer) calleeAt(server Server) *callee {
	known := t.callees[server]
	if known == nil && len(t.callees) < mostCallees {
		known = &callee{server: server, address: server.Address.String()}
		if !server.Address.IsValid() {
			known.address = fmt.Sprintf("unix socket of pid %d", server.PID)
		}
		t.callees[server] = known
	}
	return known
}

// reach asks about a server when it first accepts a connection. One that refuses may only be starting.
func (t *Tracer) reach(known *callee) {
	if known != nil && !known.reached && t.config.Reached != nil {
		known.reached, known.resolving = true, true
		t.config.Reached(known.server)
	}
}

// Resolve answers [Config.Reached]: the server is now this component, or none.
func (t *Tracer) Resolve(server Server, component kernel.Component) {
	known := t.callees[server]
	if known == nil || !known.resolving {
		return
	}
	known.resolving = false
	if component != 0 {
		known.component, known.discovered = component, true
	}
	for _, call := range known.held {
		t.emitResolved(known, call)
	}
	known.held = nil
}

func (t *Tracer) earliestHeldCall(earliest proto.Time) proto.Time {
	for _, known := range t.callees {
		for i := range known.held {
			earliest = min(earliest, known.held[i].span.Start)
		}
	}
	return earliest
}

func (t *Tracer) emitCall(c *connection, span proto.Span) {
	call := heldCall{span, c.component, c.turn.paired || c.peerComponent != 0 && span.ID != c.turn.id}
	switch known := c.callee; {
	case known == nil:
		call.span.Peer = "another server"
		if c.peerComponent != 0 {
			call.span.Peer = t.place(c.peerComponent).Component
		}
		t.spans = t.budget.keep(t.spans, &call.span, c.component)
	case known.resolving:
		known.held = append(known.held, call)
	default:
		t.emitResolved(known, call)
	}
}

func (t *Tracer) emitResolved(known *callee, call heldCall) {
	span := &call.span
	span.Peer = known.address
	if known.component != 0 {
		span.Peer = t.place(known.component).Component
	}
	// A load generator with a server on another host is the outermost tier that can be seen.
	if address := known.server.Address; known.reached && known.component == 0 && span.Kind == proto.Call &&
		address.IsValid() && !address.Addr().IsLoopback() && t.config.Alone() {
		request := *span
		request.Kind, request.Peer, request.Unread, request.ResentSYNs = proto.Request, "", 0, 0
		request.Duration, request.Downstream, span.Parent = span.Duration-span.Unread, span.Service(), span.ID
		t.spans = t.budget.keep(t.spans, &request, call.caller)
	}
	t.spans = t.budget.keep(t.spans, span, call.caller)
	// A discovered server was not yet traced when its first requests came, so the caller's view stands in.
	if known.discovered && !call.paired && span.Kind == proto.Call && span.Outcome == proto.Answered {
		span.Kind, span.Peer, span.Place = proto.Request, span.Component, t.place(known.component)
		span.Duration, span.Unread = span.Duration-span.Unread, 0
		t.spans = t.budget.keep(t.spans, span, known.component)
	}
}

// position names the present point in a TCP connection. Both ends work out the
// same number, whatever address translation lies between them.
func (c *connection) position() uint64 {
	if c.client {
		return uint64(c.out)<<32 | uint64(c.in)
	}
	return uint64(c.in)<<32 | uint64(c.out)
}

func (t *Tracer) freshID(c *connection, now proto.Time) uint64 {
	return ((c.socket^t.salt)*0x9e3779b97f4a7c15 + uint64(now)) * 0x9e3779b97f4a7c15
}

// identify gives c's new exchange its id, and joins it to the other end's view.
func (t *Tracer) identify(c *connection, now proto.Time) {
	switch {
	case c.unix:
		t.identifyUnix(c, now)
	case c.setup.id != 0:
		// The ends may divide a handshake differently, but agree on where it began.
		c.turn.id = c.setup.id
	default:
		c.turn.id = c.position()
	}
	if c.peer == nil && !c.unix && (c.client || c.turns <= pairingTurns) {
		if other := t.unpaired[c.turn.id]; other != nil && other.client != c.client {
			delete(t.unpaired, c.turn.id)
			pair(c, other)
		} else {
			t.unpaired[c.turn.id] = c
		}
	}
	c.shareTurn()
}

// identifyUnix takes the id from the end that saw the exchange first.
func (t *Tracer) identifyUnix(c *connection, now proto.Time) {
	if other := t.connections[c.unixPeer]; c.peer == nil && other != nil && other.unixPeer == c.socket {
		pair(c, other)
	}
	if other := c.peer; other != nil && other.active && !other.turn.paired && (other.turn.answered == 0 || c.turns+other.turns == 2) {
		// A connection's first send is reported late, maybe after its answer, so the other end's time is the better.
		c.turn.id = other.turn.id
		if c.client {
			c.turn.start, c.turn.asked = other.turn.asked, other.turn.asked
		}
	} else {
		c.turn.id = t.freshID(c, now)
	}
}

func pair(a, b *connection) {
	a.peer, a.peerComponent, b.peer, b.peerComponent = b, b.component, a, a.component
}

func (t *Tracer) unpair(c *connection, id uint64) {
	if (c.client || c.turns <= pairingTurns) && t.unpaired[id] == c {
		delete(t.unpaired, id)
	}
}

// shareTurn passes what one end knows of an exchange to the other.
func (c *connection) shareTurn() {
	if c.peer == nil || c.peer.turn.id != c.turn.id {
		return
	}
	client, server := c, c.peer
	if !c.client {
		client, server = server, client
	}
	client.turn.paired, server.turn.paired = true, true
	server.turn.parentID = client.turn.parentID
	if client.callee != nil {
		client.callee.component = server.component
	}
}
