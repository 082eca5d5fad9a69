package proto

import (
	"bytes"
	"encoding/json"
	"time"
)

// Location says what kind of thing stalled.
type Location string

// The locations.
const (
	InComponent Location = "component"
	InNetwork   Location = "network"
	InExternal  Location = "external"
	InHost      Location = "host"
	InClient    Location = "client"
)

// Cause says why it stalled. docs/diagnosis.md defines each.
type Cause string

// The causes.
const (
	CPUSaturation  Cause = "cpu-saturation"
	Overload       Cause = "overload"
	CPUContention  Cause = "cpu-contention"
	CPUThrottle    Cause = "cpu-throttle"
	CPUFrequency   Cause = "cpu-frequency"
	GC             Cause = "gc"
	DiskIO         Cause = "disk-io"
	DirtyFlush     Cause = "dirty-flush"
	MemoryPressure Cause = "memory-pressure"
	Blocked        Cause = "blocked"
	PoolExhaustion Cause = "pool-exhaustion"
	Frozen         Cause = "frozen"
	PacketLoss     Cause = "packet-loss"
	Unknown        Cause = "unknown"
)

// Resource returns what is contended when c is the cause.
func (c Cause) Resource() string {
	switch c {
	case CPUSaturation, Overload, CPUContention, CPUThrottle, CPUFrequency, Frozen:
		return "cpu"
	case GC, MemoryPressure, DirtyFlush:
		return "memory"
	case DiskIO:
		return "disk"
	case PacketLoss:
		return "network"
	case Blocked:
		return "lock"
	case PoolExhaustion:
		return "pool"
	default:
		return "unknown"
	}
}

// Millibottleneck is a finding: one stall, its cause and its harm.
type Millibottleneck struct {
	ID string `json:"id"`
	// Start and DurationMS bound the stall itself, not its victims.
	Start      time.Time `json:"start"`
	DurationMS float64   `json:"duration_ms"`
	Location   Location  `json:"location"`
	Place
	Resource  string `json:"resource"`
	Cause     Cause  `json:"cause"`
	Mechanism string `json:"mechanism"`
	// Culprit names the process that held the resource, if another one did.
	Culprit    string  `json:"culprit"`
	Confidence float64 `json:"confidence"`
	// Episode is shared by the recurrences of one kind of stall.
	Episode string `json:"episode"`
	// Final is false while late victims may still revise the finding.
	Final        bool          `json:"final"`
	Impact       Impact        `json:"impact"`
	Evidence     []Evidence    `json:"evidence"`
	Alternatives []Alternative `json:"alternatives"`
	Advice       string        `json:"advice"`
}

// TimeLayout is RFC 3339 with a fraction even when that is zero.
const TimeLayout = "2006-01-02T15:04:05.000000Z07:00"

// MarshalJSON writes the start in [TimeLayout].
func (m Millibottleneck) MarshalJSON() ([]byte, error) {
	type fields Millibottleneck
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		ID    string `json:"id"`
		Start string `json:"start"`
		fields
	}{m.ID, m.Start.Format(TimeLayout), fields(m)})
	return text.Bytes(), err
}

// Duration returns how long the stall lasted.
func (m *Millibottleneck) Duration() time.Duration {
	return time.Duration(m.DurationMS * float64(time.Millisecond))
}

// End returns when the stall ended.
func (m *Millibottleneck) End() time.Time { return m.Start.Add(m.Duration()) }

// Harmful reports whether the stall delayed any request.
func (m *Millibottleneck) Harmful() bool { return m.Impact.Delayed > 0 }

// Impact counts the entry-tier requests that a stall delayed.
type Impact struct {
	Delayed int64   `json:"delayed"`
	LLR     int64   `json:"llr"`
	VLRT    int64   `json:"vlrt"`
	Failed  int64   `json:"failed"`
	WorstMS float64 `json:"worst_ms"`
	// CTQO is set when a queue filled until it dropped connections.
	CTQO bool `json:"ctqo"`
	// Requests holds the ids of the slowest victims, worst first, as in the requests relation.
	Requests []string `json:"requests"`
}

// Evidence is one observation behind a finding, in a sentence.
type Evidence struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// Alternative is a cause that fits less well than the one named.
type Alternative struct {
	Cause      Cause   `json:"cause"`
	Confidence float64 `json:"confidence"`
}

// Milliseconds returns d in the unit that users see, to the microsecond.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
