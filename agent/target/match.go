package target

import (
	"slices"

	"github.com/prometheus/procfs"
)

// selectsByAttribute reports whether a change in any process's name or cgroup could make it a member.
func (r *Registry) selectsByAttribute() bool {
	return slices.ContainsFunc(r.components, func(c *component) bool {
		return slices.ContainsFunc(c.selectors, func(s *selection) bool {
			return s.Kind != Port && (s.Kind != PID || len(c.PIDs) == 0)
		})
	})
}

// apply gives c the processes that s matches, unless another selector has chosen them.
func (r *Registry) apply(c *component, s *selection) {
	for _, p := range r.matches(s) {
		if s.first == nil {
			s.first = p
		}
		if p.chosen == 0 || p.chosen == r.command {
			p.chosen = c.id
		}
		s.matched = s.matched || p.chosen == c.id
	}
}

func (r *Registry) matches(s *selection) (matches []*process) {
	switch s.Kind {
	case Port:
		return r.listeningOn(s)
	case PID:
		return r.sameProcess(s)
	}
	for _, p := range r.table.processes {
		if p == r.self || p.chosen != 0 && p.chosen != r.command && s.matched {
			continue
		}
		if s.Kind == Comm && p.name == s.Value[:min(len(s.Value), longestComm)] ||
			s.Kind != Comm && slices.ContainsFunc(p.cgroupList(), func(c procfs.Cgroup) bool { return s.matchesCgroup(c.Path) }) {
			matches = append(matches, p)
		}
	}
	return matches
}

// listeningOn looks in the agent's network namespace and, if the port was not there at first, in every other.
func (r *Registry) listeningOn(s *selection) (matches []*process) {
	onPort := func(inside *process) []listener {
		return slices.DeleteFunc(r.tcpListeners(inside), func(l listener) bool { return int(l.address.Port()) != s.number })
	}
	var listeners []listener
	if own := r.self.networkNamespace(); s.netns == 0 || s.netns == own {
		if listeners = onPort(r.self); len(listeners) > 0 && !s.matched {
			s.netns = own
		}
	}
	if s.netns != r.self.networkNamespace() {
		for netns, inside := range r.namespaces() {
			if s.netns == 0 || s.netns == netns {
				listeners = append(listeners, onPort(inside)...)
			}
		}
	}
	for _, holders := range r.holders(listeners) {
		matches = append(matches, holders...)
	}
	s.hidden = len(listeners) > 0 && len(matches) == 0
	return matches
}

// sameProcess returns the process with the selector's pid or, once that has exited, a later one that was started in the same way.
func (r *Registry) sameProcess(s *selection) []*process {
	if s.first == nil {
		p := r.table.processes[s.number]
		if p == nil || p == r.self {
			return nil
		}
		s.name, s.fingerprint = p.name, p.fingerprint()
		return []*process{p}
	}
	if r.table.processes[s.first.PID] == s.first {
		return nil
	}
	for _, p := range r.table.processes {
		if p.name == s.name && p.chosen == 0 && !p.seen.IsZero() && p.fingerprint() == s.fingerprint {
			s.first = p
			return []*process{p}
		}
	}
	return nil
}
