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
)

const (
	// Each tick reads the threads that ran lately, up to a limit, and a few of the others.
	mostBusyThreads = 24
	idleThreadReads = 4
	busyFor         = 2 * time.Second
	relistEvery     = time.Second
)

// threadPoller estimates from /proc what the scheduler's probes would count.
// A wait is seen from a thread's state at the tick.
type threadPoller struct {
	proc      string
	processes map[int]*polledProcess
	threads   []*polledThread
	next      int
	age       time.Duration
	relisted  time.Duration
	freezer   *freezer
	// unreaped is CPU time of exited processes that their parents have yet to report as their children's.
	unreaped time.Duration

	cpu                                cpuSplit
	waits                              runnableWaits
	ioWait, frozen                     *Series
	majorFaults, readBytes, writeBytes *Series
}

// usage is a process's totals, by these indexes.
type usage [7]uint64

const (
	onCPUNanoseconds = iota
	userTicks
	kernelTicks
	reapedTicks
	majorFaults
	bytesRead
	bytesWritten
)

const userTick = 10 * time.Millisecond

type polledProcess struct {
	stat, io *file
	totals   usage
	// lastIO is when it last read or wrote a disk.
	lastIO  time.Duration
	known   bool
	stopped bool
	threads map[int]bool
}

type polledThread struct {
	pid, id         int
	schedstat, stat *file
	ran, waited     uint64
	// waiting is how long it has been seen runnable without running, and reported how much of that has been.
	waiting, reported time.Duration
	known             bool
	lastRan           time.Duration
}

func newThreadPoller(table *Table, component, proc string, freezer *freezer) *threadPoller {
	series := func(metric string) *Series { return table.Series(component, metric, "") }
	return &threadPoller{
		proc: proc, processes: map[int]*polledProcess{}, cpu: newCPUSplit(table, component),
		freezer: freezer, waits: runnableWaits{runQueue: series(metricRunQueue), throttled: series(metricThrottled)},
		ioWait: series(metricIOWait), frozen: series(metricFrozen),
		majorFaults: series(metricMajorFaults), readBytes: series(metricReadBytes), writeBytes: series(metricWriteBytes),
	}
}

func (p *threadPoller) follow(pids []int) {
	if len(pids) == 0 {
		p.waits.releaseAll()
	}
	for pid, process := range p.processes {
		if _, alive := slices.BinarySearch(pids, pid); !alive {
			process.stat.close()
			process.io.close()
			delete(p.processes, pid)
		}
	}
	for _, pid := range pids {
		if p.processes[pid] == nil {
			dir := filepath.Join(p.proc, strconv.Itoa(pid))
			p.processes[pid] = &polledProcess{stat: openOneOf(len(p.processes), dir, "stat"), io: openOneOf(len(p.processes), dir, "io"), threads: map[int]bool{}}
		}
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
					schedstat: openOneOf(len(p.threads), dir, entry.Name(), "schedstat"), stat: openOneOf(len(p.threads), dir, entry.Name(), "stat"),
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
	var gained usage
	stopped := 0
	for pid, process := range p.processes {
		before := process.totals
		if !process.read(pid, &gained) {
			p.unreaped += time.Duration(before[onCPUNanoseconds]) + time.Duration(before[reapedTicks])*userTick
			process.totals, process.stopped = usage{}, false
		} else if process.totals[bytesRead]+process.totals[bytesWritten] != before[bytesRead]+before[bytesWritten] {
			process.lastIO = p.age
		}
		if process.stopped {
			stopped++
		}
	}
	// Children too short-lived to be seen show when they are reaped.
	unseen := time.Duration(gained[reapedTicks])*userTick - p.unreaped
	p.unreaped = max(0, -unseen)
	p.cpu.add(tick, time.Duration(gained[onCPUNanoseconds])+max(0, unseen), float64(gained[userTicks]), float64(gained[kernelTicks]))
	p.majorFaults.Add(tick, tick.PerSecond(float64(gained[majorFaults])))
	p.readBytes.Add(tick, tick.PerSecond(float64(gained[bytesRead])))
	p.writeBytes.Add(tick, tick.PerSecond(float64(gained[bytesWritten])))

	p.waits.begin(tick)
	inIO := p.pollThreads(tick)
	p.waits.end(tick)
	if p.freezer.frozen() {
		stopped, inIO = len(p.processes), 0 // the v1 freezer's state reads as D
	}
	p.frozen.Add(tick, float64(100*stopped))
	p.ioWait.Add(tick, tick.Percent(inIO))
}

// read adds what the process's totals have gained, and reports whether it still exists.
func (p *polledProcess) read(pid int, gained *usage) bool {
	var onCPU unix.Timespec
	const cpuClockSched = 2
	if _, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(^pid<<3|cpuClockSched), uintptr(unsafe.Pointer(&onCPU)), 0); errno != 0 {
		return false
	}
	totals := usage{onCPUNanoseconds: uint64(onCPU.Nano())}
	if p.known && totals[onCPUNanoseconds] == p.totals[onCPUNanoseconds] {
		return true // it has not run, so nothing else has changed
	}
	var fields [14]uint64 // those after the state, from ppid to cstime
	state, rest := readState(p.stat)
	parseNumbers(fields[:], rest)
	io, _ := p.io.read()
	totals[majorFaults], totals[userTicks], totals[kernelTicks], totals[reapedTicks] = fields[8], fields[10], fields[11], fields[12]+fields[13]
	totals[bytesRead], _ = valueAfter(io, "\nread_bytes: ")
	totals[bytesWritten], _ = valueAfter(io, "\nwrite_bytes: ")
	for i, total := range totals {
		if p.known && total > p.totals[i] {
			gained[i] += total - p.totals[i]
		}
	}
	p.totals, p.known, p.stopped = totals, true, state == 'T' || state == 't'
	return true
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

func (p *threadPoller) pollThreads(tick Tick) (inIO time.Duration) {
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
		process := p.processes[thread.pid]
		waited, blocked := thread.poll(tick, p.age, process.io == nil || p.age-process.lastIO < busyFor)
		p.waits.add(waited)
		inIO += blocked
	}
	return inIO
}

// poll reads schedstat, "ns on a CPU, ns waiting for one, turns", where a wait shows only once it ends.
func (t *polledThread) poll(tick Tick, age time.Duration, usesDisk bool) (runnable, inIO time.Duration) {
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
		runnable = max(booked, t.waiting-tick.Elapsed) - t.reported
		t.waiting, t.reported, t.lastRan = 0, 0, age
	}
	if ran && !usesDisk {
		return runnable, 0
	}
	switch state, _ := readState(t.stat); {
	case state == 'R' && !ran:
		// It may have woken just now, so a wait is left for the kernel to measure, unless that would be too late.
		if t.waiting, t.lastRan = t.waiting+tick.Elapsed, age; t.waiting >= time.Second {
			runnable, t.reported = t.waiting-t.reported, t.waiting
		}
	case state == 'D':
		t.lastRan = age
		return runnable, tick.Elapsed
	}
	return runnable, 0
}
