package proto

import "time"

// Beat is the resolution at which arrivals and completions are counted.
const Beat = 10 * time.Millisecond

// Period is a few seconds of a run, in the form that analysis reads. Quick
// exchanges appear only as counts, so its size hardly depends on the traffic.
type Period struct {
	Start, End Time
	Window     time.Duration
	// From and To bound the windows that lie within the run.
	From, To Time
	// Places is sorted by host and component.
	Places []*PlacePeriod
}

// PlacePeriod is one host's or component's part of a [Period].
type PlacePeriod struct {
	Place
	// These have an element for each window, or none if there was nothing to put in them.
	Resources []Features
	Queue     []int64
	Latency   []LatencyWindow
	// These have an element for each [Beat], or none. They count inbound exchanges.
	Arrivals, Completions []uint32

	// Flows counts the exchanges that started in the period.
	Flows []*Flow
	// Slow holds those of them that took [NoticeableWait] or more, by start.
	Slow []Span
	// Notable holds the series that name a process or thread, or count a gap.
	Notable []Series
}

// Flow is a component's exchanges of one kind with one peer.
type Flow struct {
	Kind  SpanKind
	Peer  string
	Count int64
	// Quick counts those that are not in Slow, by their like.
	Quick map[uint32]Tally
}

// Tally counts exchanges and the time that they took.
type Tally struct {
	Count int64
	Total time.Duration
}
