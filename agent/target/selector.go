package target

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Kind is a way of choosing processes.
type Kind string

// The kinds of selector.
const (
	Port      Kind = "port"
	PID       Kind = "pid"
	Comm      Kind = "comm"
	Cgroup    Kind = "cgroup"
	Unit      Kind = "unit"
	Container Kind = "container"
)

// The kernel cuts process names to this length.
const longestComm = 15

// Selector chooses processes, their descendants, and whatever replaces them.
type Selector struct {
	Kind  Kind
	Value string
	// number is Value, for a port or pid.
	number int
}

func (s Selector) String() string { return string(s.Kind) + ":" + s.Value }

// Spec names a component and says how to find it. Several may share a name.
type Spec struct {
	Name     string
	Selector Selector
}

// ParseSpec reads NAME=KIND:VALUE.
func ParseSpec(text string) (Spec, error) {
	name, selector, found := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !found || name == "" {
		return Spec{}, errors.New("want NAME=SELECTOR, such as web=port:8080")
	}
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return Spec{}, errors.New("the name has a character that cannot be printed")
	}
	parsed, err := parseSelector(selector)
	return Spec{name, parsed}, err
}

func parseSelector(text string) (Selector, error) {
	kind, value, _ := strings.Cut(text, ":")
	s := Selector{Kind: Kind(strings.ToLower(strings.TrimSpace(kind))), Value: strings.TrimSpace(value)}
	switch s.Kind {
	case Port, PID:
		bits := map[Kind]int{Port: 16, PID: 31}[s.Kind]
		number, err := strconv.ParseUint(s.Value, 10, bits)
		if err != nil || number == 0 {
			return s, fmt.Errorf("%q is not a %s number", s.Value, s.Kind)
		}
		s.number = int(number)
	case Comm, Cgroup, Unit, Container:
		if s.Value == "" {
			return s, fmt.Errorf("%s: needs a value after the colon", s.Kind)
		}
	default:
		return s, errors.New("a selector is port:NUMBER, pid:NUMBER, comm:NAME, cgroup:PATH, unit:NAME or container:ID")
	}
	return s, nil
}

// whyUnmatched explains a selector that has found nothing.
func (s Selector) whyUnmatched() string {
	switch s.Kind {
	case Port:
		return "nothing listens on TCP port " + s.Value
	case PID:
		return "there is no process " + s.Value
	case Comm:
		return fmt.Sprintf("no process is named %q (see ps -e)", s.Value)
	case Container:
		return fmt.Sprintf("no running container's id starts with %q (give the id, not the name)", s.Value)
	default:
		return fmt.Sprintf("no process is in %s %q", s.Kind, s.Value)
	}
}

// matchesCgroup reports whether a process in the cgroup at path is chosen.
func (s *selection) matchesCgroup(path string) bool {
	if s.Kind == Cgroup {
		return s.cgroup == "/" || path == s.cgroup || strings.HasPrefix(path, s.cgroup+"/")
	}
	for part := range strings.SplitSeq(path, "/") {
		if s.Kind == Unit && (part == s.Value || part == s.Value+".service" || part == s.Value+".scope") ||
			s.Kind == Container && isContainer(part, s.Value) {
			return true
		}
	}
	return false
}

// isContainer matches the cgroup names that runtimes give, such as ID, docker-ID.scope and lxc.payload.NAME.
func isContainer(part, id string) bool {
	const shortestFullID = 32
	if part == id || part == "lxc.payload."+id {
		return true
	}
	if strings.Contains(part, "conmon") { // the container's monitor, not the container
		return false
	}
	full := strings.TrimSuffix(part[strings.LastIndexAny(part, "-:")+1:], ".scope")
	return len(full) >= shortestFullID && strings.HasPrefix(full, strings.ToLower(id))
}

// ForPID returns the selector pid:N.
func ForPID(pid int) Selector { return Selector{PID, strconv.Itoa(pid), pid} }
