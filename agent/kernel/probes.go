package kernel

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Component numbers a component in the kernel. Zero is none.
type Component = uint8

// MaxComponents is the highest component number.
const MaxComponents = len(probesCore{}.Accounts) - 1

// ErrNoPrivilege means that this process may not load BPF programs.
var ErrNoPrivilege = errors.New("no privilege to use eBPF")

// The names of the programs that trace requests start with these.
const (
	tracingPrefix    = "socket_"
	tracepointPrefix = "socket_tp_"
	functionPrefix   = "socket_fn_"
)

// Probes is the loaded and attached programs.
type Probes struct {
	collection *ebpf.Collection
	links      []link.Link
	mappings   [][]byte

	cores     []probesCore
	diskUsers []probesDiskUser
	meter     meter
	rings     []*ring
	drained   int64
	// TracingError says why requests are not traced, though that was asked for.
	TracingError error
}

// Load attaches the scheduler and disk programs and, with trace, the socket
// programs. A kernel too old for the latter only sets TracingError.
func Load(trace bool) (*Probes, error) {
	if !privileged() {
		return nil, ErrNoPrivilege
	}
	var tracingError error
	if trace {
		probes, err := loadWithout(functionPrefix)
		if errors.Is(err, ebpf.ErrNotSupported) {
			probes, err = loadWithout(tracepointPrefix)
		}
		if err == nil {
			return probes, nil
		}
		tracingError = fmt.Errorf("tracing needs Linux 6.3, or 5.19 with function tracing: %w", err)
	}
	probes, err := loadWithout(tracingPrefix)
	if errors.Is(err, unix.EPERM) {
		return nil, ErrNoPrivilege // as in a container, whose capabilities end at its own namespace
	}
	if err != nil {
		return nil, fmt.Errorf("eBPF needs Linux 5.18 or later with BTF: %w", err)
	}
	probes.TracingError = tracingError
	return probes, nil
}

func privileged() bool {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if unix.Capget(&header, &sets[0]) != nil {
		return false
	}
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	return has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON)
}

// loadWithout loads all but the programs whose names start with prefix.
func loadWithout(prefix string) (_ *Probes, err error) {
	spec, err := loadProbes()
	if err != nil {
		return nil, err
	}
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	spec.Maps[probesMapCores].MaxEntries = uint32(cpus)
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return strings.HasPrefix(name, prefix) })
	p := &Probes{}
	if p.collection, err = ebpf.NewCollection(spec); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.cores, err = mapArray[probesCore](p, probesMapCores); err != nil {
		return nil, err
	}
	if p.diskUsers, err = mapArray[probesDiskUser](p, probesMapDiskUsers); err != nil {
		return nil, err
	}
	if prefix != tracingPrefix {
		if err = p.makeRings(spec.Maps[probesMapRings], cpus); err != nil {
			return nil, err
		}
	}
	if _, err = p.collection.Programs[probesProgMemberIdentifyAgent].Run(&ebpf.RunOptions{}); err != nil {
		return nil, fmt.Errorf("find the pid namespace: %w", err)
	}
	if err = p.attach(spec); err != nil {
		return nil, err
	}
	// The agent is never part of a component, even as the child of one.
	if err = p.Assign(os.Getpid(), 0); err != nil {
		return nil, err
	}
	p.settleAll()
	return p, nil
}

func (p *Probes) attach(spec *ebpf.CollectionSpec) error {
	for name, program := range spec.Programs {
		if program.Type != ebpf.Tracing || program.AttachType == ebpf.AttachTraceIter {
			continue
		}
		attached, err := link.AttachTracing(link.TracingOptions{Program: p.collection.Programs[name]})
		if err != nil {
			return fmt.Errorf("attach to %s: %w", program.AttachTo, err)
		}
		p.links = append(p.links, attached)
	}
	return nil
}

// mapArray returns a BPF array's values as live memory.
func mapArray[T any](p *Probes, name string) ([]T, error) {
	array := p.collection.Maps[name]
	memory, err := p.mapMemory(array, 0, int(array.MaxEntries()*array.ValueSize()), unix.PROT_READ)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), array.MaxEntries()), nil
}

func (p *Probes) mapMemory(m *ebpf.Map, offset, length, protection int) ([]byte, error) {
	memory, err := unix.Mmap(m.FD(), int64(offset), length, protection, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %v into memory: %w", m, err)
	}
	p.mappings = append(p.mappings, memory)
	return memory, nil
}

// Close detaches the programs and frees their maps.
func (p *Probes) Close() {
	for _, attached := range p.links {
		attached.Close()
	}
	for _, memory := range p.mappings {
		_ = unix.Munmap(memory)
	}
	p.collection.Close()
}
