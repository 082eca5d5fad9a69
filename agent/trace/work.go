package trace

import (
	"time"

	"millisight/agent/kernel"
	"millisight/proto"
)

// How many of a component's latest requests are considered as a call's parent.
const parentSearchDepth = 16

// work is where a request's service time went.
type work struct {
	onCPU, runnable, downstream time.Duration
	// resumed is when the request last became the component's to work on.
	resumed proto.Time
	calls   int
}

// waited adds a wait for a call, less whatever other calls already cover.
func (w *work) waited(from, to proto.Time) {
	w.downstream += max(0, to.Sub(max(from, w.resumed)))
	w.resumed = max(w.resumed, to)
}

// requestRef refers to a request for as long as it is in progress.
type requestRef struct {
	connection *connection
	id         uint64
}

func (r requestRef) turn() *turn {
	if c := r.connection; c != nil && c.turn.id == r.id && !c.turn.reported {
		return &c.turn
	}
	return nil
}

// thread is a thread as of its last read or send.
type thread struct {
	request               requestRef
	runningUS, runnableUS uint32
	lastActive            proto.Time
}

// worked credits a thread's time since its last event to the request that this event is for.
func (t *Tracer) worked(c *connection, e *kernel.Event, now proto.Time) {
	th := t.threads[e.Thread]
	if th == nil {
		th = &thread{runningUS: e.RunningUs, runnableUS: e.RunnableUs}
		t.threads[e.Thread] = th
	}
	running, runnable := time.Duration(e.RunningUs-th.runningUS)*time.Microsecond, time.Duration(e.RunnableUs-th.runnableUS)*time.Microsecond
	th.runningUS, th.runnableUS, th.lastActive = e.RunningUs, e.RunnableUs, now
	if !c.active || c.turn.reported {
		return
	}

	request := requestRef{c, c.turn.id}
	if c.client {
		if e.Kind == kernel.Send && c.turn.parent.id == 0 && c.turn.askedEnd == c.turn.asked {
			t.callMade(c, th)
		}
		request = c.turn.parent
	} else if c.turn.work.resumed == 0 && e.Kind == kernel.Read {
		c.turn.work.resumed = now
		t.startServing(c)
	}
	turn := request.turn()
	if turn == nil || turn.work.resumed == 0 {
		return
	}
	th.request = request
	if turn.work.calls == 0 || e.Kind == kernel.Send {
		// The thread may have served others meanwhile, so the request gets no more than it waited.
		elapsed := max(0, now.Sub(turn.work.resumed))
		running = min(running, elapsed)
		turn.work.onCPU += running
		turn.work.runnable += min(runnable, elapsed-running)
		if !c.client || c.turn.start == c.turn.asked {
			turn.work.resumed = now
		}
	}
}

func (t *Tracer) callMade(c *connection, th *thread) {
	parent := c.setup.parent
	if turn := parent.turn(); turn == nil || c.turn.start == c.turn.asked {
		if turn != nil {
			turn.work.calls--
		}
		parent = t.guessParent(c.component, th)
	}
	c.turn.parent, c.turn.parentID = parent, parent.id
	c.shareTurn()
	if c.turn.answered != 0 {
		t.callReturned(c, c.turn.answerEnd)
	}
}

// callReturned notes a piece of a call's reply, or its failure.
func (t *Tracer) callReturned(c *connection, now proto.Time) {
	parent := c.turn.parent.turn()
	if parent == nil {
		return
	}
	if c.turn.answers <= 1 {
		parent.work.calls = max(0, parent.work.calls-1)
	}
	parent.work.waited(c.turn.start, now)
}

// guessParent picks the request that a thread is calling for: its own, unless
// that is done or already waiting, as when an event loop or a pool hands work on.
func (t *Tracer) guessParent(id kernel.Component, th *thread) requestRef {
	var parent requestRef
	if th != nil && th.request.turn() != nil && th.request.connection.serving {
		parent = th.request
	}
	if turn := parent.turn(); turn == nil || turn.work.calls > 0 {
		c := t.components[id].serving
		for depth := 0; c != nil && depth < parentSearchDepth; c, depth = c.earlier, depth+1 {
			// A request that has long been left alone is a long poll, if this thread has a fresher one.
			if c.turn.work.calls == 0 && (turn == nil || turn.work.resumed.Sub(c.turn.work.resumed) < proto.NoticeableWait) {
				parent = requestRef{c, c.turn.id}
				break
			}
		}
	}
	if turn := parent.turn(); turn != nil {
		turn.work.calls++
	}
	return parent
}

func (t *Tracer) startServing(c *connection) {
	if c.serving {
		return
	}
	last := &t.components[c.component].serving
	c.serving, c.servedBy, c.earlier, c.later = true, c.component, *last, nil
	if c.earlier != nil {
		c.earlier.later = c
	}
	*last = c
}

func (t *Tracer) stopServing(c *connection) {
	if !c.serving {
		return
	}
	if c.earlier != nil {
		c.earlier.later = c.later
	}
	if c.later != nil {
		c.later.earlier = c.earlier
	} else {
		t.components[c.servedBy].serving = c.earlier
	}
	c.serving, c.earlier, c.later = false, nil, nil
}

func (t *Tracer) expireThreads(now proto.Time) {
	for id, th := range t.threads {
		if now.Sub(th.lastActive) > LongestExchange {
			delete(t.threads, id)
		}
	}
}
