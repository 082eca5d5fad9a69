package collector_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"millisight/collector"
	"millisight/perfdb"
	"millisight/proto"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// record stores a simulation as the run "r". After each batch it calls watch, if given.
func record(tb testing.TB, s *simulation, watch func(*collector.Pipeline, *proto.Batch)) *perfdb.Store {
	tb.Helper()
	store, err := perfdb.Open(tb.TempDir())
	check(tb, err)
	pipeline, err := collector.Start(store, proto.Run{Name: "r", Started: origin.UTC(), Window: window})
	check(tb, err)
	s.run(func(batch *proto.Batch) {
		if check(tb, pipeline.Ingest(batch)); watch != nil {
			watch(pipeline, batch)
		}
	})
	check(tb, pipeline.Close(origin.Add(s.length).UTC()))
	return store
}

func diagnose(t *testing.T, s *simulation) (*proto.Summary, []proto.Millibottleneck) {
	t.Helper()
	d, err := collector.Diagnose(record(t, s, nil), "r", false)
	check(t, err)
	findings := d.Notable()
	slices.SortFunc(findings, func(a, b proto.Millibottleneck) int { return a.Start.Compare(b.Start) })
	return d.Run.Summary, findings
}

func describe(findings []proto.Millibottleneck) (text string) {
	for _, m := range findings {
		text += fmt.Sprintf("\n%v %v %s %s %s %+v", m.Start.Sub(origin.UTC()), m.Duration(), m.Location, m.Component, m.Cause, m.Impact)
	}
	return text
}

// expectFaults wants each found once and rightly, with the client's counts.
func expectFaults(t *testing.T, s *simulation, tolerance time.Duration) {
	t.Helper()
	_, findings := diagnose(t, s)
	if len(findings) != len(s.faults) {
		t.Fatalf("%d findings for %+v:%s", len(findings), s.faults, describe(findings))
	}
	for i, f := range s.faults {
		var llr, vlrt int64
		for _, span := range s.client {
			if span.End() > f.start() && span.Start < f.end().Add(f.lasts) {
				llr, vlrt = llr+btoi(proto.IsLLR(span.Duration)), vlrt+btoi(proto.IsVLRT(span.Duration))
			}
		}
		m := findings[i]
		if m.Location != proto.InComponent || m.Component != f.tier || m.Cause != f.cause || !s.opaque && (m.Impact.LLR != llr || m.Impact.VLRT != vlrt) ||
			m.Start.Sub(f.start().UTC()).Abs() > tolerance || m.End().Sub(f.end().UTC()).Abs() > tolerance {
			t.Errorf("%+v, with %d LLR and %d VLRT, was found as:%s", f, llr, vlrt, describe(findings[i:i+1]))
		}
	}
}

func btoi(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// everyFault returns each cause at each tier, with lengths from shortest up, and times that drift across period boundaries.
func everyFault(shortest time.Duration) (faults []fault, length time.Duration) {
	length = 3 * time.Second
	for i, cause := range []proto.Cause{proto.Frozen, proto.Blocked, proto.CPUThrottle, proto.CPUContention, proto.CPUSaturation, proto.DiskIO, proto.MemoryPressure, proto.DirtyFlush} {
		for j, name := range []string{"web", "app", "db"} {
			lasts := shortest * time.Duration([]int{1, 2, 3, 5, 12}[(3*i+j)%5])
			faults, length = append(faults, fault{name, cause, length, lasts}), length+3*lasts+3313*ms
		}
	}
	return faults, length
}

func TestEveryCauseAtEveryTier(t *testing.T) {
	for _, test := range []struct {
		rate                float64
		shortest, tolerance time.Duration
	}{{2000, 70 * ms, window}, {200, 100 * ms, window}, {30, 300 * ms, 3 * window}} {
		t.Run(fmt.Sprint(test.rate, " a second"), func(t *testing.T) {
			faults, length := everyFault(test.shortest)
			expectFaults(t, threeTiers(1, test.rate, length, faults...), test.tolerance)
		})
	}
}

func TestAStallAcrossAPeriodBoundaryIsOneFinding(t *testing.T) {
	var faults []fault
	for i, offset := range []time.Duration{-300 * ms, -150 * ms, -5 * ms, 0, 5 * ms} {
		faults = append(faults, fault{"db", proto.Blocked, time.Duration(i+1)*10*time.Second + offset, 300 * ms})
	}
	expectFaults(t, threeTiers(2, 200, time.Minute, faults...), window)
}

func TestAStallThatFillsMostOfARun(t *testing.T) {
	expectFaults(t, threeTiers(8, 200, 12*time.Second, fault{"app", proto.Frozen, time.Second, 9 * time.Second}), window)
}

func TestTwoStallsAtOnce(t *testing.T) {
	_, findings := diagnose(t, threeTiers(3, 200, 10*time.Second, fault{"db", proto.Blocked, 5000 * ms, 400 * ms}, fault{"web", proto.Frozen, 5150 * ms, 400 * ms}))
	if len(findings) != 2 || findings[0].Component != "db" || findings[1].Component != "web" {
		t.Errorf("found:%s", describe(findings))
	}
}

// slowLikes are ways in which a healthy request takes long.
func slowLikes(s *simulation) map[string]func(proto.Time) time.Duration {
	return map[string]func(proto.Time) time.Duration{
		"always 2 s":            func(proto.Time) time.Duration { return 2 * time.Second },
		"random":                func(proto.Time) time.Duration { return time.Duration(s.random.ExpFloat64() * float64(time.Second)) },
		"answered by broadcast": func(now proto.Time) time.Duration { return now.Truncate(1500 * ms).Add(1500 * ms).Sub(now) },
	}
}

func TestSlowIsNotStalled(t *testing.T) {
	for name := range slowLikes(nil) {
		for _, share := range []float64{0.005, 0.05, 0.5, 1} {
			for _, opaque := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, share %v, opaque %v", name, share, opaque), func(t *testing.T) {
					s := threeTiers(4, 200, 30*time.Second)
					s.slowShare, s.slowService, s.opaque = share, slowLikes(s)[name], opaque
					if _, findings := diagnose(t, s); len(findings) > 0 {
						t.Errorf("found:%s", describe(findings))
					}
				})
			}
		}
	}
}

func TestStallsAmongSlowLikes(t *testing.T) {
	for name := range slowLikes(nil) {
		for _, opaque := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, opaque %v", name, opaque), func(t *testing.T) {
				s := threeTiers(5, 200, 20*time.Second, fault{"db", proto.Blocked, 5100 * ms, 300 * ms}, fault{"app", proto.Frozen, 12 * time.Second, 300 * ms})
				s.slowShare, s.slowService, s.opaque = 0.05, slowLikes(s)[name], opaque
				expectFaults(t, s, window)
			})
		}
	}
}

func TestAShortStallAmongWidelyVaryingRequests(t *testing.T) {
	s := threeTiers(9, 3000, 10*time.Second, fault{"web", proto.Blocked, 5 * time.Second, 120 * ms})
	s.slowShare, s.slowService = 1, func(proto.Time) time.Duration { return 20*ms + time.Duration(s.random.ExpFloat64()*float64(40*ms)) }
	s.opaque = true
	expectFaults(t, s, window)
}

func TestAServiceThatIsAlwaysFairlySlow(t *testing.T) {
	simulate := func(rate float64, length time.Duration, faults ...fault) *simulation {
		s := threeTiers(10, rate, length, faults...)
		s.slowShare, s.slowService = 1, func(proto.Time) time.Duration { return 50*ms + time.Duration(s.random.Int64N(int64(100*ms))) }
		return s
	}
	for _, rate := range []float64{10, 30, 100} {
		if _, findings := diagnose(t, simulate(rate, 10*time.Minute)); len(findings) > 0 {
			t.Errorf("healthy at %v a second, it has:%s", rate, describe(findings))
		}
	}
	_, findings := diagnose(t, simulate(50, 20*time.Second, fault{"web", proto.Frozen, 5 * time.Second, 200 * ms}, fault{"web", proto.Blocked, 12 * time.Second, 300 * ms}))
	if len(findings) != 2 || findings[0].Impact.LLR < 8 || findings[1].Impact.LLR < 8 {
		t.Errorf("found:%s", describe(findings))
	}
}

func TestRecurringStallsAreOneEpisode(t *testing.T) {
	var faults []fault
	for at := time.Second; at < 40*time.Second; at += time.Second {
		faults = append(faults, fault{"db", proto.Blocked, at, 200 * ms})
	}
	summary, findings := diagnose(t, threeTiers(6, 200, 41*time.Second, faults...))
	if len(findings) != len(faults) || findings[0].Episode != findings[len(findings)-1].Episode || summary.Explained != summary.Slow {
		t.Errorf("%d of %d slow requests explained by:%s", summary.Explained, summary.Slow, describe(findings))
	}
}

func TestLiveAndStoredFindingsAgree(t *testing.T) {
	faults, length := everyFault(100 * ms)
	var provisional []string
	store := record(t, threeTiers(7, 200, length, faults...), func(pipeline *collector.Pipeline, batch *proto.Batch) {
		// Each fault is found within a second of its end.
		if due := slices.IndexFunc(faults, func(f fault) bool { return f.end().Add(time.Second) > batch.Watermark }); due > len(provisional) {
			progress := pipeline.Progress(nil)
			if progress.Harmful != due {
				t.Fatalf("%d findings after %d faults", progress.Harmful, due)
			}
			provisional = append(provisional, progress.Latest.ID)
		}
	})
	live, err := collector.Diagnose(store, "r", false)
	check(t, err)
	replayed, err := collector.Diagnose(store, "r", true)
	check(t, err)
	if !reflect.DeepEqual(live.Findings, replayed.Findings) || !reflect.DeepEqual(live.Run.Summary, replayed.Run.Summary) {
		t.Errorf("live:%s\n%+v\nreplayed:%s\n%+v", describe(live.Findings), live.Run.Summary, describe(replayed.Findings), replayed.Run.Summary)
	}
	for _, id := range provisional {
		if !slices.ContainsFunc(live.Findings, func(m proto.Millibottleneck) bool { return m.ID == id }) {
			t.Errorf("provisional finding %s is not among the final ones", id)
		}
	}
}
