//go:build linux

// Package process names, finds and places the processes of an experiment.
package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Tree returns pid and its descendants, parents first. It refuses a process
// that is neither the caller nor started by it, directly or not.
func Tree(pid int) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil { // It may have exited since it was listed.
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	descend := func(root int) []int {
		tree := []int{root}
		for i := 0; i < len(tree); i++ {
			tree = append(tree, children[tree[i]]...)
		}
		return tree
	}
	if !slices.Contains(descend(os.Getpid()), pid) {
		return nil, fmt.Errorf("process %d is gone or was not started by this one", pid)
	}
	return descend(pid), nil
}

// SetName gives the calling process, and all its threads, the name that ps and the kernel show.
func SetName(name string) error {
	return eachThread(os.Getpid(), func(tid int) error {
		return os.WriteFile("/proc/self/task/"+strconv.Itoa(tid)+"/comm", []byte(name), 0)
	})
}

// Cores returns the cores on which the calling thread may run.
func Cores() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("read CPU affinity: %w", err)
	}
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// Pin confines the [Tree] of pid to cores.
func Pin(pid int, cores ...int) error {
	return eachThreadOfTree(pid, func(tid int) error { return PinThread(tid, cores...) })
}

// PinThread confines one thread to cores. Zero means the calling thread.
func PinThread(tid int, cores ...int) error {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	if err := unix.SchedSetaffinity(tid, &set); err != nil {
		return fmt.Errorf("pin to cores %v: %w", cores, err)
	}
	return nil
}

// Demote gives the [Tree] of pid the lowest priority there is. Anyone may do
// that, but only root could undo it.
func Demote(pid int) error {
	return eachThreadOfTree(pid, func(tid int) error {
		return unix.SchedSetAttr(tid, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19}, 0)
	})
}

func eachThreadOfTree(pid int, do func(tid int) error) error {
	tree, err := Tree(pid)
	if err != nil {
		return err
	}
	for _, member := range tree {
		if err := eachThread(member, do); err != nil {
			return err
		}
	}
	return nil
}

func eachThread(pid int, do func(tid int) error) error {
	threads, err := procfs.AllThreads(pid)
	if err != nil && !IsGone(err) {
		return fmt.Errorf("list the threads of process %d: %w", pid, err)
	}
	for _, thread := range threads {
		if err := do(thread.PID); err != nil && !IsGone(err) {
			return fmt.Errorf("thread %d of process %d: %w", thread.PID, pid, err)
		}
	}
	return nil
}

// IsGone reports whether err only says that a process or thread has exited.
func IsGone(err error) bool {
	return errors.Is(err, unix.ESRCH) || errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrProcessDone)
}
