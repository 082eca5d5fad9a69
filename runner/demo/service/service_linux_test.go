package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"millisight/proto"
	"millisight/runner/load"
)

func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) > 1 && os.Args[1] == TierCommand:
		err = RunTier(os.Args[2:])
	case len(os.Args) > 1 && os.Args[1] == "parent":
		err = startAndWaitToBeKilled()
	default:
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startAndWaitToBeKilled() error {
	s, err := Start(context.Background(), Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	fmt.Println(s.web.PID, s.app.PID, s.db.PID)
	time.Sleep(time.Minute)
	return nil
}

func TestExercise(t *testing.T) {
	if testing.Short() {
		t.Skip("the exercise takes 17 s")
	}
	var spans []proto.Span
	s, err := Start(t.Context(), Config{Report: func(more []proto.Span) { spans = append(spans, more...) }})
	if err != nil {
		t.Fatal(err)
	}
	result, err := s.Exercise(t.Context())
	s.Close()
	if err != nil {
		t.Fatal(err)
	}
	if failed := result.Requests.Where(load.Request.Failed); len(failed) > 0 {
		t.Fatalf("%d requests failed, the first: %+v", len(failed), failed[0])
	}
	if len(result.Stalls) != len(s.plan()) {
		t.Fatalf("injected %+v", result.Stalls)
	}

	for _, stall := range result.Stalls {
		victims := result.Requests.During(stall.Start, stall.Start.Add(stall.Duration))
		llr, vlrt := len(victims.Lasting(proto.IsLLR)), len(victims.Lasting(proto.IsVLRT))
		t.Logf("%s %s for %v: of %d requests, %d LLR, %d VLRT, worst %v",
			stall.Component, stall.Description, stall.Duration, len(victims), llr, vlrt, victims.Quantile(1))
		if llr+vlrt < 10 {
			t.Errorf("%s %s, yet only %d requests were slow", stall.Component, stall.Description, llr+vlrt)
		}
	}
	checkLinks(t, spans, len(result.Requests))
	checkUnread(t, spans, result.Stalls[0])
	checkOverflow(t, spans, result.Stalls[3])
}

// checkLinks checks that each request passed through all tiers, and that both ends of a call agree.
func checkLinks(t *testing.T, spans []proto.Span, requests int) {
	t.Helper()
	served := map[uint64]proto.Span{}
	for _, span := range spans {
		if span.Kind == proto.Request {
			served[span.ID] = span
		}
	}
	if len(served) != 3*requests || len(spans) != 5*requests {
		t.Errorf("%d requests made %d spans, %d of them requests", requests, len(spans), len(served))
	}
	for _, call := range spans {
		if call.Kind != proto.Call {
			continue
		}
		parent, callee := served[call.Parent], served[call.ID]
		if parent.Component != call.Component || parent.Downstream != call.Duration ||
			callee.Component != call.Peer || callee.Peer != call.Component || callee.Parent != call.Parent ||
			callee.Connecting != call.Connecting || callee.ResentSYNs != call.ResentSYNs ||
			callee.Start < call.Start || callee.End() > call.End() {
			t.Fatalf("the call\n%+v\ndoes not fit its parent\n%+v\nand its callee\n%+v", call, parent, callee)
		}
	}
}

func checkUnread(t *testing.T, spans []proto.Span, frozen Stall) {
	t.Helper()
	if !slices.ContainsFunc(spans, func(span proto.Span) bool {
		return span.Component == frozen.Component && span.Unread > frozen.Duration/2 &&
			span.Start.UTC().Sub(frozen.Start).Abs() < frozen.Duration
	}) {
		t.Errorf("no request lay unread while %s was stopped", frozen.Component)
	}
}

func checkOverflow(t *testing.T, spans []proto.Span, overflow Stall) {
	t.Helper()
	var resent int
	for _, span := range spans {
		if span.Kind != proto.Request || span.ResentSYNs == 0 {
			continue
		}
		resent++
		// The short backlog outlasts the stall by as much again.
		if span.Connecting < 900*time.Millisecond || span.Start.UTC().Sub(overflow.Start).Abs() > 3*overflow.Duration {
			t.Errorf("the overflow at %v does not explain %+v", overflow.Start, span)
		}
	}
	if resent < 10 {
		t.Errorf("only %d requests had a SYN dropped", resent)
	}
}

func TestExerciseEndsWithItsContext(t *testing.T) {
	s, err := Start(t.Context(), Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if result, err := s.Exercise(ctx); !errors.Is(err, context.DeadlineExceeded) || len(result.Stalls) > 0 {
		t.Errorf("got %+v and %v, want no stall and the deadline", result.Stalls, err)
	}
}

func TestTiersDieWithTheirParent(t *testing.T) {
	parent := exec.Command(os.Args[0], "parent")
	stdout, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var pids [3]int
	_, err = fmt.Fscan(stdout, &pids[0], &pids[1], &pids[2])
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if err != nil {
		t.Fatal(err)
	}
	for _, pid := range pids {
		for deadline := time.Now().Add(10 * time.Second); alive(pid); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("process %d outlived its parent", pid)
			}
		}
	}
}

func alive(pid int) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := p.Stat()
	return err == nil && stat.State != "Z"
}

func TestRunTierRefusesOtherArguments(t *testing.T) {
	for _, args := range [][]string{nil, {"web"}, {"cache", "0"}, {"web", "port"}} {
		if RunTier(args) == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}
