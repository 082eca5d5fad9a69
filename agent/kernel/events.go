package kernel

import (
	"net/netip"
	"unsafe"
)

// Event is one thing that happened on a socket. bpf/events.h describes its fields.
type Event = probesEvent

// Endpoint is the tail of Listen, SYN and Open events.
type Endpoint = probesEndpoint

// The kinds of [Event].
const (
	Listen       = uint8(probesEventKindEVENT_LISTEN)
	SYN          = uint8(probesEventKindEVENT_SYN)
	Open         = uint8(probesEventKindEVENT_OPEN)
	Connected    = uint8(probesEventKindEVENT_CONNECTED)
	Arrive       = uint8(probesEventKindEVENT_ARRIVE)
	Read         = uint8(probesEventKindEVENT_READ)
	Send         = uint8(probesEventKindEVENT_SEND)
	Deliver      = uint8(probesEventKindEVENT_DELIVER)
	PeerShutdown = uint8(probesEventKindEVENT_PEER_SHUTDOWN)
	Shutdown     = uint8(probesEventKindEVENT_SHUTDOWN)
	Close        = uint8(probesEventKindEVENT_CLOSE)
)

// The flags of an [Event].
const (
	FlagClient = uint8(probesEventFlagFLAG_CLIENT)
	FlagUnix   = uint8(probesEventFlagFLAG_UNIX)
	FlagReset  = uint8(probesEventFlagFLAG_RESET)
	FlagNew    = uint8(probesEventFlagFLAG_NEW)
)

// AddrPort returns the server's TCP address.
func (e *Endpoint) AddrPort() netip.AddrPort {
	address := netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&e.Address)))
	return netip.AddrPortFrom(address.Unmap(), e.Port)
}

// Handler takes socket events. Its arguments are valid only during the call.
type Handler interface {
	// Connection takes Listen, SYN and Open events.
	Connection(event *Event, endpoint *Endpoint)
	// Activity takes the others, with the first bytes of a Read or Send.
	Activity(event *Event, prefix []byte)
}

// Tracing reports whether the socket programs are attached.
func (p *Probes) Tracing() bool { return p.rings != nil }

// Drain hands over the events from before now, oldest first. It returns the time that it got to.
func (p *Probes) Drain(now int64, handler Handler) int64 {
	for _, r := range p.rings {
		r.begin()
	}
	if !p.merge(now, handler) {
		now = p.drained
	}
	for _, r := range p.rings {
		r.release()
	}
	p.drained = now
	return now
}

// merge reports whether it got through all the events.
func (p *Probes) merge(now int64, handler Handler) bool {
	for {
		var oldest *ring
		var event *Event
		for _, r := range p.rings {
			next, ready := r.peek()
			if !ready {
				return false // what lies behind it may be older than the other rings' events
			}
			if next != nil && int64(next.Time) < now && (event == nil || next.Time < event.Time) {
				oldest, event = r, next
			}
		}
		if event == nil {
			return true
		}
		p.drained = int64(event.Time)
		if tail := oldest.take(); event.Kind <= Open {
			handler.Connection(event, (*Endpoint)(unsafe.Pointer(&tail[0])))
		} else {
			handler.Activity(event, tail[:event.PrefixSize])
		}
	}
}

// LostEvents returns how many events have found their ring full.
func (p *Probes) LostEvents() uint64 {
	var lost uint64
	_ = p.collection.Variables[probesVarLostEvents].Get(&lost) // reads mapped memory of the right size
	return lost
}
