package target

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

func TestParseSpec(t *testing.T) {
	for text, want := range map[string]string{
		"web=port:8080": "web port:8080", "db = Unit: mariadb": "db unit:mariadb", "x=cgroup:/a=b:c": "x cgroup:/a=b:c",
		"port:8080": "NAME=SELECTOR", "=port:1": "NAME=SELECTOR", "web=8080": "a selector is", "web=port:70000": "not a port number",
		"web=pid:-1": "not a pid number", "web=comm:": "needs a value", "\x1b[2J=pid:1": "cannot be printed",
	} {
		spec, err := ParseSpec(text)
		got := spec.Name + " " + spec.Selector.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

var hybrid = cgroupMounts{
	{Root: "/", MountPoint: "/sys/fs/cgroup/cpu,cpuacct", FSType: "cgroup", SuperOptions: map[string]string{"cpu": "", "cpuacct": ""}},
	{Root: "/", MountPoint: "/sys/fs/cgroup/memory", FSType: "cgroup", SuperOptions: map[string]string{"memory": ""}},
	{Root: "/", MountPoint: "/sys/fs/cgroup/unified", FSType: "cgroup2"},
}

func TestCgroupSelectors(t *testing.T) {
	id := strings.Repeat("4f1c", 16)
	for _, test := range []struct {
		selector, path string
		want           bool
	}{
		{"cgroup:shop/db/", "/shop/db/worker", true},
		{"cgroup:/shop/db", "/shop/db2", false},
		{"cgroup:/sys/fs/cgroup/memory/shop", "/shop", true},
		{"unit:nginx", "/system.slice/nginx.service", true},
		{"unit:nginx", "/system.slice/nginx-exporter.service", false},
		{"container:4F1C4F", "/system.slice/docker-" + id + ".scope", true},
		{"container:4f1c", "/kubepods/burstable/pod1/" + id, true},
		{"container:4f1c", "/machine.slice/libpod-conmon-" + id + ".scope", false},
		{"container:web", "/lxc.payload.web/init.scope", true},
	} {
		s, err := parseSelector(test.selector)
		if got := (&selection{Selector: s, cgroup: hybrid.relative(s.Value)}).matchesCgroup(test.path); err != nil || got != test.want {
			t.Errorf("%s against %s: %v, %v", test.selector, test.path, got, err)
		}
	}
}

func TestOwnCgroups(t *testing.T) {
	in := func(cpu, memory, unified string) []procfs.Cgroup {
		return []procfs.Cgroup{{HierarchyID: 1, Controllers: []string{"cpu", "cpuacct"}, Path: cpu}, {HierarchyID: 2, Controllers: []string{"memory"}, Path: memory}, {Path: unified}}
	}
	got := hybrid.own(in("/db", "/session", "/"), in("/", "/session", "/me"))
	if want := (Cgroups{CPU: "/sys/fs/cgroup/cpu,cpuacct/db"}); got != want {
		t.Errorf("hybrid: got %+v, want %+v", got, want)
	}
	const dir = "/sys/fs/cgroup/db"
	got = cgroupMounts{{Root: "/", MountPoint: "/sys/fs/cgroup", FSType: "cgroup2"}}.own([]procfs.Cgroup{{Path: "/db"}}, []procfs.Cgroup{{Path: "/me"}})
	if want := (Cgroups{dir, dir, dir, dir}); got != want {
		t.Errorf("v2: got %+v, want %+v", got, want)
	}
}

// server starts a shell under a name of its own, with one child and the given socket.
func server(t *testing.T, program string, socket *os.File) *exec.Cmd {
	cmd := exec.Command(program, "-c", "cat 3<&-; :")
	cmd.ExtraFiles = []*os.File{socket}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close(); _ = cmd.Wait() })
	cmd.Cancel = input.Close
	return cmd
}

func TestSelectorsCoverChildrenAndFollowRestarts(t *testing.T) {
	name := fmt.Sprint("shop", os.Getpid())
	program := filepath.Join(t.TempDir(), name)
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	socket, _ := listener.File()
	defer socket.Close()

	for _, kind := range []Kind{Port, PID, Comm} {
		t.Run(string(kind), func(t *testing.T) {
			first := server(t, program, socket)
			value := map[Kind]any{Port: listener.Addr().(*net.TCPAddr).Port, PID: first.Process.Pid, Comm: name}[kind]
			spec, _ := ParseSpec(fmt.Sprintf("shop=%s:%v", kind, value))
			var notes []string
			r, err := New(Config{Proc: "/proc", Specs: []Spec{spec}, Limit: 1, Took: func(string) {}, Note: func(text string) { notes = append(notes, text) }})
			if err != nil {
				t.Fatal(err)
			}
			await := func(what string, reached func(pids []int) bool) {
				for deadline := time.Now().Add(20 * time.Second); !reached(r.Components()[0].PIDs); time.Sleep(10 * time.Millisecond) {
					if err := r.Refresh(); err != nil || time.Now().After(deadline) {
						t.Fatalf("waiting for %s: have %v, %v", what, r.Components(), err)
					}
				}
			}
			await("the process and its child", func(pids []int) bool { return len(pids) == 2 && slices.Contains(pids, first.Process.Pid) })
			_ = first.Cancel()
			await("its exit", func(pids []int) bool { return len(pids) == 0 })
			second := server(t, program, socket)
			await("its restart", func(pids []int) bool { return len(pids) == 2 && slices.Contains(pids, second.Process.Pid) })
			if len(notes) != 2 || !strings.Contains(notes[0], "exited") || !strings.Contains(notes[1], "restarted") || r.Unmatched() != nil {
				t.Errorf("notes %q, unmatched %v", notes, r.Unmatched())
			}
		})
	}
}
