package perfml

import (
	"fmt"
	"slices"
	"time"

	"millisight/proto"
)

// A resource that stays saturated for longer than this is under load, not in a millibottleneck.
const longestSaturation = 5 * time.Second

// threshold says when a feature is saturated, and what that is called.
type threshold struct {
	feature proto.Feature
	level   float64
	cause   proto.Cause
	subject string
}

// Earlier thresholds claim a time from later ones.
var (
	componentThresholds = []threshold{
		{feature: proto.FrozenPercent, level: 50},
		{feature: proto.ThrottledPercent, level: 50},
		{feature: proto.MemoryWaitPercent, level: 80},
		{feature: proto.DirtyWaitPercent, level: 80},
		{feature: proto.IOWaitPercent, level: 90},
		{feature: proto.CPUPercent, level: 90},
		{feature: proto.RunQueuePercent, level: 90},
	}
	hostThresholds = []threshold{
		{proto.CPUStealPercent, 60, proto.CPUContention, "The hypervisor's share of a core"},
		{proto.CPUMaxCorePercent, 90, proto.CPUSaturation, "The busiest core"},
		{proto.DiskBusyPercent, 90, proto.DiskIO, "The busiest disk"},
		{proto.MemoryPressurePercent, 50, proto.MemoryPressure, "Memory pressure"},
	}
)

// saturations returns the saturation periods that start within wanted and are no part of a known stall.
func (s *scene) saturations(known []*stall, wanted interval) (found []*stall) {
	claimed := func(st *station, i interval, cause proto.Cause) bool {
		return slices.ContainsFunc(slices.Concat(known, found), func(other *stall) bool {
			if other.at.Host != st.Host || (interval{other.from, max(other.to, other.drained)}).widened(recoveryGap).overlap(i) == 0 {
				return false
			}
			if st.Component == "" {
				return other.cause().Resource() == cause.Resource() || other.cause() == proto.GC
			}
			// The tiers around a stall work hard when it ends.
			return other.at == st || other.impact.Delayed > 0 && i.from >= other.to.Add(-sameCauseGap)
		})
	}
	for _, hosts := range []bool{false, true} {
		for _, st := range s.stations {
			thresholds := componentThresholds
			if hosts {
				thresholds = hostThresholds
			}
			for n := 0; n < len(thresholds) && hosts == (st.Component == ""); n++ {
				for _, i := range st.saturated(thresholds[n], wanted) {
					if !claimed(st, i, thresholds[n].cause) {
						found = append(found, s.saturation(st, thresholds[n], i))
					}
				}
			}
		}
	}
	return found
}

// saturated returns the runs of windows above a threshold that start within wanted.
func (st *station) saturated(t threshold, wanted interval) (periods []interval) {
	for window, value := range st.values(t.feature, wanted.widened(longestSaturation+time.Second)) {
		if n := len(periods); value >= t.level && n > 0 && periods[n-1].to == window.from {
			periods[n-1].to = window.to
		} else if value >= t.level {
			periods = append(periods, window)
		}
	}
	return slices.DeleteFunc(periods, func(i interval) bool {
		return i.from < wanted.from || i.from >= wanted.to || i.length() < shortestStall || i.length() > longestSaturation ||
			st.usual(t.feature) > 0.7*t.level
	})
}

func (s *scene) saturation(st *station, t threshold, i interval) *stall {
	found := &stall{interval: i, at: st, location: proto.InComponent, drained: i.to, impact: impactOf(nil)}
	if st.Component != "" {
		found.sharpen()
		found.signs = s.signsOf(found)
		found.hypotheses = s.diagnoser.Diagnose(found.signs)
		return found
	}
	found.location, found.signs = proto.InHost, &Signs{}
	found.hypotheses = []Hypothesis{{
		Cause: t.cause, Score: 0.9, Evidence: fmt.Sprintf("%s was at %.0f%%, where %.0f%% is usual.", t.subject, min(100, st.mean(t.feature, i)), st.usual(t.feature)),
	}}
	return found
}
