//go:build integration && linux

package lab_test

import (
	"fmt"
	"testing"
	"time"

	"millisight/runner/fault"
	"millisight/runner/lab"
)

func TestDemo(t *testing.T) {
	t.Run("root", func(t *testing.T) { judgeDemo(t, newMillisight(t)) })
	t.Run("nobody", func(t *testing.T) {
		m := newMillisight(t)
		m.user = lab.Nobody(t)
		judgeDemo(t, m)
	})
}

// judgeDemo checks places and causes. It cannot see the demo's client, so it
// cannot tell a wrong bound or an extra finding from a stall of the machine's own.
func judgeDemo(t *testing.T, m *millisight) {
	var demo diagnosis
	m.decode(&demo, "demo")
	e := evidence{findings: demo.Findings}
	for _, truth := range demo.Injected {
		e.stalls = append(e.stalls, stall{
			name: fmt.Sprint(truth.Component, " ", truth.Cause), component: truth.Component, cause: truth.Cause,
			Interval: fault.Interval{Start: truth.Start, End: truth.Start.Add(time.Duration(truth.DurationMS * float64(time.Millisecond)))},
		})
	}
	t.Log(e)

	var harmful, overflows int
	for _, s := range e.stalls {
		f, _ := e.placed(t, s)
		if f.Impact.LLR > 0 {
			harmful++
		}
		if f.Impact.CTQO && f.Impact.VLRT > 0 {
			overflows++
		}
	}
	if harmful < 4 || overflows == 0 {
		t.Errorf("%d injected stalls hurt requests and %d overflowed a queue, want at least 4 and 1", harmful, overflows)
	}
	var kept diagnosis
	if m.decode(&kept, "diagnose", demo.Run); len(kept.Findings) != len(demo.Findings) {
		t.Errorf("the kept run has %d findings, but the demo printed %d", len(kept.Findings), len(demo.Findings))
	}
}
