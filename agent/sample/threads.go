package sample

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"millisight/agent/target"
)

const (
	// Each tick reads the threads that ran lately, up to a limit, and a few of the others.
	mostBusyThreads = 24
	idleThreadReads = 4
	busyFor         = 2 * time.Second
	relistEvery     = time.Second
)

// threadPoller estimates from /proc what the scheduler's probes would count.
// CPU time is exact. A wait is seen from the state of a thread that has not run since the last tick.
type threadPoller struct {
	proc      string
	processes map[int]*polledProcess
	threads   []*polledThread
	next      int
	age       time.Duration
	relisted  time.Duration
	// freezers say whether the component's cgroup is frozen, in v2 and in v1.
	cgroups          target.Cgroups
	events, freezer1 *file

	cpu                                cpuSplit
	runQueue, ioWait, frozen           *Series
	majorFaults, readBytes, writeBytes *Series
}

type polledProcess struct {
	stat, io *file
	// totals are CPU time, user and kernel ticks, major faults, and bytes read and written.
	totals  [6]uint64
	known   bool
	stopped bool
	threads map[int]bool
}

type polledThread struct {
	pid, id         int
	schedstat, stat *file
	ran, waited     uint64
	// advanced is run-queue wait that was reported before the kernel booked it.
	advanced time.Duration
	known    bool
	lastRan  time.Duration
}

func newThreadPoller(table *Table, component, proc string) *threadPoller {
	series := func(metric string) *Series { return table.Series(component, metric, "") }
	return &threadPoller{
		proc: proc, processes: map[int]*polledProcess{}, cpu: newCPUSplit(table, component),
		runQueue: series(metricRunQueue), ioWait: series(metricIOWait), frozen: series(metricFrozen),
		majorFaults: series(metricMajorFaults), readBytes: series(metricReadBytes), writeBytes: series(metricWriteBytes),
	}
}

func (p *threadPoller) follow(component target.Component) {
	for pid, process := range p.processes {
		if _, alive := slices.BinarySearch(component.PIDs, pid); !alive {
			process.stat.close()
			process.io.close()
			delete(p.processes, pid)
		}
	}
	for _, pid := range component.PIDs {
		if p.processes[pid] == nil {
			dir := filepath.Join(p.proc, strconv.Itoa(pid))
			p.processes[pid] = &polledProcess{stat: openOptional(dir, "stat"), io: openOptional(dir, "io"), threads: map[int]bool{}}
		}
	}
	if component.Cgroups != p.cgroups {
		p.events.close()
		p.freezer1.close()
		p.cgroups = component.Cgroups
		p.events, p.freezer1 = openOptional(p.cgroups.Unified, "cgroup.events"), openOptional(p.cgroups.Freezer, "freezer.state")
	}
	p.relist()
}

// relist drops the threads that have gone and opens the new ones.
func (p *threadPoller) relist() {
	p.relisted = p.age
	for pid, process := range p.processes {
		dir := filepath.Join(p.proc, strconv.Itoa(pid), "task")
		entries, _ := os.ReadDir(dir) // none, if the process has gone
		listed := make(map[int]bool, len(entries))
		for _, entry := range entries {
			id, _ := strconv.Atoi(entry.Name())
			if listed[id] = true; !process.threads[id] {
				p.threads = append(p.threads, &polledThread{
					pid: pid, id: id, lastRan: p.age,
					schedstat: openOptional(dir, entry.Name(), "schedstat"), stat: openOptional(dir, entry.Name(), "stat"),
				})
			}
		}
		process.threads = listed
	}
	p.threads = slices.DeleteFunc(p.threads, func(thread *polledThread) bool {
		if process := p.processes[thread.pid]; process != nil && process.threads[thread.id] {
			return false
		}
		thread.schedstat.close()
		thread.stat.close()
		return true
	})
}

func (p *threadPoller) sample(tick Tick) {
	if p.age += tick.Elapsed; p.age-p.relisted >= relistEvery {
		p.relist()
	}
	var gained [6]uint64
	frozen := p.cgroupFrozen()
	for pid, process := range p.processes {
		process.read(pid, &gained)
		frozen = frozen || process.stopped
	}
	p.cpu.add(tick, time.Duration(gained[0]), float64(gained[1]), float64(gained[2]))
	p.majorFaults.Add(tick, tick.PerSecond(float64(gained[3])))
	p.readBytes.Add(tick, tick.PerSecond(float64(gained[4])))
	p.writeBytes.Add(tick, tick.PerSecond(float64(gained[5])))

	runnable, inIO := p.pollThreads(tick)
	p.runQueue.Add(tick, tick.Percent(runnable))
	if frozen {
		p.frozen.Add(tick, 100)
		inIO = 0 // the v1 freezer's state reads as D
	} else {
		p.frozen.Add(tick, 0)
	}
	p.ioWait.Add(tick, tick.Percent(inIO))
}

func (p *threadPoller) cgroupFrozen() bool {
	events, _ := p.events.read()
	state, _ := p.freezer1.read()
	return bytes.Contains(events, []byte("frozen 1")) || bytes.HasPrefix(state, []byte("FROZEN"))
}

// read adds what the process's totals have gained. One that has not run has gained nothing.
func (p *polledProcess) read(pid int, gained *[6]uint64) {
	var onCPU unix.Timespec
	const cpuClockSched = 2
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(^pid<<3|cpuClockSched), uintptr(unsafe.Pointer(&onCPU)), 0); errno != 0 {
		p.stopped = false
		return
	}
	totals := [6]uint64{uint64(onCPU.Nano())}
	if p.known && totals[0] == p.totals[0] {
		return
	}
	var fields [12]uint64 // those after the state, from ppid to stime
	state, rest := readState(p.stat)
	parseNumbers(fields[:], rest)
	io, _ := p.io.read()
	totals[1], totals[2], totals[3] = fields[10], fields[11], fields[8]
	totals[4], _ = valueAfter(io, "\nread_bytes: ")
	totals[5], _ = valueAfter(io, "\nwrite_bytes: ")
	for i, total := range totals {
		if p.known && total > p.totals[i] {
			gained[i] += total - p.totals[i]
		}
	}
	p.totals, p.known, p.stopped = totals, true, state == 'T' || state == 't'
}

// readState reads a stat file, "pid (name) state rest...", whose name may hold any character.
func readState(stat *file) (state byte, rest []byte) {
	content, _ := stat.read()
	field, rest := nextField(content[bytes.LastIndexByte(content, ')')+1:])
	if len(field) == 0 {
		return 0, nil
	}
	return field[0], rest
}

func (p *threadPoller) pollThreads(tick Tick) (runnable, inIO time.Duration) {
	busy, idle, first := 0, 0, p.next
	for i := range p.threads {
		index := (first + i) % len(p.threads)
		thread := p.threads[index]
		switch {
		case p.age-thread.lastRan < busyFor && busy < mostBusyThreads:
			busy++
		case idle < idleThreadReads:
			idle++
			p.next = index + 1
		default:
			continue
		}
		waited, blocked := thread.poll(tick, p.age)
		runnable, inIO = runnable+waited, inIO+blocked
	}
	return runnable, inIO
}

// poll reads schedstat, "ns on a CPU, ns waiting for one, turns", where a wait shows only once it ends.
func (t *polledThread) poll(tick Tick, age time.Duration) (runnable, inIO time.Duration) {
	var fields [2]uint64
	if content, _ := t.schedstat.read(); !parseNumbers(fields[:], content) {
		return 0, 0
	}
	ran, booked, known := fields[0] != t.ran, time.Duration(fields[1]-t.waited), t.known
	t.ran, t.waited, t.known = fields[0], fields[1], true
	if !known {
		return 0, 0
	}
	if ran {
		runnable, t.advanced, t.lastRan = min(max(0, booked-t.advanced), tick.Elapsed), 0, age
		return runnable, 0
	}
	switch state, _ := readState(t.stat); state {
	case 'R':
		t.advanced, t.lastRan = t.advanced+tick.Elapsed, age
		return tick.Elapsed, 0
	case 'D':
		t.lastRan = age
		return 0, tick.Elapsed
	}
	return 0, 0
}
