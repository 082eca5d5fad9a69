package kernel

import (
	"bytes"
	"iter"
	"sync/atomic"
	"time"
	"unsafe"
)

// Name is a process's or thread's name, as the kernel keeps it.
type Name [16]int8

func (n Name) String() string {
	text, _, _ := bytes.Cut((*[len(n)]byte)(unsafe.Pointer(&n))[:], []byte{0})
	return string(text)
}

// Holder is a process that used a core or the disks.
type Holder struct {
	PID       uint32
	Process   Name
	Component Component
}

// Turn is a stay of 0.2 ms or more on a core.
type Turn struct {
	Holder
	Thread Name
	Length time.Duration
}

// Turns yields the parts of cpu's turns that lie after since, newest first.
func (p *Probes) Turns(cpu int, since int64) iter.Seq[Turn] {
	return func(yield func(Turn) bool) {
		core := &p.cores[cpu]
		count, size := atomic.LoadUint32(&core.SliceCount), uint32(len(core.Slices))
		// The oldest slot is skipped, since the kernel may be writing it.
		for back := uint32(1); back < size; back++ {
			slice := &core.Slices[(count-back)%size]
			after := time.Duration(int64(slice.End) - since)
			if after <= 0 {
				return
			}
			length := min(after, time.Duration(slice.LengthUs)*time.Microsecond)
			if !yield(Turn{Holder{slice.Pid, slice.Process, slice.Component}, slice.Thread, length}) {
				return
			}
		}
	}
}

// DiskUsers yields the bytes of block I/O that each process has submitted since the last call.
func (p *Probes) DiskUsers() iter.Seq2[Holder, uint64] {
	return func(yield func(Holder, uint64) bool) {
		if p.meter.disk == nil {
			p.meter.disk = make([]probesDiskUser, len(p.diskUsers))
		}
		for slot := range p.diskUsers {
			live, last := &p.diskUsers[slot], &p.meter.disk[slot]
			if live.Tgid != last.Tgid || live.Bytes < last.Bytes {
				last.Tgid, last.Bytes = live.Tgid, 0
			}
			if moved := growth(&last.Bytes, &live.Bytes); int64(moved) > 0 && !yield(Holder{live.Pid, live.Process, live.Component}, moved) {
				return
			}
		}
	}
}
