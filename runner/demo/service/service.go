// Package service is the three-tier service that the demo records: web calls
// app, and app calls db. Each tier is a process of its own, a copy of the
// current program, with a fixed pool of threads that speak HTTP over loopback.
//
// Call [Start], record the [Service.Tiers], call [Service.Exercise] once, and
// then [Service.Close]. None of it needs root. The program must pass the
// arguments that follow [TierCommand] to [RunTier].
package service

import (
	"time"

	"millisight/proto"
	"millisight/runner/load"
)

// TierCommand is the first argument of every process that the service starts.
const TierCommand = "demo-tier"

// Config says how the service is observed.
type Config struct {
	// Report, if set, is given the tiers' own request events, in place of those
	// of a tracer, from the start of [Service.Exercise]. Each comes within a
	// second of its end and before [Service.Close] returns. Calls never overlap.
	Report func([]proto.Span)
}

// Tier is one of the service's processes.
type Tier struct {
	Name string
	PID  int
}

// Stall is the truth about one injected stall.
type Stall struct {
	Component   string
	Cause       proto.Cause
	Start       time.Time
	Duration    time.Duration
	Description string
}

// Result is what was done to the service and what its client saw.
type Result struct {
	Stalls   []Stall
	Requests load.Results
}
