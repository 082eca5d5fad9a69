package perfdb

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"millisight/proto"
)

// samplesPerGroup bounds a row group of samples, and what is held before a seal.
const samplesPerGroup = 128 << 10

// forgetAfterSeals is how long an idle series is remembered.
const forgetAfterSeals = 16

// pendingSamples holds the samples since the last seal, by series.
type pendingSamples struct {
	series map[proto.SeriesKey]*pendingSeries
	count  int
	// forgotten is the latest sealed time of any series that is not in the map.
	forgotten proto.Time
}

type pendingSeries struct {
	key    proto.SeriesKey
	points []proto.Point
	// sealed is its latest time in a segment. Only a point that is no later can be a repeat.
	sealed    proto.Time
	idleSeals int
}

func newPendingSamples(stored []segment) pendingSamples {
	p := pendingSamples{series: map[proto.SeriesKey]*pendingSeries{}, forgotten: math.MinInt64}
	for _, seg := range stored {
		p.forgotten = max(p.forgotten, seg.Last)
	}
	return p
}

func (p *pendingSamples) add(all []proto.Series) {
	for i := range all {
		s := p.series[all[i].SeriesKey]
		if s == nil {
			s = p.admit(all[i].SeriesKey)
		}
		s.points = append(s.points, all[i].Points...)
		p.count += len(all[i].Points)
	}
}

func (p *pendingSamples) admit(key proto.SeriesKey) *pendingSeries {
	mendText(&key.Host, &key.Component, &key.Metric, &key.Labels)
	if p.series[key] == nil {
		p.series[key] = &pendingSeries{key: key, sealed: p.forgotten}
	}
	return p.series[key]
}

func byTime(a, b proto.Point) int { return cmp.Compare(a.Time, b.Time) }

// dropRepeats puts each series in order and keeps only the first point that
// arrived for each time, looking into the stored segments where it has to.
func (p *pendingSamples) dropRepeats(f folder, stored []segment) error {
	late := noTimes()
	for _, s := range p.series {
		if !slices.IsSortedFunc(s.points, byTime) {
			slices.SortStableFunc(s.points, byTime)
		}
		p.keep(s, slices.CompactFunc(s.points, func(a, b proto.Point) bool { return a.Time == b.Time }))
		if len(s.points) > 0 && s.points[0].Time <= s.sealed {
			late = late.union(timeRange{s.points[0].Time, min(s.sealed, s.points[len(s.points)-1].Time)})
		}
	}
	groups := newGroupQueue(f, slices.DeleteFunc(stored, func(seg segment) bool { return !seg.overlaps(late) }))
	defer groups.close()
	var d decoder
	for {
		group, ok, err := groups.next()
		if !ok {
			return err
		}
		if group.overlaps(late) {
			batch, err := d.decode(Samples, group.rows)
			if err != nil {
				return err
			}
			p.subtract(batch.Series)
		}
		groups.release(group)
	}
}

func (p *pendingSamples) subtract(stored []proto.Series) {
	for _, old := range stored {
		if s := p.series[old.SeriesKey]; s != nil {
			p.keep(s, slices.DeleteFunc(s.points, func(point proto.Point) bool {
				_, found := slices.BinarySearchFunc(old.Points, point, byTime)
				return found
			}))
		}
	}
}

func (p *pendingSamples) keep(s *pendingSeries, points []proto.Point) {
	p.count -= len(s.points) - len(points)
	s.points = points
}

// write writes the samples series by series, which is what makes them compress.
func (p *pendingSamples) write(e encoder) error {
	rows := make([]sampleRow, 0, 256)
	written := 0
	for _, s := range slices.SortedFunc(maps.Values(p.series), byKey) {
		for points := range slices.Chunk(s.points, cap(rows)) {
			if written+len(points) > samplesPerGroup {
				if err := e.Flush(); err != nil {
					return err
				}
				written = 0
			}
			rows = rows[:0]
			for _, point := range points {
				rows = append(rows, sampleRow{
					s.key.Host, s.key.Component, s.key.Metric, s.key.Labels, int64(point.Time), int64(point.Interval), point.Value,
				})
			}
			if err := writeRows(e, rows); err != nil {
				return err
			}
			written += len(rows)
		}
	}
	return nil
}

func byKey(a, b *pendingSeries) int {
	return cmp.Or(cmp.Compare(a.key.Host, b.key.Host), cmp.Compare(a.key.Component, b.key.Component),
		cmp.Compare(a.key.Metric, b.key.Metric), cmp.Compare(a.key.Labels, b.key.Labels))
}

// reset follows a seal.
func (p *pendingSamples) reset() {
	p.count = 0
	for key, s := range p.series {
		if n := len(s.points); n > 0 {
			s.sealed, s.points, s.idleSeals = max(s.sealed, s.points[n-1].Time), s.points[:0], 0
			continue
		}
		s.points = nil
		if s.idleSeals++; s.idleSeals > forgetAfterSeals {
			p.forgotten = max(p.forgotten, s.sealed)
			delete(p.series, key)
		}
	}
}
