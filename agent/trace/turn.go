package trace

import (
	"time"

	"millisight/agent/dialect"
	"millisight/proto"
)

const (
	// Pieces this far apart were sent separately, not split on their way.
	separatePieces = 2 * time.Millisecond
	// A full-sized segment is part of something larger.
	largestLonePiece = 1200
	// After this many overlapping exchanges a connection counts as multiplexed.
	mostOverlaps = 3
	// A last word before closing is no longer than this.
	longestGoodbye = 32
	// How long a TLS connection's first exchanges wait for a sign of HTTP/2.
	holdFor = time.Second
)

// turn is the exchange in progress on a connection.
type turn struct {
	id, parentID uint64
	// start is before asked if the connection was made for this exchange.
	start               proto.Time
	asked, askedEnd     proto.Time
	answered, answerEnd proto.Time
	// read is when this end first read the other's part.
	read proto.Time
	// hungUp is when the client closed its side.
	hungUp proto.Time

	requestBytes, replyBytes uint64
	resentSYNs               uint32
	// Pieces after the first, counted to tell several exchanges from one.
	laterAsks, laterAnswers, answers int
	lastAskSize, lastAnswerSize      int
	// lastButOne is where the reply ended before its last piece.
	lastButOne proto.Time

	closed, reported bool
	// paired is set if the other end saw this exchange too.
	paired bool
	work   work
	// parent is the request that a call was made for.
	parent requestRef
}

// ask takes size bytes from the client.
func (t *Tracer) ask(c *connection, size int, now proto.Time) {
	if c.sniffer.Mode != dialect.Turns {
		t.queueMessage(c, size, now)
		return
	}
	turn := &c.turn
	switch {
	case c.active && turn.answered == 0 && !turn.reported:
		if now.Sub(turn.askedEnd) >= separatePieces && turn.lastAskSize < largestLonePiece {
			turn.laterAsks++
		}
		if c.sniffer.Aside(size, true) {
			return
		}
	case c.sniffer.Aside(size, true):
		return
	case c.active && c.sniffer.Interim():
		turn.answered, turn.answerEnd, turn.answers = 0, 0, 0
	default:
		t.endTurn(c, now)
		if c.sniffer.Mode != dialect.Turns {
			t.queueMessage(c, size, now)
			return
		}
		t.beginTurn(c, now)
		now = turn.asked
	}
	turn.askedEnd, turn.lastAskSize = now, size
	turn.requestBytes += uint64(size)
}

// answer takes size bytes from the server.
func (t *Tracer) answer(c *connection, size int, now proto.Time) {
	if c.sniffer.Mode != dialect.Turns {
		t.answerMessages(c, now)
		return
	}
	if c.turns == 0 {
		t.greeted(c, now)
	}
	turn := &c.turn
	if !c.active || turn.reported || c.sniffer.Aside(size, false) {
		return
	}
	if turn.answered == 0 {
		turn.answered = now
	} else if now.Sub(turn.answerEnd) >= separatePieces {
		turn.laterAnswers++
	}
	turn.lastButOne, turn.answerEnd, turn.lastAnswerSize = turn.answerEnd, now, size
	turn.answers++
	turn.replyBytes += uint64(size)
	if c.client {
		t.callReturned(c, now)
	} else {
		t.stopServing(c)
	}
}

func (t *Tracer) beginTurn(c *connection, now proto.Time) {
	c.turn = turn{start: now, asked: now}
	c.active = true
	c.turns++
	c.sniffer.BeginTurn()
	t.identify(c, now)
	c.chargeSetup(now)
}

func (t *Tracer) endTurn(c *connection, now proto.Time) {
	if c.active && !c.turn.reported {
		t.report(c, now)
	}
	c.active = false
}

func (c *connection) turnExpired(now proto.Time) bool {
	turn := &c.turn
	if turn.answered == 0 || c.sniffer.Interim() {
		return now.Sub(turn.start) > LongestExchange
	}
	// What looks like the start of a TLS connection's first reply may be its session tickets.
	onlyTickets := c.sniffer.Unsettled() && turn.laterAnswers == 0 && turn.answered.Sub(turn.read) < proto.NoticeableWait
	return c.sniffer.Stream() || now.Sub(turn.answered) > longestReply || !onlyTickets && now.Sub(turn.answerEnd) > replySilence
}

// goodbye reports whether the exchange is a short last word, such as a database client's quit command.
func (c *connection) goodbye() bool {
	turn := &c.turn
	return turn.answered == 0 && turn.requestBytes <= longestGoodbye && c.turns > 1 &&
		(turn.hungUp != 0 && turn.hungUp.Sub(turn.askedEnd) < proto.NoticeableWait ||
			turn.closed && c.lastActive.Sub(max(turn.read, turn.askedEnd)) < proto.NoticeableWait)
}

// overlapped reports whether the exchange looks like several that ran at once.
func (c *connection) overlapped() bool {
	turn := &c.turn
	return c.sniffer.Opaque() && (turn.laterAsks >= 1 && turn.laterAnswers >= 1 || turn.laterAsks >= 2 && turn.answers >= 3)
}

// oneWay reports whether the client has kept sending, with no reply, as a log shipper does.
func (c *connection) oneWay() bool {
	const manyPieces = 8
	return c.sniffer.Opaque() && c.turn.answered == 0 && c.turn.laterAsks >= manyPieces
}

func (c *connection) pairable() bool {
	return !c.sniffer.Batch() && !c.overlapped() && !c.oneWay()
}

// report sends the exchange on as what it turned out to be.
func (t *Tracer) report(c *connection, now proto.Time) {
	t.retire(c, now)
	switch {
	case c.goodbye() || c.oneWay():
	case c.sniffer.Setup():
		t.reportHandshake(c, t.span(c, now))
	case !c.pairable():
		t.emit(c, asMessage(t.span(c, now)))
		if c.overlapped() {
			if c.overlaps++; c.overlaps == mostOverlaps {
				c.sniffer.Mode, c.held = dialect.Multiplexed, nil
			}
		}
		t.noteMultiplexed(c)
	case c.sniffer.Unsettled():
		c.setup, c.held = setup{}, append(c.held, t.span(c, now))
	default:
		c.setup = setup{}
		t.release(c)
		// Under heavy load most requests only add to another's weight, and need no span.
		if turn := &c.turn; turn.answered == 0 || !c.thinned.absorb(turn.start, turn.answerEnd) {
			t.emit(c, t.span(c, now))
		}
	}
}

// retire undoes what refers to the exchange.
func (t *Tracer) retire(c *connection, now proto.Time) {
	c.turn.reported = true
	t.stopServing(c)
	if c.peer == nil {
		t.unpair(c, c.turn.id)
	}
	if c.client && c.turn.answered == 0 {
		t.callReturned(c, now)
	}
}

func (t *Tracer) release(c *connection) {
	for _, span := range c.held {
		t.emit(c, span)
	}
	c.held = nil
}

// span describes the exchange as it stands at now.
func (t *Tracer) span(c *connection, now proto.Time) proto.Span {
	turn := &c.turn
	span := t.blankSpan(c, proto.Request, proto.Call)
	span.ID, span.Parent, span.Like = turn.id, turn.parentID, c.sniffer.Like(turn.requestBytes, t.salt)
	span.Start, span.Connecting, span.ResentSYNs = turn.start, turn.asked.Sub(turn.start), turn.resentSYNs
	span.RequestBytes, span.ReplyBytes = turn.requestBytes, turn.replyBytes

	end := turn.answerEnd
	if turn.closed && c.sniffer.Opaque() && turn.lastButOne != 0 && turn.lastAnswerSize <= longestGoodbye && now.Sub(end) < proto.NoticeableWait {
		end = turn.lastButOne // the server's goodbye, as when TLS passes through unseen
	}
	switch {
	// A client that leaves this soon is shutting down, not timing out.
	case turn.answered == 0 && turn.closed && (turn.hungUp == 0 || proto.IsVLRT(turn.hungUp.Sub(turn.start))):
		span.Outcome, end = proto.Failed, now
	case turn.answered == 0:
		span.Outcome, end = proto.Unfinished, now
	case c.sniffer.Stream() || now.Sub(turn.answered) > longestReply && now.Sub(end) <= replySilence:
		span.Outcome, end = proto.Streaming, turn.answered
	}
	if c.client {
		span.Uploading = turn.askedEnd.Sub(turn.asked)
		if turn.read != 0 {
			span.Unread = max(0, turn.read.Sub(turn.answered))
			end = end.Add(max(0, span.Unread-end.Sub(turn.answered)))
		}
	} else {
		read := turn.read
		if read == 0 && turn.answered != 0 {
			read = turn.asked // read by splice, which shows no event
		} else if read == 0 || read > end {
			read = end
		}
		span.Unread, span.Uploading = read.Sub(turn.asked), max(0, turn.askedEnd.Sub(read))
		span.OnCPU, span.Runnable, span.Downstream = turn.work.onCPU, turn.work.runnable, turn.work.downstream
	}
	span.Duration = max(0, end.Sub(turn.start))
	return span
}

// blankSpan returns a span of c's with the kind that suits its side.
func (t *Tracer) blankSpan(c *connection, served, made proto.SpanKind) proto.Span {
	span := proto.Span{Place: t.place(c.component), Kind: served, Weight: 1}
	if c.client {
		span.Kind = made
	} else if c.peerComponent != 0 {
		span.Peer = t.place(c.peerComponent).Component
	}
	return span
}

func (t *Tracer) emit(c *connection, span proto.Span) {
	if c.client {
		t.emitCall(c, span)
	} else {
		stream := t.budget.stream(&span, c.component)
		t.spans = stream.keep(t.spans, &span)
		if span.Kind == proto.Request {
			c.thinned = stream
		}
	}
}
