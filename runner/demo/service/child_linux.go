package service

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"millisight/proto"
	"millisight/runner/fault"
)

// command goes to a tier's standard input and sets one of its fields.
type command struct {
	// Report makes the tier report its request events from now on.
	Report bool
	// Backlog is a new limit for the accept queue.
	Backlog int
	// SleepLocked and SpinLocked hold the lock that every request needs.
	SleepLocked, SpinLocked time.Duration
}

// reply tells that a tier has started, or has carried out a command.
type reply struct {
	Port int
	Held fault.Interval
}

// message comes from a tier's standard output and sets one of its fields.
type message struct {
	Spans []proto.Span
	Reply *reply
}

// child is a tier as its parent sees it.
type child struct {
	Tier
	port     int
	process  *exec.Cmd
	stdin    io.Closer
	commands *gob.Encoder
	// replies is closed when the tier's output ends.
	replies chan reply
}

func startChild(ctx context.Context, name string, downstreamPort int, report func([]proto.Span)) (*child, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(program, TierCommand, name, strconv.Itoa(downstreamPort))
	process.Stderr = os.Stderr
	// Ctrl-C is for the parent, which ends the tiers in its own time.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, stdinErr := process.StdinPipe()
	stdout, stdoutErr := process.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr); err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	c := &child{
		Tier: Tier{name, process.Process.Pid}, process: process,
		stdin: stdin, commands: gob.NewEncoder(stdin), replies: make(chan reply, 1),
	}
	go c.readMessages(stdout, report)
	started, err := c.awaitReply(ctx)
	if err != nil {
		c.close()
		return nil, err
	}
	c.port = started.Port
	return c, nil
}

func (c *child) readMessages(stdout io.Reader, report func([]proto.Span)) {
	defer close(c.replies)
	for messages := gob.NewDecoder(stdout); ; {
		var m message
		switch {
		case messages.Decode(&m) != nil:
			return
		case m.Reply != nil:
			c.replies <- *m.Reply
		default:
			report(m.Spans)
		}
	}
}

// do has the tier carry out cmd, and returns when it did so.
func (c *child) do(ctx context.Context, cmd command) (fault.Interval, error) {
	if err := c.commands.Encode(cmd); err != nil {
		return fault.Interval{}, fmt.Errorf("command tier %s: %w", c.Name, err)
	}
	r, err := c.awaitReply(ctx)
	return r.Held, err
}

func (c *child) awaitReply(ctx context.Context) (reply, error) {
	select {
	case r, ok := <-c.replies:
		if !ok {
			return r, fmt.Errorf("tier %s has exited", c.Name)
		}
		return r, nil
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

// close ends the tier's input, as the parent's death would, and so the tier.
func (c *child) close() {
	_ = c.stdin.Close()
	defer time.AfterFunc(2*time.Second, func() { _ = c.process.Process.Kill() }).Stop()
	for open := true; open; {
		_, open = <-c.replies
	}
	_ = c.process.Wait() // A tier that failed has said why on standard error.
}
