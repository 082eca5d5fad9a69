package service

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"millisight/proto"
)

const (
	// workPerRequest is the CPU time that a request costs each tier, parsing aside.
	workPerRequest = 100 * time.Microsecond
	// callHeader tells the callee what only the caller knows, in callFormat:
	// its name, the call's ID and parent, the nanoseconds spent connecting and the SYNs resent.
	callHeader = "Call"
	callFormat = "%s %d %d %d %d"
	// likeAll is the [proto.Span.Like] of every exchange, since all ask the same.
	likeAll = proto.LikeBlocking + 1
)

// worker is a thread that serves one connection at a time.
type worker struct {
	*tier
	// callee is the connection to the next tier, while there is one.
	callee *conn
}

func (w *worker) run() error {
	runtime.LockOSThread()
	for {
		caller, err := accept(w.listener)
		if err != nil {
			return err
		}
		for open := true; open; {
			open = w.serve(caller)
		}
		caller.close()
	}
}

// serve answers one request and reports whether another may follow.
func (w *worker) serve(caller *conn) bool {
	request, err := http.ReadRequest(caller.nextMessage())
	if err != nil {
		return false
	}
	cpuBefore := threadCPU()
	span := w.newSpan(proto.Request)
	// The demo's client sends no such header, and then the span stays as it is.
	_, _ = fmt.Sscanf(request.Header.Get(callHeader), callFormat, &span.Peer, &span.ID, &span.Parent, &span.Connecting, &span.ResentSYNs)
	span.Start = proto.TimeOf(caller.arrived).Add(-span.Connecting)
	span.Unread = caller.unread
	span.RequestBytes = caller.received

	w.data.RLock()
	compute(workPerRequest)
	w.data.RUnlock()

	status := http.StatusOK
	if w.downstream != "" {
		call := w.call(span.ID)
		span.Downstream = call.Duration
		if call.Outcome != proto.Answered {
			status = http.StatusBadGateway
		}
	}

	response := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Length: 3\r\n\r\nok\n", status, http.StatusText(status))
	span.ReplyBytes = uint64(len(response))
	span.OnCPU = threadCPU() - cpuBefore
	// Read the clock first: the caller, once woken, may take this core.
	span.Duration = proto.TimeOf(time.Now()).Sub(span.Start)
	if caller.write(response) != nil {
		span.Outcome = proto.Failed
	}
	w.parent.add(span)
	return span.Outcome == proto.Answered && !request.Close
}

// call asks the next tier on behalf of the request whose ID is parent.
func (w *worker) call(parent uint64) proto.Span {
	span := w.newSpan(proto.Call)
	span.Peer, span.Parent, span.Start = w.downstream, parent, proto.TimeOf(time.Now())
	err := w.exchange(&span)
	span.Duration = proto.TimeOf(time.Now()).Sub(span.Start)
	if err != nil {
		span.Outcome = proto.Failed
	}
	if w.callee != nil && (err != nil || !w.keepAlive) {
		w.callee.close()
		w.callee = nil
	}
	w.parent.add(span)
	return span
}

func (w *worker) exchange(span *proto.Span) (err error) {
	if w.callee == nil {
		w.callee, err = dial(w.downstreamPort)
		span.Connecting = proto.TimeOf(time.Now()).Sub(span.Start)
		if err != nil {
			return err
		}
		span.ResentSYNs = w.callee.retransmits()
	}
	request := fmt.Appendf(nil, "GET / HTTP/1.1\r\nHost: %s\r\n"+callHeader+": "+callFormat+"\r\n\r\n",
		w.downstream, w.name, span.ID, span.Parent, span.Connecting, span.ResentSYNs)
	span.RequestBytes = uint64(len(request))
	if err := w.callee.write(request); err != nil {
		return err
	}
	response, err := http.ReadResponse(w.callee.nextMessage(), nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	span.Unread, span.ReplyBytes = w.callee.unread, w.callee.received
	return err
}

func (w *worker) newSpan(kind proto.SpanKind) proto.Span {
	return proto.Span{Place: proto.Place{Component: w.name}, Kind: kind, ID: max(rand.Uint64(), 1), Like: likeAll, Weight: 1}
}

func threadCPU() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // Every thread has this clock.
	return time.Duration(used.Nano())
}
