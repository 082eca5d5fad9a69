// Package target decides which processes make up each component, and keeps
// that true as they fork, exit and restart.
//
// Make a [Registry], call [Registry.Refresh] about once a second, and pass on
// what the tracer learns. A Registry is not safe for concurrent use.
package target

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// ID numbers a component from 1, in the order that they were added.
type ID = uint8

// Component is one as it stands.
type Component struct {
	Name string
	// PIDs is sorted, and empty while the component is not running.
	PIDs []int
	// Main is the process whose Cgroups these are. When it changes, they may have been made anew.
	Main    int
	Cgroups Cgroups
}

// Follower is told of membership, so that it can filter by it.
type Follower interface {
	Assign(pid int, component ID) error
	Forget(pid int)
	// Adopt follows assignments that did not come about by inheritance.
	Adopt() error
	// Listeners lists who holds each listening socket, whoever owns them.
	Listeners(each func(inode uint64, pid int, netns uint32)) error
}

// Config says what to look for.
type Config struct {
	// Proc is where procfs is mounted.
	Proc  string
	Specs []Spec
	// Discover takes every service that listens in the agent's network namespace.
	Discover bool
	// Limit is the most components that there can be.
	Limit int
	// Follower may be nil.
	Follower Follower
	// Announced promises a call of [Registry.Listening] for each new TCP listener, which saves polling.
	Announced bool
	// Took is told what each component is when it is first found; Note, what happens to it later.
	Took, Note func(text string)
}

// Registry holds the components.
type Registry struct {
	config      Config
	table       processTable
	self        *process
	mounts      cgroupMounts
	components  []*component
	holderCache map[listener][]*process
	// command is the component of the recorded command, or 0.
	command ID
	// listenersChanged is set when a look at the listening sockets is due.
	listenersChanged bool
	// Each of these has been noted once.
	full, hidden bool
}

type component struct {
	Component
	id        ID
	selectors []*selection
	// ofCommand is set if the component is part of the command's process tree.
	ofCommand bool
	found     bool
}

// selection is a selector with what it has learnt.
type selection struct {
	Selector
	// netns is the only namespace in which a port matches, or 0 for any.
	netns uint32
	// cgroup is a cgroup selector's path, as /proc has it.
	cgroup string
	// hidden is set if the port has a listener whose process may not be inspected.
	hidden bool
	// name and fingerprint recognise a restart of the process that a pid chose.
	name        string
	fingerprint uint64
	first       *process
	matched     bool
}

// New finds the components as they are now.
func New(config Config) (*Registry, error) {
	fs, err := procfs.NewFS(config.Proc)
	if err != nil {
		return nil, fmt.Errorf("read processes: %w", err)
	}
	r := &Registry{config: config, table: processTable{fs: fs}, holderCache: map[listener][]*process{}, listenersChanged: true}
	if _, err := r.table.update(false); err != nil {
		return nil, err
	}
	self, _ := fs.Self() // has pid 0 if /proc does not show this process
	if r.self = r.table.processes[os.Getpid()]; r.self == nil || self.PID != os.Getpid() {
		return nil, fmt.Errorf("%s belongs to another pid namespace; mount this one's", config.Proc)
	}
	r.mounts = findCgroupMounts(r.self.Proc)
	for _, spec := range config.Specs {
		c := r.named(spec.Name)
		if c == nil {
			if c = r.add(spec.Name); c == nil {
				return nil, fmt.Errorf("more than %d components were given, which is the limit", config.Limit)
			}
		}
		c.selectors = append(c.selectors, &selection{Selector: spec.Selector, cgroup: r.mounts.relative(spec.Selector.Value)})
	}
	return r, r.resolve()
}

func (r *Registry) named(name string) *component {
	if i := slices.IndexFunc(r.components, func(c *component) bool { return c.Name == name }); i >= 0 {
		return r.components[i]
	}
	return nil
}

// add returns nil if there is no room.
func (r *Registry) add(name string) *component {
	if len(r.components) == r.config.Limit {
		if !r.full && len(r.config.Specs) == 0 {
			r.config.Note(fmt.Sprintf("%s and later services are left out: the limit is %d components", name, r.config.Limit))
		}
		r.full = true
		return nil
	}
	c := &component{Component: Component{Name: name}, id: ID(len(r.components) + 1)}
	r.components = append(r.components, c)
	return c
}

// Components returns them all, in the order of their ids. The caller may keep the result.
func (r *Registry) Components() []Component {
	components := make([]Component, len(r.components))
	for i, c := range r.components {
		components[i] = c.Component
	}
	return components
}

// Unmatched returns an error that explains each given selector that has never matched a process.
func (r *Registry) Unmatched() error {
	var problems []error
	for _, c := range r.components {
		for _, s := range c.selectors {
			why := s.whyUnmatched()
			switch {
			case s.matched:
				continue
			case s.hidden:
				why = "the process that listens there is another user's, or outside this pid namespace; use sudo, or select it with pid: or comm:"
			case s.first != nil:
				why = "its processes already belong to " + r.components[s.first.chosen-1].Name
			}
			problems = append(problems, fmt.Errorf("%s=%s matches nothing: %s", c.Name, s.Selector, why))
		}
	}
	return errors.Join(problems...)
}

// Refresh catches up with the host's processes.
func (r *Registry) Refresh() error {
	if len(r.components) == 0 && !r.config.Discover {
		return nil
	}
	if err := r.updateTable(); err != nil {
		return err
	}
	return r.resolve()
}

func (r *Registry) updateTable() error {
	gone, err := r.table.update(r.selectsByAttribute())
	for _, p := range gone {
		if p.assigned != 0 && r.config.Follower != nil {
			r.config.Follower.Forget(p.PID)
		}
		// A daemon exits after forking the process that will serve its sockets.
		r.listenersChanged = r.listenersChanged || p.isMain
	}
	return err
}

// resolve applies the selectors, and then passes membership down to descendants.
func (r *Registry) resolve() error {
	const pollListenersEvery = 3
	// Nothing announces a Unix listener.
	look := r.listenersChanged || (!r.config.Announced || r.config.Discover) && r.table.round%pollListenersEvery == 0
	r.listenersChanged = false
	for _, c := range r.components {
		for _, s := range c.selectors {
			if s.Kind != Port || look || len(c.PIDs) == 0 && !r.config.Announced {
				r.apply(c, s)
			}
		}
	}
	r.inherit()
	if look {
		r.discover()
		r.inherit()
	}
	return r.publish()
}

func (r *Registry) inherit() {
	done := make(map[*process]bool, len(r.table.processes))
	var resolve func(p *process) ID
	resolve = func(p *process) ID {
		if p == nil || p == r.self {
			return 0
		}
		if !done[p] {
			done[p] = true
			if p.chosen != 0 {
				p.component = p.chosen
			} else if inherited := resolve(r.table.processes[p.parent]); inherited != 0 {
				p.component = inherited // an orphan keeps what it had
			}
		}
		return p.component
	}
	for _, p := range r.table.processes {
		resolve(p)
	}
}

// publish tells the follower what has changed, and updates the components.
func (r *Registry) publish() error {
	members := make([][]int, len(r.components)+1)
	var problems []error
	adopt := false
	for pid, p := range r.table.processes {
		if p.component != 0 {
			members[p.component] = append(members[p.component], pid)
		}
		if p.component != p.assigned && r.config.Follower != nil {
			parent := r.table.processes[p.parent]
			adopt = adopt || p.assigned != 0 || parent == nil || parent.component != p.component
			problems = append(problems, r.config.Follower.Assign(pid, p.component))
		}
		p.assigned = p.component
	}
	if adopt {
		problems = append(problems, r.config.Follower.Adopt())
	}
	for _, c := range r.components {
		slices.Sort(members[c.id])
		r.update(c, members[c.id])
	}
	return errors.Join(problems...)
}

func (r *Registry) update(c *component, pids []int) {
	before := c.PIDs
	c.PIDs = pids
	if len(pids) == 0 {
		if len(before) > 0 && !c.ofCommand {
			r.config.Note(c.Name + " exited during the run")
		}
		return
	}
	main := r.table.processes[pids[max(0, slices.IndexFunc(pids, func(pid int) bool { return r.table.processes[pid].chosen != 0 }))]]
	main.isMain, c.Main = true, main.PID
	c.Cgroups = r.mounts.own(main.cgroupList(), r.self.cgroupList())
	survived := slices.ContainsFunc(before, func(pid int) bool {
		_, found := slices.BinarySearch(pids, pid)
		return found
	})
	switch {
	case !c.found:
		c.found = true
		r.config.Took(describe(c, main))
	case !survived && !c.ofCommand:
		r.config.Note(fmt.Sprintf("%s restarted as pid %d, and was followed", c.Name, main.PID))
	}
}

func describe(c *component, main *process) string {
	facts := []string{fmt.Sprintf("%s, pid %d", printable(main.name), main.PID)}
	if others := len(c.PIDs) - 1; others > 0 {
		facts[0] += fmt.Sprintf(" and %d more", others)
	}
	for _, s := range c.selectors {
		if s.Kind != PID {
			facts = append(facts, s.String())
		}
	}
	return c.Name + " (" + strings.Join(facts, ", ") + ")"
}
