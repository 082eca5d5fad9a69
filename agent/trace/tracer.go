// Package trace turns the kernel's socket events into request events.
//
// It knows no protocol's framing. Client and server take turns: an exchange
// starts when the client speaks after the server has, and lasts until the
// server's last byte before the next one. Package dialect corrects that where
// it would be wrong. Where turns cannot be told apart, only waits are reported.
//
// Feed events to a [Tracer] in order, and call [Tracer.Flush] now and then.
package trace

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	// LongestExchange is when an exchange with no reply is reported as unfinished.
	LongestExchange = 60 * time.Second
	// An exchange ends when its reply has been silent this long.
	replySilence = 5 * time.Second
	// A reply that goes on for longer than this is a stream.
	longestReply = 30 * time.Second
	// Unix sockets close unseen, and a close event can be lost, so idle
	// connections are forgotten. One that speaks again is taken on anew.
	forgetAfter = 2 * time.Minute
)

// Server is something that clients connect to.
type Server struct {
	Netns   uint32
	Address netip.AddrPort
	// PID is the process behind a Unix socket, which has no Address.
	PID int
}

// Config connects a Tracer to its surroundings.
type Config struct {
	Host string
	// Epoch turns the kernel's monotonic times into Unix times.
	Epoch proto.Time
	// Name returns a component's name.
	Name func(kernel.Component) string
	// Listening is told of each TCP port that any process starts to listen on.
	Listening func(Server)
	// Reached, if set, is told once of each server that a component calls.
	// Those calls are held back until [Tracer.Resolve] answers.
	Reached func(Server)
	// Alone reports whether the only component is a client, whose calls then stand for requests.
	Alone func() bool
	// Note is told of things that limit what the run can show.
	Note func(text string)
}

// Tracer holds the connections and exchanges in progress.
type Tracer struct {
	config      Config
	salt        uint64
	connections map[uint64]*connection
	recent      *connection
	// unpaired holds exchanges whose other end may be traced too.
	unpaired   map[uint64]*connection
	callees    map[Server]*callee
	attempts   map[uint32]attempt
	threads    map[uint32]*thread
	components [kernel.MaxComponents + 1]component
	spans      []proto.Span
	budget     budget
	watermark  proto.Time
}

// component is what the tracer keeps for each one.
type component struct {
	place proto.Place
	// serving is the last of the requests that it has read and not answered.
	serving *connection
	backlog Backlog
	// overflowed is when a SYN last found its accept queue full.
	overflowed proto.Time
	// greets is set once it has been seen to speak first.
	greets, noted bool
}

// New returns a Tracer that has seen nothing.
func New(config Config) *Tracer {
	return &Tracer{
		config:      config,
		salt:        rand.Uint64(),
		connections: map[uint64]*connection{},
		unpaired:    map[uint64]*connection{},
		callees:     map[Server]*callee{},
		attempts:    map[uint32]attempt{},
		threads:     map[uint32]*thread{},
	}
}

func (t *Tracer) place(id kernel.Component) proto.Place {
	c := &t.components[id]
	if c.place.Component == "" {
		c.place = proto.Place{Host: t.config.Host, Component: t.config.Name(id)}
	}
	return c.place
}

// Connection implements [kernel.Handler].
func (t *Tracer) Connection(e *kernel.Event, endpoint *kernel.Endpoint) {
	now := t.config.Epoch + proto.Time(e.Time)
	server := Server{Netns: endpoint.Netns, Address: endpoint.AddrPort()}
	if e.Flags&kernel.FlagUnix != 0 {
		server = Server{PID: int(endpoint.Pid)}
	}
	switch e.Kind {
	case kernel.Listen:
		t.config.Listening(server)
	case kernel.SYN:
		t.attempt(e, endpoint, now)
	case kernel.Open:
		c := t.open(e, now)
		c.unixPeer = endpoint.UnixPeer
		if c.client {
			c.callee = t.calleeAt(server)
		}
		if e.Flags&kernel.FlagNew != 0 {
			t.beginSetup(c, e, now)
		} else {
			t.reach(c.callee)
		}
	}
}

// Activity implements [kernel.Handler].
func (t *Tracer) Activity(e *kernel.Event, prefix []byte) {
	now := t.config.Epoch + proto.Time(e.Time)
	c := t.connection(e, now)
	if c == nil {
		return
	}
	if e.Kind == kernel.Deliver {
		if c.unix && c.out == e.Out {
			c.delivered = true
			t.outgoing(c, int(e.Size), now)
		}
		return
	}
	if c.lastActive, c.component = now, e.Component; c.unix {
		c.out = e.Out
	}
	switch e.Kind {
	case kernel.Connected:
		t.connected(c, e, now)
	case kernel.Arrive:
		// A send is reported when its system call returns, which may be after the answer to it arrives.
		t.sentUpTo(c, e.Out, now)
		t.arrivedUpTo(c, e.In, now)
	case kernel.Read:
		t.read(c, e, prefix, now)
	case kernel.Send:
		t.sent(c, e, prefix, now)
	default:
		t.closing(c, e, now)
	}
}

// Flush adds the spans that have finished, and those still open, to batch. It
// returns the time before which no later span will start.
func (t *Tracer) Flush(now proto.Time, batch *proto.Batch) proto.Time {
	watermark := now
	for _, c := range t.connections {
		t.expire(c, now)
		watermark = min(watermark, t.earliest(c, now))
		if c.active && !c.turn.reported && c.pairable() {
			if span := t.span(c, now); span.Duration >= proto.NoticeableWait && !c.sniffer.Setup() {
				batch.Open = append(batch.Open, span)
			}
		}
	}
	watermark = min(watermark, t.expireAttempts(now), t.earliestHeldCall(now))
	t.expireThreads(now)
	t.spans = t.budget.flush(t.spans)
	for i := range t.spans {
		cutBefore(t.watermark, &t.spans[i])
	}
	batch.Spans, t.spans = append(batch.Spans, t.spans...), t.spans[:0]
	t.watermark = max(watermark, now.Add(-LongestExchange-longestReply))
	return t.watermark
}

// cutBefore keeps the last watermark's promise for a span that nothing foretold,
// such as a server's first greeting, or one whose earlier events were lost.
func cutBefore(watermark proto.Time, span *proto.Span) {
	if cut := watermark.Sub(span.Start); cut > 0 {
		span.Start, span.Duration = watermark, max(0, span.Duration-cut)
		span.Connecting, span.Unread = max(0, span.Connecting-cut), min(span.Unread, span.Duration)
	}
}

// Waiting returns how many finished spans await the next Flush.
func (t *Tracer) Waiting() int { return len(t.spans) }

// Finish ends every exchange, as at the end of a run. Flush then returns them.
func (t *Tracer) Finish(now proto.Time) {
	for _, c := range t.connections {
		t.forget(c, now)
	}
	for server := range t.callees {
		t.Resolve(server, 0)
	}
	t.abandonAttempts(now)
}
