package proto

import (
	"iter"
	"strings"
)

// Metrics that the agent writes and analysis reads by name. docs/data.md lists them all.
const (
	// MetricCPUHeld is, for a component that waited for a core, how long another process held it.
	MetricCPUHeld = "cpu.held_pct"
	// MetricBusyThread is the CPU time of a component's threads of one name, when that is large.
	MetricBusyThread = "cpu.thread_pct"
	// MetricDiskUser is the block I/O that a process submitted.
	MetricDiskUser = "disk.submitted_bytes_per_s"
	// MetricMissedTicks and MetricLostEvents count what the agent did not see.
	MetricMissedTicks = "agent.missed_ticks"
	MetricLostEvents  = "agent.lost_events"
)

var (
	labelEscaper   = strings.NewReplacer("%", "%25", ",", "%2C", "=", "%3D")
	labelUnescaper = strings.NewReplacer("%25", "%", "%2C", ",", "%3D", "=")
)

// Labels joins names and values, given in turn and sorted by name, into [SeriesKey.Labels].
func Labels(pairs ...string) string {
	var labels strings.Builder
	for i := 0; i+1 < len(pairs); i += 2 {
		if i > 0 {
			labels.WriteByte(',')
		}
		labels.WriteString(pairs[i] + "=" + labelEscaper.Replace(strings.ToValidUTF8(pairs[i+1], "?")))
	}
	return labels.String()
}

// AllLabels yields each label's name and value.
func (k SeriesKey) AllLabels() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for pair := range strings.SplitSeq(k.Labels, ",") {
			if name, value, found := strings.Cut(pair, "="); found && !yield(name, labelUnescaper.Replace(value)) {
				return
			}
		}
	}
}
