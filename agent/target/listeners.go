package target

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// listener is a listening socket.
type listener struct {
	inode uint64
	// address is not valid for a Unix socket.
	address netip.AddrPort
}

func (r *Registry) netDir(inside *process) string {
	return filepath.Join(r.config.Proc, strconv.Itoa(inside.PID), "net")
}

// tcpListeners lists those in a process's network namespace.
func (r *Registry) tcpListeners(inside *process) []listener {
	return append(readListeners(filepath.Join(r.netDir(inside), "tcp")), readListeners(filepath.Join(r.netDir(inside), "tcp6"))...)
}

// readListeners reads lines such as "0: 0100007F:1F90 00000000:0000 0A ... inode".
// Listeners come first, so it stops short of the connections, which can take seconds to list.
func readListeners(path string) (listeners []listener) {
	const listenState = "0A"
	file, err := os.Open(path)
	if err != nil {
		return nil // the process has gone, or there is no IPv6
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != listenState {
			break
		}
		address, port, _ := strings.Cut(fields[1], ":")
		raw, _ := hex.DecodeString(address)
		for word := range slices.Chunk(raw[:len(raw)&^3], 4) {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		ip, _ := netip.AddrFromSlice(raw)
		number, _ := strconv.ParseUint(port, 16, 16)
		inode, _ := strconv.ParseUint(fields[9], 10, 64)
		listeners = append(listeners, listener{inode, netip.AddrPortFrom(ip.Unmap(), uint16(number))})
	}
	return listeners
}

// unixListeners lists those in the agent's network namespace.
func (r *Registry) unixListeners() (listeners []listener) {
	const accepting, stream = 1 << 16, 1
	sockets, err := r.table.fs.NetUNIX()
	if err != nil {
		return nil
	}
	for _, socket := range sockets.Rows {
		if socket.Flags&accepting != 0 && socket.Type == stream {
			listeners = append(listeners, listener{inode: socket.Inode})
		}
	}
	return listeners
}

// holders returns the processes that serve each listener, without their descendants.
func (r *Registry) holders(listeners []listener) map[listener][]*process {
	found, wanted := map[listener][]*process{}, map[uint64]listener{}
	for _, l := range listeners {
		known := r.holderCache[l]
		if len(known) > 0 && !slices.ContainsFunc(known, func(p *process) bool { return r.table.processes[p.PID] != p }) {
			found[l] = known
		} else {
			wanted[l.inode] = l
		}
	}
	if len(wanted) == 0 {
		return found
	}
	r.eachSocket(func(inode uint64, p *process) {
		if l, isWanted := wanted[inode]; isWanted && p != r.self && !slices.Contains(found[l], p) {
			found[l] = append(found[l], p)
		}
	})
	const mostCached = 1024
	if len(r.holderCache) > mostCached {
		clear(r.holderCache)
	}
	for _, l := range wanted {
		found[l] = r.outermost(found[l])
		r.holderCache[l] = found[l]
	}
	return found
}

// eachSocket calls each for at least every listening socket that a process is seen to hold.
func (r *Registry) eachSocket(each func(inode uint64, p *process)) {
	if r.config.Follower != nil && r.config.Follower.Listeners(func(inode uint64, pid int, netns uint32) {
		if p := r.table.processes[pid]; p != nil {
			p.listensIn = netns
			each(inode, p)
		}
	}) == nil {
		return
	}
	for _, p := range r.table.processes {
		targets, _ := p.FileDescriptorTargets() // none for another user's process
		for _, target := range targets {
			if number, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
				each(inode, p)
			}
		}
	}
}

func (r *Registry) outermost(holders []*process) []*process {
	// A service manager keeps a copy of a socket that it has handed on.
	served := slices.DeleteFunc(slices.Clone(holders), func(p *process) bool { return p.name == "systemd" || r.table.descends(r.self, p) })
	if len(served) == 0 {
		served = slices.DeleteFunc(holders, func(p *process) bool { return p.name == "systemd" })
	}
	outermost := slices.DeleteFunc(slices.Clone(served), func(p *process) bool {
		return slices.ContainsFunc(served, func(other *process) bool { return other != p && r.table.descends(p, other) })
	})
	slices.SortFunc(outermost, func(a, b *process) int { return a.PID - b.PID })
	return outermost
}

// namespaces returns a process in each network namespace.
func (r *Registry) namespaces() map[uint32]*process {
	if r.config.Follower != nil && os.Geteuid() != 0 {
		r.eachSocket(func(uint64, *process) {}) // for the namespaces of other users' servers
	}
	inside := map[uint32]*process{}
	for _, p := range r.table.processes {
		if netns := p.networkNamespace(); netns != 0 {
			inside[netns] = p
		}
	}
	return inside
}

// hasAddress reports whether address belongs to a process's network namespace.
func (r *Registry) hasAddress(inside *process, address netip.Addr) bool {
	name, entry := "fib_trie", "-- "+address.String()+" /32 host LOCAL"
	if address.Is6() {
		name, entry = "if_inet6", hex.EncodeToString(address.AsSlice())
	}
	content, _ := os.ReadFile(filepath.Join(r.netDir(inside), name)) // none, if the process has gone
	return strings.Contains(strings.Join(strings.Fields(string(content)), " "), entry)
}
