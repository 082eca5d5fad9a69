package agent

import "millisight/proto"

// outbox lends one batch to the sink's goroutine at a time. While the sink has
// it, the agent keeps gathering, and the next batch is simply larger.
type outbox struct {
	full, free chan *proto.Batch
	done       chan error
}

func newOutbox(sink func(*proto.Batch) error, failed func()) *outbox {
	o := &outbox{full: make(chan *proto.Batch, 1), free: make(chan *proto.Batch, 1), done: make(chan error, 1)}
	o.free <- &proto.Batch{}
	go func() {
		var err error
		for batch := range o.full {
			if err == nil {
				if err = sink(batch); err != nil {
					failed()
				}
			}
			o.free <- batch
		}
		o.done <- err
	}()
	return o
}

func (o *outbox) busy() bool { return len(o.free) == 0 }

func (o *outbox) waitForBatch() *proto.Batch { return <-o.free }

func (o *outbox) send(batch *proto.Batch) { o.full <- batch }

// close sends the last batch and returns the sink's error, if it had one.
func (o *outbox) close(last *proto.Batch) error {
	o.send(last)
	close(o.full)
	return <-o.done
}
