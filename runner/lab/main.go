//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"millisight/runner/fault"
)

// rootEnv names the folder for everything the lab writes. It is set only inside the namespace.
const rootEnv = "MILLISIGHT_LAB_ROOT"

// Injector injects faults from a test binary whose TestMain calls [Main].
var Injector = fault.Injector{HolderArgs: []string{"fault-holder"}}

// roles are what the test binary can be besides the tests, by first argument.
var roles = map[string]func(args []string) error{
	Injector.HolderArgs[0]: func([]string) error { return fault.RunHolder() },
	serviceRole:            runService,
	idleRole:               runIdle,
}

// Main runs the tests in a new network namespace, and returns the exit status.
func Main(m *testing.M) int {
	var err error
	switch {
	case len(os.Args) > 1 && roles[os.Args[1]] != nil:
		err = roles[os.Args[1]](os.Args[2:])
	case inNamespace():
		return m.Run()
	default:
		if err = runInNamespace(); errors.Is(err, os.ErrPermission) {
			return m.Run() // Each test will say what it needs.
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return 0
}

func inNamespace() bool { return Root() != "" }

// Root returns a folder that any user may enter and that goes when the tests end.
func Root() string { return os.Getenv(rootEnv) }

// runInNamespace runs this program again, and tidies up even if that crashes or times out.
func runInNamespace() error {
	root, err := os.MkdirTemp("", "millisight-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	program, err := os.Executable()
	if err := errors.Join(err, os.Chmod(root, 0o755)); err != nil {
		return err
	}

	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends.
	tests := exec.Command(program, os.Args[1:]...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Env = append(os.Environ(), rootEnv+"="+root)
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	signals := make(chan os.Signal, 1)
	if err := tests.Start(); err != nil {
		return err
	}
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	go func() { _ = tests.Process.Signal(<-signals) }()
	defer removeCgroups(filepath.Base(root))
	return tests.Wait()
}

// removeCgroups removes the lab's remaining cgroups, as the servers in them exit.
func removeCgroups(prefix string) {
	deadline := time.Now().Add(patience)
	for _, pattern := range []string{"/sys/fs/cgroup/", "/sys/fs/cgroup/*/"} {
		folders, _ := filepath.Glob(pattern + prefix + "-*")
		for _, folder := range folders {
			for errors.Is(os.Remove(folder), syscall.EBUSY) && time.Now().Before(deadline) {
				time.Sleep(pollInterval)
			}
		}
	}
}
