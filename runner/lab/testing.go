//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"millisight/runner/fault"
)

const (
	// patience bounds every wait for something that should happen.
	patience     = time.Minute
	pollInterval = 10 * time.Millisecond
)

var (
	// serial makes names and ports unique.
	serial          atomic.Int32
	bringUpLoopback = sync.OnceValue(func() error { return exec.Command("ip", "link", "set", "lo", "up").Run() })
)

// Unavailable skips the test for lack of something, or fails it if CI=true.
func Unavailable(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// NeedNamespace makes sure that the test is in the lab's namespace and that loopback is up.
func NeedNamespace(tb testing.TB) {
	tb.Helper()
	if !inNamespace() {
		Unavailable(tb, "the lab needs root, to make a network namespace and cgroups")
	}
	Need(tb, "iproute2", "ip")
	Check(tb, bringUpLoopback())
}

// Need returns the path of a program, or of a file pattern's last match, that a Debian package installs.
func Need(tb testing.TB, debianPackage, name string) string {
	tb.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	matches, _ := filepath.Glob(name)
	if !filepath.IsAbs(name) || len(matches) == 0 {
		Unavailable(tb, "%s is missing: install the package %s", name, debianPackage)
	}
	return matches[len(matches)-1]
}

// Check ends the test if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Await polls until done, and ends the test if that takes too long.
func Await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Dir returns a new folder in which any user may write.
func Dir(tb testing.TB) string {
	tb.Helper()
	NeedNamespace(tb)
	dir := filepath.Join(Root(), strconv.Itoa(int(serial.Add(1))))
	Check(tb, os.Mkdir(dir, 0o777))
	Check(tb, os.Chmod(dir, 0o777))
	tb.Cleanup(func() { Check(tb, os.RemoveAll(dir)) })
	return dir
}

// NewCgroup returns a cgroup that is removed after whatever the test starts later has ended.
func NewCgroup(tb testing.TB) *fault.Cgroup {
	tb.Helper()
	NeedNamespace(tb)
	cgroup, err := fault.NewCgroup(fmt.Sprintf("%s-%d", filepath.Base(Root()), serial.Add(1)))
	Check(tb, err)
	tb.Cleanup(func() { Await(tb, "a cgroup can be removed", func() bool { return cgroup.Remove() == nil }) })
	return cgroup
}

// Nobody returns the credentials of the user who has no privileges.
func Nobody(tb testing.TB) *syscall.Credential {
	tb.Helper()
	nobody, err := user.Lookup("nobody")
	Check(tb, err)
	var credential syscall.Credential
	_, err = fmt.Sscan(nobody.Uid+" "+nobody.Gid, &credential.Uid, &credential.Gid)
	Check(tb, err)
	return &credential
}

// run runs a set-up command to its end.
func run(tb testing.TB, cmd *exec.Cmd) {
	tb.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
