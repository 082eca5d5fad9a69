package trace

import (
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

const (
	ms    = time.Millisecond
	epoch = proto.Time(1_800_000_000 * time.Second)

	proxy = kernel.Component(1)
	store = kernel.Component(2)

	get = "GET /items/17 HTTP/1.1\r\nHost: shop\r\n\r\n"
	ok  = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

// script plays the events that the kernel would report.
type script struct {
	*Tracer
	now     time.Duration
	sockets uint64
	notes   []string
	reached []Server
	alone   bool
}

func newScript(discover bool) *script {
	s := &script{now: time.Second}
	config := Config{
		Host: "h", Epoch: epoch, Listening: func(Server) {}, Alone: func() bool { return s.alone }, Note: func(text string) { s.notes = append(s.notes, text) },
		Name: func(id kernel.Component) string { return []string{"", "proxy", "store"}[id] },
	}
	if discover {
		config.Reached = func(server Server) { s.reached = append(s.reached, server) }
	}
	s.Tracer = New(config)
	return s
}

func (s *script) after(d time.Duration) *script {
	s.now += d
	return s
}

func (s *script) flush() (batch proto.Batch) {
	batch.Watermark = s.Flush(epoch.Add(s.now), &batch)
	return batch
}

// requests ends the script and returns them.
func (s *script) requests() (spans []proto.Span) {
	s.Finish(epoch.Add(s.now))
	for _, span := range s.flush().Spans {
		if span.Kind == proto.Request {
			spans = append(spans, span)
		}
	}
	return spans
}

// socket is one end of a TCP connection.
type socket struct {
	*script
	event          kernel.Event
	arrived, taken uint32
}

func (s *script) socket(component kernel.Component, flags uint8, in, out uint32) *socket {
	s.sockets++
	return &socket{script: s, arrived: in, taken: in, event: kernel.Event{Socket: s.sockets, Component: component, Flags: flags, Out: out, Thread: uint32(component)}}
}

func (k *socket) next(kind uint8) *kernel.Event {
	e := k.event
	e.Time, e.Kind, e.In = uint64(k.now), kind, k.arrived
	return &e
}

var endpoint = kernel.Endpoint{Address: [4]uint32{2: 0xffff0000, 3: 0x010200c0}, Port: 5432, BacklogLimit: 8}

func (s *script) syn(sequence, backlog uint32) {
	full := endpoint
	full.Backlog = backlog
	s.Connection(&kernel.Event{Time: uint64(s.now), Kind: kernel.SYN, Component: store, In: sequence}, &full)
}

// accept makes a server's end. Its sequence numbers are about to wrap.
func (s *script) accept(component kernel.Component, sequence uint32) *socket {
	k := s.socket(component, kernel.FlagNew, sequence, 0xfffffff0)
	s.Connection(k.next(kernel.Open), &endpoint)
	return k
}

func (s *script) dial(component kernel.Component, sequence uint32) *socket {
	k := s.socket(component, kernel.FlagNew|kernel.FlagClient, 0xfffffff0, sequence)
	s.Connection(k.next(kernel.Open), &endpoint)
	s.Activity(k.next(kernel.Connected), nil)
	return k
}

func (k *socket) arrive(data string) *socket {
	k.arrived += uint32(len(data))
	k.Activity(k.next(kernel.Arrive), nil)
	return k
}

func (k *socket) read(data string) *socket {
	k.taken += uint32(len(data))
	e := k.next(kernel.Read)
	e.In, e.Size = k.taken, uint32(len(data))
	k.Activity(e, []byte(data[:min(len(data), 512)]))
	return k
}

func (k *socket) receive(data string) *socket { return k.arrive(data).read(data) }

func (k *socket) send(data string) *socket {
	k.event.Out += uint32(len(data))
	return k.returnFromSend(data)
}

func (k *socket) returnFromSend(data string) *socket {
	e := k.next(kernel.Send)
	e.Size = uint32(len(data))
	k.Activity(e, []byte(data[:min(len(data), 512)]))
	return k
}

func (k *socket) wait(d time.Duration) *socket {
	k.after(d)
	return k
}

func (k *socket) peerCloses() *socket {
	k.arrived++
	k.Activity(k.next(kernel.PeerShutdown), nil)
	k.Activity(k.next(kernel.Arrive), nil)
	return k
}

func (k *socket) close() { k.Activity(k.next(kernel.Close), nil) }
