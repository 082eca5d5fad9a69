package proto

import "time"

// SpanKind says from which side, and how surely, an exchange was seen.
type SpanKind uint8

// The values are stored, so they never change.
const (
	// Request is an exchange that the component served.
	Request SpanKind = iota
	// Call is an exchange that the component started.
	Call
	// Message is bytes that reached the component on a connection where
	// replies cannot be paired with requests. It shows waiting, not latency.
	Message
	// MessageSent is a Message as its sender saw it.
	MessageSent
	// Handshake is a wait for the component's greeting or handshake.
	// The connection's first request counts the same time as Connecting.
	Handshake
)

// Inbound reports whether the component was the one being asked.
func (k SpanKind) Inbound() bool { return k == Request || k == Message || k == Handshake }

// Outcome says how an exchange ended.
type Outcome uint8

// The values are stored, so they never change.
const (
	// Answered exchanges last until the last byte of the reply.
	Answered Outcome = iota
	// Failed exchanges were reset, or closed with no reply.
	Failed
	// Unfinished exchanges had no reply yet when observation stopped, or when their client did.
	Unfinished
	// Streaming exchanges opened a lasting stream, and last until its first byte.
	Streaming
)

// LikeBlocking is the [Span.Like] of exchanges whose protocol says that they wait on purpose.
const LikeBlocking uint32 = 1

// Span is a request event: one exchange on one side of a connection.
//
// An inbound span's Duration is, in order, Connecting, Unread, Uploading and
// then service. An outbound one's is Connecting, Uploading, the wait for the
// reply, and last Unread.
type Span struct {
	Place
	// Peer is the component at the other end. For a call to something that is
	// not recorded it is the address; for a request from such a client, empty.
	Peer    string
	Kind    SpanKind
	Outcome Outcome
	// ID is the same for a call and for the request that it became.
	ID uint64
	// Parent is the ID of the request that a call was made for, on both the
	// call and the request that it became. Zero means none, or unknown.
	Parent uint64
	// Like is equal for exchanges that ask the same kind of thing.
	Like uint32
	// Weight is how many exchanges this one stands for: 1 unless it was sampled.
	Weight uint32

	Start    Time
	Duration time.Duration
	// Connecting covers resent SYNs and handshakes before a connection's first exchange.
	Connecting time.Duration
	// Unread is how long the request, or a call's reply, lay in the socket.
	Unread time.Duration
	// Uploading is how much longer the asker took to send the rest of the request.
	Uploading time.Duration
	// OnCPU, Runnable and Downstream are parts of a request's service.
	OnCPU, Runnable, Downstream time.Duration

	RequestBytes, ReplyBytes uint64
	// ResentSYNs counts the connection attempts that had to be repeated.
	ResentSYNs uint32
}

// End returns when the exchange ended.
func (s *Span) End() Time { return s.Start.Add(s.Duration) }

// Service returns how long the asked side took once it had the whole request.
func (s *Span) Service() time.Duration {
	return max(0, s.Duration-s.Connecting-s.Unread-s.Uploading)
}

// SlowRequest is the least that a request takes to count as slow.
const SlowRequest = 100 * time.Millisecond

// LongestLLR is the most that a localized latent request takes.
const LongestLLR = 500 * time.Millisecond

// IsLLR reports whether d is a localized latent request's: 100 to 500 ms, both included.
func IsLLR(d time.Duration) bool { return d >= SlowRequest && d <= LongestLLR }

// IsVLRT reports whether d is a very long response time: more than 1 s.
func IsVLRT(d time.Duration) bool { return d > time.Second }

// NoticeableWait is the shortest wait that can be part of a stall. Observers
// never sample away a span that lasts this long.
const NoticeableWait = 20 * time.Millisecond
