package proto

import (
	"math"
	"time"
)

// LatencyBounds are the upper bounds, each included, of the latency relation's bins.
var LatencyBounds = [...]time.Duration{
	5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 3 * time.Second, 5 * time.Second,
}

// LatencyWindow describes the requests that began in one window.
type LatencyWindow struct {
	Time     Time
	Requests int64
	// Total is the sum of their response times; PIT is Total/Requests.
	Total     time.Duration
	LLR, VLRT int64
	// Bins counts each request once, under the first of LatencyBounds that
	// holds it. The last bin is for those above every bound.
	Bins [len(LatencyBounds) + 1]int64
}

// QueueWindow holds the most requests that were at a component at once in one window.
type QueueWindow struct {
	Place
	Time   Time
	Length int64
}

// ResourceWindow holds a host's or component's features in one window.
type ResourceWindow struct {
	Place
	Time     Time
	Features Features
}

// Features holds a value per [Feature]. NaN means that it was not observed.
type Features [FeatureCount]float32

// NoFeatures returns features of which none was observed.
func NoFeatures() (f Features) {
	for i := range f {
		f[i] = float32(math.NaN())
	}
	return f
}

// Derived is a stretch of a run's relations: all that can be rebuilt from its samples and spans.
type Derived struct {
	// Latency is for the entry tiers together.
	Latency          []LatencyWindow
	Queues           []QueueWindow
	Resources        []ResourceWindow
	Millibottlenecks []Millibottleneck
}
