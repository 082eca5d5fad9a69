package trace

import (
	"millisight/agent/dialect"
	"millisight/proto"
)

const (
	// With this many messages waiting, the silence is no lone control frame's.
	pileUp = 3
	// Later messages join the last one, whose weight grows.
	mostWaitingMessages = 512
)

// message is a piece of data on a connection whose exchanges cannot be paired.
type message struct {
	arrived, read proto.Time
	size, weight  uint32
}

// leaveTurns stops pairing c's requests and replies, and withdraws those not yet sent on.
func (t *Tracer) leaveTurns(c *connection, now proto.Time) {
	if c.sniffer.Stream() {
		t.endTurn(c, now) // the request that upgraded the connection
		return
	}
	if c.active && !c.turn.reported {
		t.retire(c, now)
		t.emit(c, asMessage(t.span(c, now)))
	}
	c.active, c.held, c.setup = false, nil, setup{}
	if c.sniffer.Mode == dialect.Multiplexed {
		t.noteMultiplexed(c)
	}
}

func (t *Tracer) noteMultiplexed(c *connection) {
	component := &t.components[c.component]
	if c.sniffer.Mode == dialect.Multiplexed && !c.client && !component.noted {
		component.noted = true
		t.config.Note(t.place(c.component).Component + " has multiplexed or pipelined connections: their requests are neither counted nor timed, but their waits still show stalls")
	}
}

func asMessage(span proto.Span) proto.Span {
	if span.Kind == proto.Request {
		span.Kind = proto.Message
	} else {
		span.Kind = proto.MessageSent
	}
	span.Outcome = proto.Answered
	return span
}

func (t *Tracer) queueMessage(c *connection, size int, now proto.Time) {
	switch {
	case c.client && c.sniffer.Mode == dialect.Duplex:
	case len(c.messages) == mostWaitingMessages:
		c.messages[len(c.messages)-1].weight++
	default:
		m := message{arrived: now, size: uint32(size), weight: 1}
		if c.client {
			m.read = now
		}
		c.messages = append(c.messages, m)
	}
}

func (t *Tracer) readMessages(c *connection, now proto.Time) {
	for i := len(c.messages) - 1; i >= 0 && c.messages[i].read == 0; i-- {
		c.messages[i].read = now
	}
	if c.sniffer.Mode == dialect.Duplex {
		t.reportMessages(c, len(c.messages), 0)
	}
}

// answerMessages ends the wait of the messages that the server has read.
func (t *Tracer) answerMessages(c *connection, now proto.Time) {
	read := 0
	for read < len(c.messages) && c.messages[read].read != 0 {
		read++
	}
	if read < pileUp {
		now = 0
	}
	t.reportMessages(c, read, now)
}

func (t *Tracer) endMessages(c *connection, now proto.Time) {
	t.readMessages(c, now)
	t.reportMessages(c, len(c.messages), 0)
}

// reportMessages sends on the first count messages, which waited until answered or, if that is 0, until read.
func (t *Tracer) reportMessages(c *connection, count int, answered proto.Time) {
	for _, m := range c.messages[:count] {
		span := t.blankSpan(c, proto.Message, proto.MessageSent)
		span.ID, span.Weight, span.RequestBytes = t.freshID(c, m.arrived), m.weight, uint64(m.size)
		span.Start, span.Unread, span.Duration = m.arrived, m.read.Sub(m.arrived), max(answered, m.read).Sub(m.arrived)
		t.emit(c, span)
	}
	c.messages = append(c.messages[:0], c.messages[count:]...)
}
