package service

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"millisight/runner/fault"
	"millisight/runner/fault/process"
)

const (
	// holderRole is the argument that makes the process a fault's holder, not a tier.
	holderRole = "fault"
	// ampleBacklog holds several seconds of requests.
	ampleBacklog = 1024
)

// role is what sets a tier apart.
type role struct {
	// workers is how many connections are served at once. The rest wait to be accepted.
	workers int
	// downstream is the tier that each request calls once, if any.
	downstream string
	// keepAlive makes each worker keep its connection to downstream.
	keepAlive bool
}

// web has enough workers to go on while those whose SYNs were dropped wait a
// second, and db has one for each connection that app keeps.
var roles = map[string]role{
	"web": {workers: 80, downstream: "app"},
	"app": {workers: 8, downstream: "db", keepAlive: true},
	"db":  {workers: 8},
}

// tier is the state of a tier's process.
type tier struct {
	role
	name           string
	listener       int
	downstreamPort int
	// data stands for the state that every request reads.
	data   sync.RWMutex
	parent *outbox
}

// RunTier is the main function of the processes that the service starts. It
// returns when standard input ends, as it does if the parent dies.
func RunTier(args []string) error {
	if len(args) == 1 && args[0] == holderRole {
		return fault.RunHolder()
	}
	if len(args) != 2 || roles[args[0]].workers == 0 {
		return fmt.Errorf("%s is for the demo's own use: it takes a tier and a port, not %q", TierCommand, args)
	}
	t := &tier{role: roles[args[0]], name: args[0], parent: newOutbox(os.Stdout)}
	if err := t.run(args[1]); err != nil {
		return fmt.Errorf("tier %s: %w", t.name, err)
	}
	return nil
}

func (t *tier) run(downstreamPort string) (err error) {
	if t.downstreamPort, err = strconv.Atoi(downstreamPort); err != nil {
		return err
	}
	if err := process.SetName("demo-" + t.name); err != nil {
		return err
	}
	var port int
	if t.listener, port, err = listen(ampleBacklog); err != nil {
		return err
	}
	// A worker that wakes from a system call must never wait for the Go scheduler.
	runtime.GOMAXPROCS(t.workers + 2)

	ended := make(chan error, t.workers+1)
	for range t.workers {
		go func() { ended <- (&worker{tier: t}).run() }()
	}
	t.parent.reply(reply{Port: port})
	go func() { ended <- t.obey(os.Stdin) }()
	for ticks := time.Tick(reportInterval); ; {
		select {
		case <-ticks:
			t.parent.flush()
		case err := <-ended:
			t.parent.flush()
			return err
		}
	}
}

// obey carries out the parent's commands until there are no more.
func (t *tier) obey(stdin io.Reader) error {
	for commands := gob.NewDecoder(stdin); ; {
		var cmd command
		if err := commands.Decode(&cmd); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a command: %w", err)
		}
		var r reply
		switch {
		case cmd.Report:
			t.parent.reporting.Store(true)
		case cmd.Backlog > 0:
			if err := unix.Listen(t.listener, cmd.Backlog); err != nil {
				return fmt.Errorf("change the backlog: %w", err)
			}
		case cmd.SleepLocked > 0:
			r.Held = t.whileLocked(time.Sleep, cmd.SleepLocked)
		case cmd.SpinLocked > 0:
			r.Held = t.whileLocked(compute, cmd.SpinLocked)
		}
		t.parent.reply(r)
	}
}

func (t *tier) whileLocked(pass func(time.Duration), d time.Duration) fault.Interval {
	t.data.Lock()
	defer t.data.Unlock()
	start := time.Now()
	pass(d)
	return fault.Interval{Start: start, End: time.Now()}
}

// compute keeps the CPU busy for d.
func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}
