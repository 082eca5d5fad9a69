package service

import (
	"encoding/gob"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"millisight/proto"
)

const reportInterval = 100 * time.Millisecond

// outbox carries a tier's messages to its parent.
type outbox struct {
	reporting atomic.Bool

	// Workers take only spansLock, so a parent that is slow to read cannot stall them.
	spansLock sync.Mutex
	spans     []proto.Span

	messagesLock sync.Mutex
	messages     *gob.Encoder
}

func newOutbox(w io.Writer) *outbox { return &outbox{messages: gob.NewEncoder(w)} }

// add keeps span for the next flush, if the parent has asked for spans.
func (o *outbox) add(span proto.Span) {
	if o.reporting.Load() {
		o.spansLock.Lock()
		defer o.spansLock.Unlock()
		o.spans = append(o.spans, span)
	}
}

func (o *outbox) flush() {
	o.spansLock.Lock()
	spans := o.spans
	o.spans = nil
	o.spansLock.Unlock()
	if len(spans) > 0 {
		o.send(message{Spans: spans})
	}
}

func (o *outbox) reply(r reply) { o.send(message{Reply: &r}) }

func (o *outbox) send(m message) {
	o.messagesLock.Lock()
	defer o.messagesLock.Unlock()
	_ = o.messages.Encode(m) // It fails only once the parent is gone, and then the tier ends too.
}
