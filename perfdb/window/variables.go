package window

import (
	"regexp"

	"millisight/proto"
)

// aggregate says how a feature combines the series that feed it, such as one for each core.
type aggregate uint8

const (
	sum aggregate = iota
	mean
	largest
	smallest
)

// variable is a resource variable: a pattern that unites like metrics, and the feature made of them.
type variable struct {
	pattern   *regexp.Regexp
	feature   proto.Feature
	aggregate aggregate
	hostOnly  bool
}

func newVariable(pattern string, feature proto.Feature, how aggregate) variable {
	return variable{pattern: regexp.MustCompile("^(" + pattern + ")$"), feature: feature, aggregate: how}
}

func hostOnly(v variable) variable {
	v.hostOnly = true
	return v
}

var variables = []variable{
	newVariable(`cpu\.busy_pct`, proto.CPUPercent, mean),
	hostOnly(newVariable(`cpu\.busy_pct`, proto.CPUMaxCorePercent, largest)),
	newVariable(`cpu\.user_pct`, proto.CPUUserPercent, mean),
	newVariable(`cpu\.kernel_pct`, proto.CPUKernelPercent, mean),
	newVariable(`cpu\.steal_pct`, proto.CPUStealPercent, largest),
	newVariable(`cpu\.mhz`, proto.CPUMinMHz, smallest),
	newVariable(`cpu\.runqueue_pct`, proto.RunQueuePercent, sum),
	newVariable(`cpu\.throttled_pct`, proto.ThrottledPercent, sum),
	newVariable(`cpu\.frozen_pct`, proto.FrozenPercent, sum),
	newVariable(`io\.wait_pct`, proto.IOWaitPercent, sum),
	newVariable(`memory\.wait_pct`, proto.MemoryWaitPercent, sum),
	newVariable(`memory\.dirty_wait_pct`, proto.DirtyWaitPercent, sum),
	newVariable(`cpu\.pressure_pct`, proto.CPUPressurePercent, sum),
	newVariable(`io\.pressure_pct`, proto.IOPressurePercent, sum),
	newVariable(`memory\.pressure_pct`, proto.MemoryPressurePercent, sum),
	newVariable(`memory\.used_bytes`, proto.MemoryBytes, mean),
	newVariable(`memory\.dirty_bytes`, proto.DirtyBytes, mean),
	newVariable(`memory\.writeback_bytes`, proto.WritebackBytes, mean),
	newVariable(`memory\.major_faults_per_s`, proto.MajorFaultsPerSecond, sum),
	newVariable(`memory\.reclaimed_pages_per_s`, proto.ReclaimedPagesPerSecond, sum),
	newVariable(`disk\.busy_pct`, proto.DiskBusyPercent, largest),
	newVariable(`disk\.queue_length`, proto.DiskQueueLength, largest),
	newVariable(`(disk|io)\.read_bytes_per_s`, proto.ReadBytesPerSecond, sum),
	newVariable(`(disk|io)\.write_bytes_per_s`, proto.WriteBytesPerSecond, sum),
	newVariable(`net\.(received|sent)_bytes_per_s`, proto.NetBytesPerSecond, sum),
	newVariable(`tcp\.retransmits_per_s`, proto.RetransmitsPerSecond, sum),
	newVariable(`tcp\.listen_drops_per_s`, proto.ListenDropsPerSecond, sum),
	newVariable(`tcp\.listen_queue_length`, proto.ListenQueueLength, largest),
	newVariable(`tcp\.listen_queue_limit`, proto.ListenQueueLimit, largest),
	newVariable(`agent\.tick_delay_ms`, proto.TickDelayMS, largest),
}

type variableKey struct {
	metric string
	host   bool
}

func (b *Builder) variablesOf(series *proto.Series) []variable {
	key := variableKey{series.Metric, series.Component == ""}
	matches, known := b.variables[key]
	if !known {
		for _, v := range variables {
			if (key.host || !v.hostOnly) && v.pattern.MatchString(key.metric) {
				matches = append(matches, v)
			}
		}
		b.variables[key] = matches
	}
	return matches
}
