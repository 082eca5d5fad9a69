package proto

import "time"

// Run describes one recording.
type Run struct {
	Name    string    `json:"run"`
	Started time.Time `json:"started"`
	// Ended is zero while the run is being written.
	Ended time.Time `json:"ended,omitzero"`
	// Window is the length of the windows in the run's relations.
	Window time.Duration `json:"window_ns"`
	// Notes say what could not be observed and what changed during the run.
	Notes []string `json:"notes,omitempty"`
	// Summary is nil until the run has been analysed to its end.
	Summary *Summary `json:"summary,omitempty"`
}

// Summary is a run's traffic at a glance.
type Summary struct {
	// Traffic is that of the entry tiers together.
	Traffic
	// Slow counts entry requests of 100 ms or more. Each is either Explained by
	// a finding, Usual for its like, or neither.
	Slow      int64 `json:"slow"`
	Explained int64 `json:"explained"`
	Usual     int64 `json:"usual"`
	// Harmful counts the findings that delayed a request, and Harmless the rest.
	Harmful  int `json:"harmful"`
	Harmless int `json:"harmless"`
	// MissedTicks and LostEvents measure the gaps in the recording.
	MissedTicks int64 `json:"missed_ticks"`
	LostEvents  int64 `json:"lost_events"`
	// Tiers lists the components that were asked something, outermost first.
	Tiers []Tier `json:"tiers"`
}

// Tier is one component's traffic and its position in the topology.
type Tier struct {
	Place
	Entry bool `json:"entry"`
	// Calls lists the components and outside addresses that it called.
	Calls []string `json:"calls"`
	Traffic
	// Messages counts what it received on multiplexed or pipelined connections.
	Messages int64 `json:"messages"`
}

// Traffic describes a set of requests.
type Traffic struct {
	Requests int64   `json:"requests"`
	Failed   int64   `json:"failed"`
	P50MS    float64 `json:"p50_ms,omitzero"`
	P99MS    float64 `json:"p99_ms,omitzero"`
	P999MS   float64 `json:"p999_ms,omitzero"`
	MaxMS    float64 `json:"max_ms,omitzero"`
	// Slowest says where the slowest 1% spent their time.
	Slowest TimeShares `json:"slowest"`
}

// TimeShares divides time spent into shares that add up to 1.
type TimeShares struct {
	Connecting float64 `json:"connecting"`
	Unread     float64 `json:"unread"`
	OnCPU      float64 `json:"on_cpu"`
	Runnable   float64 `json:"runnable"`
	Downstream float64 `json:"downstream"`
	// Other is time asleep: on a lock, a timer, a disk or a slow client.
	Other float64 `json:"other"`
}
