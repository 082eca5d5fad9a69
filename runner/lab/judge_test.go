//go:build integration && linux

package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"millisight/proto"
	"millisight/runner/fault"
	"millisight/runner/load"
)

const (
	window = 50 * time.Millisecond
	// clientOverhead is how much longer than the entry tier the client may find
	// a request, when a stall's victims are all answered at once.
	clientOverhead = 15 * time.Millisecond
	clockFormat    = "15:04:05.000"
)

// evidence is all that is known about a run. The machine may have stalls of
// its own, so what the client saw decides, not only what was injected.
type evidence struct {
	stalls []stall
	// client holds at least the requests that took proto.NoticeableWait.
	client   load.Results
	findings []proto.Millibottleneck
	// uncounted is set if the entry tier's requests cannot be told apart.
	uncounted bool
}

// judge wants each stall found once and rightly, and nothing found that the client did not feel.
func (e evidence) judge(t *testing.T) {
	t.Helper()
	t.Log(e)
	unexplained, others := e.client, slices.Clone(e.findings)
	for _, s := range e.stalls {
		if s.component == "" {
			continue
		}
		if f, ok := e.placed(t, s); ok {
			e.checkTimes(t, s, f)
			e.checkImpact(t, s, f)
		}
		others = slices.DeleteFunc(others, s.overlaps)
		unexplained = unexplained.Where(func(r load.Request) bool { return r.End().Before(s.Start) || r.Due.After(s.End) })
	}
	for _, f := range others {
		felt := unexplained.During(f.Start.Add(-window), endOf(f).Add(window)).Lasting(noticeable)
		if f.Impact.Delayed > 0 && len(felt) == 0 {
			t.Errorf("the client saw no delay during %s", describe(f))
		}
	}
}

// placed returns the one finding made of s, which must name its component and cause.
func (e evidence) placed(t *testing.T, s stall) (proto.Millibottleneck, bool) {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(e.findings), func(f proto.Millibottleneck) bool { return !s.overlaps(f) })
	if len(found) != 1 {
		t.Errorf("%s: found %d times, want once", s.name, len(found))
		return proto.Millibottleneck{}, false
	}
	f := found[0]
	if f.Location != proto.InComponent || f.Component != s.component || f.Cause != s.cause {
		t.Errorf("%s: found as %s %q %s, want %q %s", s.name, f.Location, f.Component, f.Cause, s.component, s.cause)
	}
	return f, true
}

// checkTimes holds a finding to the injected bounds, or to the client's where
// those show that the stall began or ended at another time, as under a quota,
// which bites only once it is used up.
func (e evidence) checkTimes(t *testing.T, s stall, f proto.Millibottleneck) {
	t.Helper()
	felt, ok := e.felt(s)
	if !ok {
		t.Errorf("%s: the fault delayed no request, so the test is at fault", s.name)
		return
	}
	check := func(bound string, found, injected, felt time.Time) {
		t.Helper()
		moved := felt.Sub(injected).Abs() > clientOverhead
		if found.Sub(injected).Abs() > window && (!moved || found.Sub(felt).Abs() > window) {
			t.Errorf("%s: its %s is found %v from the truth", s.name, bound, found.Sub(injected).Round(time.Millisecond))
		}
	}
	check("start", f.Start, s.Start, felt.Start)
	check("end", endOf(f), s.End, felt.End)
}

// felt returns the stall as the client saw it: from when the first of the
// requests that waited for its end was due, to when the first was answered.
func (e evidence) felt(s stall) (fault.Interval, bool) {
	waited := e.client.During(s.End.Add(-window/2), s.End.Add(-window/2)).Lasting(noticeable)
	if len(waited) == 0 {
		return fault.Interval{}, false
	}
	first := slices.MinFunc(waited, func(a, b load.Request) int { return a.End().Compare(b.End()) })
	return fault.Interval{Start: waited[0].Due, End: first.End()}, true
}

// checkImpact wants the client's counts, give or take the requests so near a
// bound that the server, which sees less of each, may put them on its other side.
func (e evidence) checkImpact(t *testing.T, s stall, f proto.Millibottleneck) {
	t.Helper()
	if e.uncounted {
		return
	}
	check := func(kind string, found int64, is func(time.Duration) bool) {
		t.Helper()
		least := len(e.client.During(s.Start, s.End).Where(func(r load.Request) bool {
			return is(r.Duration) && is(r.Duration-r.Late-clientOverhead)
		}))
		// Those that join the queue while it drains are victims too.
		most := len(e.client.During(s.Start, s.End.Add(s.Duration())).Where(func(r load.Request) bool {
			return is(r.Duration) || is(r.Duration-r.Late-clientOverhead)
		}))
		if found < int64(least) || found > int64(most) {
			t.Errorf("%s: impact.%s is %d, but the client saw %d to %d", s.name, kind, found, least, most)
		}
	}
	check("llr", f.Impact.LLR, proto.IsLLR)
	check("vlrt", f.Impact.VLRT, proto.IsVLRT)

	// Only a dropped SYN makes a request outlast so short a stall by that much.
	overflowed := len(e.client.During(s.Start, s.End).Lasting(proto.IsVLRT)) > 0
	if f.Impact.CTQO != overflowed {
		t.Errorf("%s: impact.ctqo is %v, want %v", s.name, f.Impact.CTQO, overflowed)
	}
}

func (s stall) overlaps(f proto.Millibottleneck) bool {
	return f.Start.Before(s.End) && endOf(f).After(s.Start)
}

func endOf(f proto.Millibottleneck) time.Time { return f.Start.Add(f.Duration()) }

func noticeable(d time.Duration) bool { return d >= proto.NoticeableWait }

func clock(t time.Time) string { return t.UTC().Format(clockFormat) }

func describe(f proto.Millibottleneck) string {
	return fmt.Sprintf("%s %4.0f ms  %s %q %s, culprit %q: %d delayed, %d LLR, %d VLRT, worst %.0f ms",
		clock(f.Start), f.DurationMS, f.Location, f.Component, f.Cause, f.Culprit,
		f.Impact.Delayed, f.Impact.LLR, f.Impact.VLRT, f.Impact.WorstMS)
}

// String lists the truth, the client's slow requests and the findings, by time.
func (e evidence) String() string {
	var lines []string
	add := func(at time.Time, format string, args ...any) {
		lines = append(lines, clock(at)+" "+fmt.Sprintf(format, args...))
	}
	for _, s := range e.stalls {
		add(s.Start, "%4d ms  INJECTED %s", s.Duration().Milliseconds(), s.name)
	}
	for slow := e.client.Lasting(noticeable); len(slow) > 0; {
		n := 1
		for n < len(slow) && slow[n].Due.Before(slow[n-1].End()) {
			n++
		}
		burst := slow[:n]
		add(burst[0].Due, "%4d ms  CLIENT %d slow, %d LLR, %d VLRT", burst.Quantile(1).Milliseconds(),
			n, len(burst.Lasting(proto.IsLLR)), len(burst.Lasting(proto.IsVLRT)))
		slow = slow[n:]
	}
	for _, f := range e.findings {
		lines = append(lines, describe(f))
	}
	slices.Sort(lines)
	return "what happened:\n" + strings.Join(lines, "\n")
}
