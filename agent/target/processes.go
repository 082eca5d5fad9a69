package target

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// A process this young may still exec, rename itself or change cgroup, so it is read again.
	settlingTime = 3 * time.Second
	// Older ones take turns, each being read once in this many refreshes.
	rereadRounds = 30
)

// process is what is known of one.
type process struct {
	procfs.Proc
	parent  int
	name    string
	started uint64
	seen    time.Time
	// cgroups and netns are read when first needed.
	cgroups []procfs.Cgroup
	netns   uint32
	// listensIn is the network namespace of a socket that it listens on, if that is known.
	listensIn uint32
	// chosen is the component that selected this very process; component may also be inherited.
	chosen, component ID
	// isMain is set if it has stood for its component, and so is watched closely.
	isMain bool
	// assigned is what the kernel has been told.
	assigned ID
}

// processTable follows the host's processes, reading few of them each time.
type processTable struct {
	fs        procfs.FS
	processes map[int]*process
	round     int
}

// update finds the new processes, and returns those that have gone.
func (t *processTable) update(rereadOthers bool) (gone []*process, err error) {
	listed, err := t.fs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	now, alive := time.Now(), make(map[int]*process, len(listed))
	for _, proc := range listed {
		p := t.processes[proc.PID]
		if p == nil || p.isMain || (rereadOthers || p.chosen != 0) && (now.Sub(p.seen) < settlingTime || proc.PID%rereadRounds == t.round%rereadRounds) {
			p = t.reread(proc, p, now)
		}
		if p != nil {
			alive[proc.PID] = p
		}
	}
	for pid, p := range t.processes {
		if alive[pid] != p {
			gone = append(gone, p)
		}
	}
	t.processes = alive
	t.round++
	return gone, nil
}

// reread returns nil for a process that has exited, and a new one if its pid has been reused.
func (t *processTable) reread(proc procfs.Proc, p *process, now time.Time) *process {
	stat, err := proc.Stat()
	if err != nil || stat.State == "Z" && stat.NumThreads <= 1 {
		return nil
	}
	if p == nil || p.started != stat.Starttime {
		p = &process{Proc: proc, started: stat.Starttime}
		if t.round > 0 {
			p.seen = now
		}
	}
	p.parent, p.name, p.cgroups, p.netns = stat.PPID, stat.Comm, nil, 0
	return p
}

// descends reports whether p is ancestor, or below it.
func (t *processTable) descends(p, ancestor *process) bool {
	for depth := 0; p != nil && depth < len(t.processes); p, depth = t.processes[p.parent], depth+1 {
		if p == ancestor {
			return true
		}
	}
	return false
}

func (p *process) cgroupList() []procfs.Cgroup {
	if p.cgroups == nil {
		p.cgroups, _ = p.Cgroups() // none, if it has just exited
	}
	return p.cgroups
}

// networkNamespace returns 0 for a process that may not be inspected.
func (p *process) networkNamespace() uint32 {
	if p.netns == 0 {
		namespaces, _ := p.Namespaces()
		p.netns = namespaces["net"].Inode
	}
	return cmp.Or(p.netns, p.listensIn)
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint is the same for a process and its restart. The command line itself is not kept.
func (p *process) fingerprint() uint64 {
	arguments, _ := p.CmdLine()
	dir, _ := p.Cwd()
	return maphash.String(fingerprintSeed, dir+"\x00"+strings.Join(arguments, "\x00"))
}
