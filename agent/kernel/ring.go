package kernel

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ring reads a BPF ring buffer in place. The library's reader cannot look at a
// record without taking it, and its lock and copy were a third of the agent's time under load.
type ring struct {
	consumed, produced *uint64
	// data runs a little past size, where the kernel maps the start again, so that no record wraps.
	data          []byte
	size, at, end uint64
}

func (p *Probes) makeRings(spec *ebpf.MapSpec, cpus int) error {
	for index := range min(uint32(cpus), spec.MaxEntries) {
		buffer, err := ebpf.NewMap(spec.InnerMap)
		if err != nil {
			return fmt.Errorf("make a ring buffer: %w", err)
		}
		defer buffer.Close() // the array and the mappings keep it
		page, size := os.Getpagesize(), int(buffer.MaxEntries())
		consumer, err := p.mapMemory(buffer, 0, page, unix.PROT_READ|unix.PROT_WRITE)
		if err != nil {
			return err
		}
		producer, err := p.mapMemory(buffer, page, page+size+page, unix.PROT_READ)
		if err != nil {
			return err
		}
		if err := p.collection.Maps[spec.Name].Put(index, buffer); err != nil {
			return fmt.Errorf("install a ring buffer: %w", err)
		}
		p.rings = append(p.rings, &ring{
			consumed: (*uint64)(unsafe.Pointer(&consumer[0])), produced: (*uint64)(unsafe.Pointer(&producer[0])),
			data: producer[page:], size: uint64(size),
		})
	}
	return nil
}

// begin notes where the records end now, and release frees those that have been taken.
func (r *ring) begin()   { r.end = atomic.LoadUint64(r.produced) }
func (r *ring) release() { atomic.StoreUint64(r.consumed, r.at) }

// header returns the next record's length and flags.
func (r *ring) header() *uint32 { return (*uint32)(unsafe.Pointer(&r.data[r.at&(r.size-1)])) }

// peek returns the next event, or nil at the end. It is not ready while the kernel is writing it.
func (r *ring) peek() (_ *Event, ready bool) {
	if r.at == r.end {
		return nil, true
	}
	header := r.header()
	return (*Event)(unsafe.Add(unsafe.Pointer(header), unix.BPF_RINGBUF_HDR_SZ)), atomic.LoadUint32(header)&unix.BPF_RINGBUF_BUSY_BIT == 0
}

// take moves past the event that peek returned, and returns the bytes that follow it.
func (r *ring) take() []byte {
	// The programs discard nothing and their sizes are multiples of 8, so the header is just the length.
	length := unix.BPF_RINGBUF_HDR_SZ + uint64(*r.header())
	record := r.data[r.at&(r.size-1):][:length]
	r.at += length
	return record[unix.BPF_RINGBUF_HDR_SZ+unsafe.Sizeof(Event{}):]
}
