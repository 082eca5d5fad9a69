package proto

import "time"

// Time is an instant in nanoseconds since the Unix epoch.
type Time int64

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// UTC converts t back.
func (t Time) UTC() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Truncate returns the start of the epoch-aligned window of length d that holds t.
func (t Time) Truncate(d time.Duration) Time { return t - t%Time(d) }

// Place is a component on a host or, with no component, the host itself.
type Place struct {
	Host      string `json:"host"`
	Component string `json:"component"`
}

// SeriesKey identifies a series within a run.
type SeriesKey struct {
	Place
	Metric string
	// Labels is "name=value" pairs, sorted by name and joined by commas.
	Labels string
}

// Point is one sample: a metric's value over [Time, Time+Interval).
type Point struct {
	Time     Time
	Interval time.Duration
	Value    float64
}

// Series is the samples of one metric, oldest first.
type Series struct {
	SeriesKey
	Points []Point
}

// Batch is what an observer saw since its last batch. Whoever is handed one
// may read it only during that call: the observer reuses its slices.
type Batch struct {
	Series []Series
	// Spans are finished, and each is sent once.
	Spans []Span
	// Open holds the spans that may still change, as they stand now. They
	// inform live findings and are never stored; each returns later in Spans.
	Open []Span
	// Watermark promises that no later batch holds a point or span that starts before it.
	Watermark Time
}
