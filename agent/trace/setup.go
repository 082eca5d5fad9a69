package trace

import (
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// TCP never resends a SYN sooner, so a quicker repeat is the same packet on another device.
	shortestSYNTimeout = 100 * time.Millisecond
	// A client that has not resent its SYN for this long has given up.
	longestSYNTimeout = 35 * time.Second
	// Past this many connection attempts in progress, as in a SYN flood, new ones are not followed.
	mostAttempts = 1 << 16
)

// setup is the making of a connection, which its first request is charged with.
type setup struct {
	id                  uint64
	start, ready        proto.Time
	connecting, greeted bool
	// ackDropped is set if the server had no room when the client thought itself connected.
	ackDropped bool
	resentSYNs uint32
	parent     requestRef
}

// patience is how soon a request must follow for the connection to have been made for it.
func (s *setup) patience() time.Duration {
	if s.ackDropped {
		return 2 * time.Second // the request itself waits for a retransmission
	}
	return 100 * time.Millisecond
}

// attempt is a connection whose SYN has reached a listener.
type attempt struct {
	component   kernel.Component
	first, last proto.Time
	resent      uint32
	dropped     bool
}

// nextTry is about when an unanswered client would send again, and so as long as it is known to have waited.
func (a attempt) nextTry() proto.Time { return a.last.Add(time.Second + time.Millisecond) }

// Backlog describes a component's accept queue as its SYNs found it.
type Backlog struct {
	SYNs, Dropped uint32
	Length, Limit uint32
}

// TakeBacklog returns what a component's SYNs have found since the last call.
func (t *Tracer) TakeBacklog(id kernel.Component) Backlog {
	backlog := t.components[id].backlog
	t.components[id].backlog = Backlog{}
	return backlog
}

func (t *Tracer) attempt(e *kernel.Event, endpoint *kernel.Endpoint, now proto.Time) {
	a, seen := t.attempts[e.In]
	switch {
	case !seen:
		a = attempt{component: e.Component, first: now}
	case now.Sub(a.last) < shortestSYNTimeout:
		return
	default:
		a.resent++
	}
	a.last, a.dropped = now, endpoint.Backlog > endpoint.BacklogLimit
	if seen || len(t.attempts) < mostAttempts {
		t.attempts[e.In] = a
	}

	c := &t.components[e.Component]
	c.backlog.SYNs++
	c.backlog.Length, c.backlog.Limit = max(c.backlog.Length, endpoint.Backlog), endpoint.BacklogLimit
	if a.dropped {
		c.backlog.Dropped++
	}
	if endpoint.Backlog >= endpoint.BacklogLimit {
		c.overflowed = now
	}
}

func (t *Tracer) overflowedSince(a attempt) bool {
	return t.components[a.component].overflowed >= a.last.Add(-shortestSYNTimeout)
}

func (t *Tracer) beginSetup(c *connection, e *kernel.Event, now proto.Time) {
	c.setup = setup{start: now, ready: now}
	if c.client {
		c.setup.connecting = true
		c.setup.parent = t.guessParent(c.component, t.threads[e.Thread])
		return
	}
	if a, seen := t.attempts[e.In]; seen {
		delete(t.attempts, e.In)
		// Otherwise the wait was the client's: a round trip, or idling before a deferred accept.
		c.setup.ackDropped = now.Sub(a.last) >= shortestSYNTimeout && t.overflowedSince(a)
		if a.resent > 0 || c.setup.ackDropped {
			c.setup.start, c.setup.resentSYNs = a.first, max(1, a.resent)
		}
	}
	c.setup.id = c.position()
}

func (t *Tracer) connected(c *connection, e *kernel.Event, now proto.Time) {
	t.reach(c.callee)
	c.in, c.out = e.In, e.Out
	c.setup.connecting, c.setup.ready, c.setup.resentSYNs = false, now, e.Size
	c.setup.id = c.position()
}

// refused reports a call whose connection was never made.
func (t *Tracer) refused(c *connection, now proto.Time) {
	span := t.blankSpan(c, proto.Request, proto.Call)
	span.ID, span.Parent, span.Outcome = t.freshID(c, now), c.setup.parent.id, proto.Failed
	span.Start, span.Duration, span.Connecting = c.setup.start, now.Sub(c.setup.start), now.Sub(c.setup.start)
	t.emit(c, span)
	if parent := c.setup.parent.turn(); parent != nil {
		parent.work.calls--
		parent.work.waited(c.setup.start, now)
	}
	t.forget(c, now)
}

// greeted notes that the server spoke first. The client has been waiting for that.
func (t *Tracer) greeted(c *connection, now proto.Time) {
	if c.setup.start == 0 || c.setup.connecting {
		return
	}
	if !c.client && !c.setup.greeted {
		t.components[c.component].greets = true
		wait := now.Sub(c.setup.ready)
		span := t.blankSpan(c, proto.Handshake, proto.Handshake)
		span.ID, span.Start, span.Duration, span.Unread = c.setup.id, c.setup.ready, wait, wait
		t.emit(c, span)
	}
	c.setup.ready, c.setup.greeted = now, true
}

// endHandshake ends an exchange that holds only the client's last handshake message.
func (t *Tracer) endHandshake(c *connection, now proto.Time) {
	if c.active && c.sniffer.SetupDone() {
		c.turn.answered, c.turn.answerEnd = now, now
		t.endTurn(c, now)
	}
}

// reportHandshake adds an exchange to the making of the connection. If the
// client waited for it in vain, it stands for the request that was never sent.
func (t *Tracer) reportHandshake(c *connection, span proto.Span) {
	if span.Outcome != proto.Answered {
		if span.Duration >= proto.NoticeableWait {
			t.emit(c, span)
		}
		return
	}
	c.setup.id, c.setup.start, c.setup.resentSYNs = span.ID, span.Start, span.ResentSYNs
	c.setup.ready, c.setup.ackDropped = span.End(), false
	if !c.client {
		span.Kind, span.Like = proto.Handshake, 0
		span.Start, span.Duration = c.turn.asked, span.Duration-span.Connecting
		span.Connecting, span.ResentSYNs = 0, 0
		t.emit(c, span)
	}
}

// chargeSetup starts a new exchange where its connection did, if that was made for it.
func (c *connection) chargeSetup(now proto.Time) {
	if c.setup.start != 0 && now.Sub(c.setup.ready) <= c.setup.patience() {
		c.turn.start, c.turn.resentSYNs = c.setup.start, c.setup.resentSYNs
	}
}

// expireAttempts reports the clients that gave up, and returns when the first of the others began.
func (t *Tracer) expireAttempts(now proto.Time) proto.Time {
	earliest := now
	for key, a := range t.attempts {
		// The wait before a resend at most doubles, from 1 s.
		patience := min(longestSYNTimeout, 3*time.Second+2*a.last.Sub(a.first))
		if !a.dropped && t.overflowedSince(a) {
			patience = longestSYNTimeout // its last ACK may be what found no room
		}
		if now.Sub(a.last) < patience {
			earliest = min(earliest, a.first)
			continue
		}
		delete(t.attempts, key)
		t.reportAttempt(key, a, proto.Failed, a.nextTry())
	}
	return earliest
}

func (t *Tracer) abandonAttempts(now proto.Time) {
	for key, a := range t.attempts {
		t.reportAttempt(key, a, proto.Unfinished, min(now, a.nextTry()))
	}
	clear(t.attempts)
}

func (t *Tracer) reportAttempt(key uint32, a attempt, outcome proto.Outcome, end proto.Time) {
	if !a.dropped && !t.overflowedSince(a) {
		return // a port scan, or a SYN that was not for this listener
	}
	t.spans = append(t.spans, proto.Span{
		Place: t.place(a.component), Kind: proto.Request, Outcome: outcome, ID: uint64(key) << 32, Weight: 1,
		Start: a.first, Duration: end.Sub(a.first), Connecting: end.Sub(a.first), ResentSYNs: a.resent + 1,
	})
}
