//go:build linux

package lab

import (
	"embed"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	"millisight/runner/fault"
)

// firstPort is below the kernel's range for outgoing connections.
const firstPort = 10000

//go:embed conf
var conf embed.FS

// Server is a running server, with its children.
type Server struct {
	// Name is the component's name.
	Name string
	// Port is open on every address of the namespace, in IPv4 and IPv6.
	Port int
	// Socket is the path of a Unix socket that serves the same, if the server has one.
	Socket string
	Cgroup *fault.Cgroup

	tb   testing.TB
	dir  string
	user *syscall.Credential
	argv []string
	// quit is the signal that ends the server and its children at once.
	quit    syscall.Signal
	process *os.Process
	exited  chan struct{}
}

func newServer(tb testing.TB, name string) *Server {
	tb.Helper()
	dir := Dir(tb)
	return &Server{
		Name: name, Port: newPort(), Socket: filepath.Join(dir, "socket"), Cgroup: NewCgroup(tb),
		tb: tb, dir: dir, quit: syscall.SIGKILL,
	}
}

// newPort returns a port that is free, since the namespace is the lab's own.
func newPort() int { return firstPort + int(serial.Add(1))%firstPort }

// Loopback returns the IPv4 loopback address with port.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// PID returns the id of the server's first process.
func (s *Server) PID() int { return s.process.Pid }

// Address returns the server's IPv4 loopback address.
func (s *Server) Address() string { return Loopback(s.Port) }

// URL returns the HTTP URL of path on the server.
func (s *Server) URL(path string) string { return "http://" + s.Address() + path }

// Restart ends the server and starts it again, as a new process on the same port.
func (s *Server) Restart() {
	s.tb.Helper()
	s.stop()
	s.launch()
}

// command returns a command that runs as the server's user and cannot outlive the tests.
func (s *Server) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user, Pdeathsig: s.quit}
	return cmd
}

// start runs argv until the test ends, and returns once the server listens.
func (s *Server) start(argv ...string) {
	s.tb.Helper()
	s.argv = argv
	s.tb.Cleanup(s.stop)
	s.launch()
}

func (s *Server) launch() {
	s.tb.Helper()
	log, err := os.Create(filepath.Join(s.dir, "output"))
	Check(s.tb, err)
	defer log.Close()
	cmd := s.command(s.argv...)
	cmd.Stdout, cmd.Stderr = log, log
	Check(s.tb, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Servers end by signal.
		close(exited)
	}()
	s.await("listens", func() error {
		conn, err := net.Dial("tcp", s.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	Check(s.tb, s.Cgroup.Add(s.PID()))
}

// await polls until try succeeds, and shows the server's output if it never does.
func (s *Server) await(what string, try func() error) {
	s.tb.Helper()
	deadline := time.After(patience)
	for err := try(); err != nil; err = try() {
		select {
		case <-time.After(pollInterval):
			continue
		case <-s.exited:
		case <-deadline:
		}
		output, _ := os.ReadFile(filepath.Join(s.dir, "output"))
		s.tb.Fatalf("gave up waiting until %s %s: %v\n%s", s.Name, what, err, output)
	}
}

func (s *Server) stop() {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(s.quit) // It may have exited already.
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.tb.Errorf("%s ignored %v: killing it (%v)", s.Name, s.quit, s.process.Kill())
	}
}

// render writes the template of the same base name in conf to path, below the server's folder.
func (s *Server) render(path string, values any) string {
	s.tb.Helper()
	parsed, err := template.ParseFS(conf, "conf/"+filepath.Base(path))
	Check(s.tb, err)
	var text strings.Builder
	Check(s.tb, parsed.Execute(&text, values))
	path = filepath.Join(s.dir, path)
	Check(s.tb, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(s.tb, os.WriteFile(path, []byte(text.String()), 0o644))
	return path
}

// Component returns the value of record's --component flag that selects the server by its port.
func (s *Server) Component() string { return fmt.Sprintf("%s=port:%d", s.Name, s.Port) }
