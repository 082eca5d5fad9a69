package sample

import (
	"math"
	"time"

	"millisight/proto"
)

// Tick is the stretch of time that one reading covers. It is zero for a first reading.
type Tick struct {
	// Start and Interval are aligned to the clock. After missed ticks, Interval spans them all.
	Start    proto.Time
	Interval time.Duration
	// Elapsed is the true time between the readings.
	Elapsed time.Duration
}

// End returns where the next tick starts.
func (t Tick) End() proto.Time { return t.Start.Add(t.Interval) }

// Percent returns d as a share of the tick.
func (t Tick) Percent(d time.Duration) float64 { return 100 * float64(d) / float64(t.Elapsed) }

// PerSecond returns n as a rate.
func (t Tick) PerSecond(n float64) float64 { return n / t.Elapsed.Seconds() }

// Table gathers samples between batches.
type Table struct {
	host   string
	filled []*Series
	// passing has the series that come and go with processes.
	passing map[proto.SeriesKey]*Series
}

func newTable(host string) *Table {
	return &Table{host: host, passing: map[proto.SeriesKey]*Series{}}
}

// Series is where one metric's values are added.
type Series struct {
	proto.Series
	table *Table
}

// Series returns a new series, for the caller to keep. An empty component means the host.
func (t *Table) Series(component, metric, labels string) *Series {
	key := proto.SeriesKey{Place: proto.Place{Host: t.host, Component: component}, Metric: metric, Labels: labels}
	return &Series{proto.Series{SeriesKey: key}, t}
}

// Passing is Series for one that the caller will not keep.
func (t *Table) Passing(component, metric, labels string) *Series {
	series := t.Series(component, metric, labels)
	if known := t.passing[series.SeriesKey]; known != nil {
		return known
	}
	t.passing[series.SeriesKey] = series
	return series
}

// Add records the metric's value over tick.
func (s *Series) Add(tick Tick, value float64) {
	if tick.Interval <= 0 {
		return
	}
	if len(s.Points) == 0 {
		s.table.filled = append(s.table.filled, s)
	}
	// Finer digits are noise, and would not compress.
	s.Points = append(s.Points, proto.Point{Time: tick.Start, Interval: tick.Interval, Value: math.Round(value*100) / 100})
}

// Flush moves the samples into batch, reusing the memory of its old ones.
func (t *Table) Flush(batch *proto.Batch) {
	spare := batch.Series[:cap(batch.Series)]
	batch.Series = batch.Series[:0]
	for i, series := range t.filled {
		var points []proto.Point
		if i < len(spare) {
			points = spare[i].Points[:0]
		}
		batch.Series = append(batch.Series, series.Series)
		series.Points = points
	}
	t.filled = t.filled[:0]
	clear(t.passing)
}

// counter turns a total that only grows into what it gained in each tick.
type counter struct {
	*Series
	// unit multiplies the gain per second.
	unit float64
	// ceiling caps a value that coarse steps could push past what is possible.
	ceiling float64
	last    uint64
	known   bool
}

// Units for counters of time, which become percentages.
const (
	microsecondsToPercent = 1e-4
	millisecondsToPercent = 1e-1
	// The kernel reports CPU time in hundredths of a second on every architecture in use.
	jiffiesToPercent = 1
)

func (t *Table) counter(component, metric, labels string, unit float64) counter {
	return counter{Series: t.Series(component, metric, labels), unit: unit, ceiling: math.Inf(1)}
}

func (c *counter) observe(tick Tick, total uint64) {
	last, known := c.last, c.known
	c.last, c.known = total, true
	if gained, ok := gain(last, total); ok && known {
		c.Add(tick, min(c.ceiling, tick.PerSecond(float64(gained)*c.unit)))
	}
}

// gain returns how much a total grew. One that fell has wrapped, if it was near
// the top of 32 bits; otherwise it was reset, and its gain is unknown.
func gain(last, total uint64) (uint64, bool) {
	if total >= last {
		return total - last, true
	}
	wrapped := uint64(uint32(total - last))
	return wrapped, last <= math.MaxUint32 && wrapped < 1<<30
}
