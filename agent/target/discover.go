package target

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// AddCommand makes a component for a command that is about to start. From
// then on, each process of its tree that listens becomes a component too.
func (r *Registry) AddCommand() ID {
	if c := r.add(r.freeName("command", 0)); c != nil {
		c.ofCommand, r.command = true, c.id
	}
	return r.command
}

// CommandStarted gives the command's process to its component.
func (r *Registry) CommandStarted(pid int) error {
	if err := r.updateTable(); err != nil {
		return err
	}
	if p := r.table.processes[pid]; p != nil && p.chosen == 0 {
		p.chosen = r.command
	}
	return r.resolve()
}

// Listening notes that a process has begun to listen, and reports whether that calls for a Refresh.
func (r *Registry) Listening(netns uint32, port uint16) bool {
	matters := r.command != 0 || r.config.Discover && netns == r.self.networkNamespace() || r.selectsByAttribute() ||
		slices.ContainsFunc(r.components, func(c *component) bool {
			return slices.ContainsFunc(c.selectors, func(s *selection) bool { return s.Kind == PID || s.Kind == Port && s.number == int(port) })
		})
	r.listenersChanged = r.listenersChanged || matters
	return matters
}

// Reached takes the server that a component in netns has connected to, if it is
// on this host. A Unix socket's has a pid and no address. It returns the
// server's component if that is new, and otherwise 0.
func (r *Registry) Reached(netns uint32, address netip.AddrPort, pid int) (ID, error) {
	if err := r.updateTable(); err != nil {
		return 0, err
	}
	servers := []*process{r.table.processes[pid]}
	if address.IsValid() {
		servers = r.serving(netns, address)
	}
	var taken ID
	for _, p := range servers {
		// Programs ask the system's own daemons for names and logging; those are no tier.
		if p != nil && p != r.self && p.component == 0 && (address.IsValid() || !isSystemDaemon(p)) {
			taken = r.take(p, address.Port())
		}
	}
	return taken, r.resolve()
}

func (r *Registry) serving(netns uint32, address netip.AddrPort) (servers []*process) {
	for candidate, inside := range r.namespaces() {
		local := address.Addr().IsLoopback() || address.Addr().IsUnspecified()
		if local && candidate != netns || !local && !r.hasAddress(inside, address.Addr()) {
			continue
		}
		listeners := slices.DeleteFunc(r.tcpListeners(inside), func(l listener) bool {
			return l.address != address && (l.address.Port() != address.Port() || !l.address.Addr().IsUnspecified())
		})
		for _, holders := range r.holders(listeners) {
			servers = append(servers, holders...)
		}
	}
	return servers
}

// discover takes the listeners of the namespace, or of the command's tree.
func (r *Registry) discover() {
	inside := map[uint32]*process{}
	if r.config.Discover {
		inside[r.self.networkNamespace()] = r.self
	}
	for _, p := range r.table.processes {
		if r.ofCommand(p) {
			inside[p.networkNamespace()] = p
		}
	}
	var listeners []listener
	for _, p := range inside {
		listeners = append(listeners, r.tcpListeners(p)...)
	}
	slices.SortFunc(listeners, func(a, b listener) int { return cmp.Compare(a.address.Port(), b.address.Port()) })
	if len(inside) > 0 {
		listeners = append(listeners, r.unixListeners()...)
	}
	holders := r.holders(listeners)
	for _, l := range listeners {
		if len(holders[l]) == 0 && l.address.IsValid() && r.config.Follower == nil && !r.hidden {
			r.hidden = true
			r.config.Note(fmt.Sprintf("other users' services, such as the one on port %d, are left out: use sudo, or select them with pid: or comm:", l.address.Port()))
		}
		for _, p := range holders[l] {
			wanted := r.ofCommand(p) || r.config.Discover && p.networkNamespace() == r.self.networkNamespace() && !isSystemDaemon(p)
			// A service's helper often has a control socket of its own.
			if wanted && (p.chosen == 0 || p.chosen == r.command) && (l.address.IsValid() || p.component == 0 || p.component == r.command) {
				r.take(p, l.address.Port())
			}
		}
	}
}

func (r *Registry) ofCommand(p *process) bool {
	return p.component != 0 && r.components[p.component-1].ofCommand
}

// isSystemDaemon recognises listeners whose descendants are people's sessions or the whole system.
func isSystemDaemon(p *process) bool {
	return slices.ContainsFunc([]string{"systemd", "sshd", "dbus-", "tmux", "screen", "nscd", "init", "containerd", "dockerd"}, func(prefix string) bool {
		return strings.HasPrefix(strings.ToLower(p.name), prefix)
	})
}

// take makes p a component, or part of the one that has its port and name. Port 0 is a Unix socket.
func (r *Registry) take(p *process, port uint16) ID {
	s := &selection{Selector: Selector{Port, strconv.Itoa(int(port)), int(port)}, netns: p.networkNamespace()}
	if port == 0 {
		s = &selection{Selector: ForPID(p.PID), fingerprint: p.fingerprint()}
	}
	s.name, s.first, s.matched = p.name, p, true
	i := slices.IndexFunc(r.components, func(c *component) bool {
		return slices.ContainsFunc(c.selectors, func(known *selection) bool {
			return known.Selector == s.Selector && known.netns == s.netns && known.name == s.name
		})
	})
	if i < 0 {
		c := r.add(r.freeName(printable(p.name), cmp.Or(int(port), p.PID)))
		if c == nil {
			return 0
		}
		i, c.selectors, c.ofCommand = int(c.id-1), []*selection{s}, r.ofCommand(p)
	}
	p.chosen = r.components[i].id
	r.inherit()
	return p.chosen
}

func (r *Registry) freeName(name string, number int) string {
	free := name
	for ; r.named(free) != nil; number++ {
		free = fmt.Sprintf("%s-%d", name, number)
	}
	return free
}

// printable keeps a name that a process gave itself from carrying terminal controls.
func printable(name string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.TrimSpace(name)), "unnamed")
}
