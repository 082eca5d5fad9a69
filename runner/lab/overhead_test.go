//go:build integration && linux

package lab_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"millisight/runner/fault/process"
	"millisight/runner/lab"
	"millisight/runner/load"
)

const (
	// moderateRate keeps the three tiers about a third of a core busy.
	moderateRate = 1000
	// startUp is left out of every measure of CPU.
	startUp = time.Second
	// roomyBacklog keeps a hiccup from becoming a one-second request.
	roomyBacklog = 1024
)

// roundLength spans one sealing of the run's data.
func roundLength() time.Duration {
	if testing.Short() {
		return time.Second
	}
	return 10 * time.Second
}

func rounds() int {
	if testing.Short() {
		return 1
	}
	return 5
}

// interleave runs a and b in the order a b, b a, a b and so on, so that drift
// favours neither, and returns their figures round by round.
func interleave(a, b func() float64) (as, bs figures) {
	for round := range rounds() {
		if round%2 == 0 {
			as = append(as, a())
		}
		bs = append(bs, b())
		if round%2 == 1 {
			as = append(as, a())
		}
	}
	return as, bs
}

// figures holds a figure for each round.
type figures []float64

func (f figures) median() float64 { return slices.Sorted(slices.Values(f))[len(f)/2] }

func (f figures) String() string {
	return fmt.Sprintf("%.4g (%.4g to %.4g)", f.median(), slices.Min(f), slices.Max(f))
}

// over divides round by round.
func (f figures) over(g figures) (ratios figures) {
	for i := range f {
		ratios = append(ratios, f[i]/g[i])
	}
	return ratios
}

// report prints the median and range of a figure beside its target.
func report(b *testing.B, f figures, unit, target string) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(f.median(), unit)
	b.Logf("%s: %v; target: %s", unit, f, target)
}

// cpuTime returns the exact CPU time of the processes, with all their threads.
func cpuTime(b *testing.B, pids []int) (total time.Duration) {
	b.Helper()
	for _, pid := range pids {
		var used unix.Timespec
		// This is the clock that clock_getcpuclockid(3) names.
		lab.Check(b, unix.ClockGettime(int32(^pid<<3|2), &used))
		total += time.Duration(used.Nano())
	}
	return total
}

// meter starts measuring the processes, and returns a function that gives their use in percent of a core.
func meter(b *testing.B, pids ...int) (percent func() float64) {
	b.Helper()
	start, before := time.Now(), cpuTime(b, pids)
	return func() float64 { return 100 * float64(cpuTime(b, pids)-before) / float64(time.Since(start)) }
}

func steadyCPU(b *testing.B, pid int) float64 {
	b.Helper()
	time.Sleep(startUp)
	percent := meter(b, pid)
	time.Sleep(roundLength())
	return percent()
}

func recordIdle(m *millisight, idle *lab.Server, args ...string) *invocation {
	m.tb.Helper()
	return m.recordWith(append(args, "--component", fmt.Sprint("idle=pid:", idle.PID()))...)
}

func BenchmarkSamplingCPU(b *testing.B) {
	collectl := lab.Need(b, "collectl", "collectl")
	idle := lab.StartIdle(b, 0)
	ours, theirs := interleave(func() float64 {
		recording := recordIdle(newMillisight(b), idle)
		defer recording.stop()
		return steadyCPU(b, recording.pid())
	}, func() float64 {
		cmd := exec.Command(collectl, "-sCDmnt", "-i.05", "-oTm", "-P")
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		lab.Check(b, cmd.Start())
		defer func() {
			lab.Check(b, cmd.Process.Kill())
			_ = cmd.Wait() // It reports the kill.
		}()
		return steadyCPU(b, cmd.Process.Pid)
	})
	b.Logf("percent of a core at 50 ms: millisight %v, collectl %v", ours, theirs)
	report(b, ours.over(theirs), "x-collectl", "at most 0.3")
}

func BenchmarkMissedTicksAt10ms(b *testing.B) {
	m := newMillisight(b)
	length := 3 * roundLength()
	recordIdle(m, lab.StartIdle(b, 0), "--interval", "10ms", "--duration", length.String()).succeed()
	summary := m.diagnose().Summary
	if summary == nil {
		b.Fatal("the diagnosis has no summary")
	}
	report(b, figures{float64(summary.MissedTicks)}, "missed-ticks", fmt.Sprintf("none of %d", length/(10*time.Millisecond)))
}

func sendModerateLoad(b *testing.B, s *lab.Server, d time.Duration) load.Results {
	b.Helper()
	config := getting(s.URL("/"))
	config.Rate, config.Duration = moderateRate, d
	results, err := load.Run(b.Context(), config)
	lab.Check(b, err)
	if failed := results.Where(load.Request.Failed); len(failed) > 0 {
		b.Fatalf("%d requests failed, the first: %+v", len(failed), failed[0])
	}
	return results
}

// onAndOff interleaves rounds with and without a recording of the servers.
// A round is given the recorder's process id, if there is one.
func onAndOff(b *testing.B, servers []*lab.Server, round func(recorder ...int) float64) (on, off figures) {
	return interleave(func() float64 {
		recording := newMillisight(b).record(servers...)
		defer recording.stop()
		return round(recording.pid())
	}, func() float64 { return round() })
}

// BenchmarkTracingCPU takes many short rounds, since the machine's own speed drifts by more than the figure.
func BenchmarkTracingCPU(b *testing.B) {
	stack := startThreeTiers(b, roomyBacklog)
	var tiers []int
	var components []string
	for _, s := range stack.servers() {
		tree, err := process.Tree(s.PID())
		lab.Check(b, err)
		tiers, components = append(tiers, tree...), append(components, "--component", fmt.Sprint(s.Name, "=pid:", s.PID()))
	}
	sendModerateLoad(b, stack.nginx, roundLength()) // lets the JVM finish compiling
	const off, sampling, tracing = 0, 1, 2
	var total, ofTiers, ofRecorder [3]figures
	round := func(mode int) {
		var recorder []int
		if mode != off {
			recording := newMillisight(b).recordWith(append(components, fmt.Sprint("--no-tracing=", mode == sampling))...)
			defer recording.stop()
			recorder = append(recorder, recording.pid())
		}
		sendModerateLoad(b, stack.nginx, startUp/2)
		// Hooks on arriving packets run on the sender's time, so the client counts too.
		tiersUse, clientUse, recorderUse := meter(b, tiers...), meter(b, os.Getpid()), meter(b, recorder...)
		sendModerateLoad(b, stack.nginx, roundLength()/3)
		ofTiers[mode], ofRecorder[mode] = append(ofTiers[mode], tiersUse()), append(ofRecorder[mode], recorderUse())
		total[mode] = append(total[mode], tiersUse()+clientUse()+recorderUse())
	}
	for i := range 3 * 3 * rounds() {
		round((i + i/3) % 3)
	}
	added := func(with, without int) (percent figures) {
		for i := range total[with] {
			percent = append(percent, 100*(total[with][i]-total[without][i])/ofTiers[off][i])
		}
		return percent
	}
	b.Logf("percent of a core at %d requests/s: the stack alone %v; the recorder, sampling %v and tracing too %v",
		moderateRate, ofTiers[off], ofRecorder[sampling], ofRecorder[tracing])
	report(b, added(tracing, sampling), "%-added-by-tracing", "at most 2, of the stack's own CPU")
	report(b, added(tracing, off), "%-added-in-all", "none")
}

func BenchmarkStaticRepliesFlatOut(b *testing.B) {
	nginx := lab.StartNginx(b, lab.NginxConfig{})
	wrk := lab.Wrk{URL: nginx.URL("/"), Connections: 32, Duration: roundLength()}
	var miscounted figures
	on, off := interleave(func() float64 {
		m := newMillisight(b)
		recording := m.record(nginx)
		result := wrk.Run(b)
		recording.stop()
		miscounted = append(miscounted, 100*math.Abs(float64(m.requestCounts()[nginx.Name])/float64(result.Requests)-1))
		return result.PerSecond
	}, func() float64 { return wrk.Run(b).PerSecond })
	b.Logf("requests/s: on %v, off %v", on, off)
	report(b, on.over(off), "throughput-kept", "at least 0.85")
	report(b, miscounted, "%-miscounted", "at most 0.1")
}

func BenchmarkTailLatency(b *testing.B) {
	stack := startThreeTiers(b, roomyBacklog)
	compare := func(b *testing.B) {
		on, off := onAndOff(b, stack.servers(), func(...int) float64 {
			sendModerateLoad(b, stack.nginx, startUp)
			return sendModerateLoad(b, stack.nginx, roundLength()).Quantile(0.999).Seconds() * 1000
		})
		report(b, off, "p99.9-ms-off", "none")
		report(b, on, "p99.9-ms-on", "within the range of the rounds with the agent off")
	}
	b.Run("quiet-host", compare)
	b.Run("crowded-host", func(b *testing.B) {
		const threads, cgroups = 4000, 2000
		lab.StartIdle(b, threads)
		for range cgroups {
			lab.NewCgroup(b)
		}
		compare(b)
	})
}
