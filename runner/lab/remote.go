//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Remote is a second network namespace, joined to the lab's by a veth pair.
type Remote struct {
	// LabIP is the address at which the remote reaches the lab's servers.
	LabIP     string
	namespace string
}

// NewRemote makes a remote that lasts as long as the test. There can be one at a time.
func NewRemote(tb testing.TB) *Remote {
	tb.Helper()
	NeedNamespace(tb)
	nsenter := Need(tb, "util-linux", "nsenter")
	// A namespace that is held by a process, not by a name, cannot be left behind.
	keeper := exec.Command("sleep", "infinity")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	Check(tb, keeper.Start())
	tb.Cleanup(func() {
		Check(tb, keeper.Process.Kill())
		_ = keeper.Wait() // It reports the kill.
	})
	pid := strconv.Itoa(keeper.Process.Pid)
	r := &Remote{LabIP: "192.0.2.1", namespace: "/proc/" + pid + "/ns/net"}

	run(tb, exec.Command("ip", "link", "add", "remote", "type", "veth", "peer", "name", "lab", "netns", pid))
	tb.Cleanup(func() { run(tb, exec.Command("ip", "link", "delete", "remote")) })
	run(tb, exec.Command("ip", "address", "add", r.LabIP+"/30", "dev", "remote"))
	run(tb, exec.Command("ip", "link", "set", "remote", "up"))
	run(tb, exec.Command(nsenter, "--net="+r.namespace, "ip", "address", "add", "192.0.2.2/30", "dev", "lab"))
	run(tb, exec.Command(nsenter, "--net="+r.namespace, "ip", "link", "set", "lab", "up"))
	return r
}

// Dial connects from the remote to a port of the lab.
func (r *Remote) Dial(ctx context.Context, port int) (net.Conn, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer home.Close()
	away, err := os.Open(r.namespace)
	if err != nil {
		return nil, err
	}
	defer away.Close()

	if err := unix.Setns(int(away.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("enter the remote namespace: %w", err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(r.LabIP, strconv.Itoa(port)))
	return conn, errors.Join(err, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
}
