package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Assign puts a process, and its descendants that are not assigned themselves,
// in a component. It reaches threads that already exist at the next [Probes.Adopt].
// The methods in this file may run beside those that read counters and events.
func (p *Probes) Assign(pid int, component Component) error {
	if err := p.collection.Maps[probesMapMembers].Put(uint32(pid), component); err != nil {
		return fmt.Errorf("trace process %d: %w", pid, err)
	}
	return nil
}

// Forget drops an assigned process that has exited.
func (p *Probes) Forget(pid int) {
	_ = p.collection.Maps[probesMapMembers].Delete(uint32(pid)) // fails only if it is already gone
}

// Adopt takes on the existing threads and listeners of the assigned processes.
func (p *Probes) Adopt() error {
	// Threads come first: a listener is adopted only if its thread is a member.
	_, err := p.iterate(probesProgSchedAdoptThreads)
	if err == nil && p.Tracing() {
		_, err = p.iterate(probesProgSocketAdoptListeners)
	}
	p.settleAll() // a thread that is on a core now may not leave it soon
	return err
}

// Listeners calls each for every listening socket that a process holds.
func (p *Probes) Listeners(each func(inode uint64, pid int, netns uint32)) error {
	output, err := p.iterate(probesProgListListeners)
	if err != nil {
		return err
	}
	held := make([]probesHeldListener, len(output)/binary.Size(probesHeldListener{}))
	_, err = binary.Decode(output, binary.NativeEndian, held)
	for _, h := range held {
		each(h.Inode, int(h.Pid), h.Netns)
	}
	return err
}

// iterate runs an iterator program over the host, and returns what it wrote.
func (p *Probes) iterate(name string) ([]byte, error) {
	iterator, err := link.AttachIter(link.IterOptions{Program: p.collection.Programs[name]})
	if err != nil {
		return nil, fmt.Errorf("attach %s: %w", name, err)
	}
	defer iterator.Close()
	walk, err := iterator.Open()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	defer walk.Close()
	var output bytes.Buffer
	// The kernel pauses a long, silent walk with EAGAIN.
	for err = unix.EAGAIN; errors.Is(err, unix.EAGAIN); {
		_, err = output.ReadFrom(walk)
	}
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", name, err)
	}
	return output.Bytes(), nil
}

// Launch calls start, and puts the process that it starts in component from its first instruction.
func (p *Probes) Launch(component Component, start func() error) error {
	launched := p.collection.Variables[probesVarLaunchedComponent]
	if err := launched.Set(component); err != nil {
		return err
	}
	return errors.Join(start(), launched.Set(Component(0)))
}
