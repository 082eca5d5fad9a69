//go:build integration && linux

package lab_test

import (
	"os"
	"testing"
	"time"

	"millisight/proto"
	"millisight/runner/fault"
	"millisight/runner/fault/process"
	"millisight/runner/lab"
)

// At 200 requests a second, Tomcat's 16 workers and backlog of 56 hold what
// arrives during a stall of the usual length, but not during an overflowing one.
const (
	tomcatWorkers   = 16
	tomcatBacklog   = 56
	overflowingStop = 450 * time.Millisecond
)

// threeTiers is nginx, Tomcat and MariaDB as Debian ships them.
type threeTiers struct {
	nginx, tomcat *lab.Server
	mariadb       lab.Database
}

func startThreeTiers(tb testing.TB, backlog int) threeTiers {
	tb.Helper()
	var s threeTiers
	s.mariadb = lab.StartMariaDB(tb)
	s.tomcat = lab.StartTomcat(tb, lab.TomcatConfig{Database: s.mariadb.Server, Workers: tomcatWorkers, Backlog: backlog})
	s.nginx = lab.StartNginx(tb, lab.NginxConfig{Upstream: s.tomcat})
	// A cold JVM stalls by itself, to load classes and compile them.
	lab.Wrk{URL: s.nginx.URL("/"), Connections: tomcatWorkers, Duration: 4 * time.Second}.Run(tb)
	return s
}

func (s threeTiers) servers() []*lab.Server {
	return []*lab.Server{s.nginx, s.tomcat, s.mariadb.Server}
}

// coreLayout sets one core aside, so that a hog there hurts only what is moved to it.
type coreLayout struct {
	all, used []int
	spare     int
}

// spareACore moves the test and all that it has started off one core, until the test ends.
func spareACore(t *testing.T) coreLayout {
	t.Helper()
	all, err := process.Cores()
	lab.Check(t, err)
	if len(all) < 2 {
		lab.Unavailable(t, "a hog needs a core of its own, and there is only one")
	}
	cores := coreLayout{all: all, used: all[:len(all)-1], spare: all[len(all)-1]}
	lab.Check(t, process.Pin(os.Getpid(), cores.used...))
	t.Cleanup(func() { lab.Check(t, process.Pin(os.Getpid(), all...)) })
	return cores
}

func TestThreeTierStalls(t *testing.T) {
	m := newMillisight(t)
	stack := startThreeTiers(t, tomcatBacklog)
	recording := m.record(stack.servers()...)
	cores := spareACore(t)
	// A user would not know which core to keep the recorder off.
	lab.Check(t, process.Pin(recording.pid(), cores.all...))

	const decoyHog, decoyWriter = "decoy-hog", "decoy-writer"
	idleCoreHog := decoy("a hog on an unused core", fault.Hog{Name: decoyHog, Core: cores.spare, RealTime: true})
	diskWriter := decoy("an unrelated disk writer", fault.DiskWriter{Name: decoyWriter, Dir: lab.Dir(t)})
	stalls := []stall{
		frozen(stack.tomcat).amid(diskWriter),
		hogged(stack.nginx, cores),
		idleCoreHog,
		throttled(stack.tomcat),
		diskWriter,
		locked(stack.mariadb, "lock tables lab.items write", "unlock tables").amid(idleCoreHog),
		// The queue that overflows is Tomcat's, in front of the tier that stalls.
		stopped(stack.mariadb.Server, overflowingStop),
	}
	finish := startLoad(t, getting(stack.nginx.URL("/")))
	injectAll(t, stalls)
	client := finish()
	recording.stop()

	findings := m.diagnose().Findings
	evidence{stalls: stalls, client: client, findings: findings}.judge(t)
	if overflow := stalls[len(stalls)-1]; len(client.During(overflow.Start, overflow.End).Lasting(proto.IsVLRT)) == 0 {
		t.Errorf("%s overflowed no queue, so the test is at fault", overflow.name)
	}
	for _, f := range findings {
		if mentions(f.Culprit, decoyHog, decoyWriter) {
			t.Errorf("a decoy got the blame for %s", describe(f))
		}
	}
	counts := m.requestCounts()
	for _, s := range []*lab.Server{stack.nginx, stack.tomcat} {
		if counts[s.Name] != int64(len(client)) {
			t.Errorf("%s has %d requests, but the client sent %d", s.Name, counts[s.Name], len(client))
		}
	}
}
