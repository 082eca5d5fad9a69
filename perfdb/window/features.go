package window

import "millisight/proto"

// featureSums gathers one window's features. A weight of 0 means that nothing was observed.
type featureSums [proto.FeatureCount]struct{ value, weight float64 }

func (b *Builder) addSeries(series *proto.Series) {
	place, variables := b.place(series.Place), b.variablesOf(series)
	notable := isNotable(series.Metric)
	for _, point := range series.Points {
		end := point.Time.Add(max(1, point.Interval))
		b.cover(point.Time, end)
		if notable {
			b.partAt(place, point.Time).note(series.SeriesKey, point)
		}
		// A sample counts in each window that its interval covers.
		for window := point.Time.Truncate(b.window); window < end && len(variables) > 0; window = window.Add(b.window) {
			part := b.partAt(place, window)
			sums := slot(part, &part.features, b.window, window)
			share := float64(min(end, window.Add(b.window))-max(point.Time, window)) / float64(b.window)
			for _, v := range variables {
				sums.add(v, point.Value, share)
			}
		}
	}
}

func isNotable(metric string) bool {
	switch metric {
	case proto.MetricCPUHeld, proto.MetricBusyThread, proto.MetricDiskUser, proto.MetricMissedTicks, proto.MetricLostEvents:
		return true
	}
	return false
}

func (p *part) note(key proto.SeriesKey, point proto.Point) {
	if n := len(p.Notable); n == 0 || p.Notable[n-1].SeriesKey != key {
		p.Notable = append(p.Notable, proto.Series{SeriesKey: key})
	}
	last := &p.Notable[len(p.Notable)-1]
	last.Points = append(last.Points, point)
}

func (f *featureSums) add(v variable, value, share float64) {
	s := &f[v.feature]
	switch {
	case v.aggregate == sum:
		s.value, s.weight = s.value+value*share, 1
	case v.aggregate == mean:
		s.value, s.weight = s.value+value*share, s.weight+share
	case s.weight == 0 || (v.aggregate == largest) == (value > s.value):
		s.value, s.weight = value, 1
	}
}

func (p *part) renderFeatures(carry *carry) []proto.Features {
	if p.features == nil {
		return nil
	}
	rendered := make([]proto.Features, len(p.features))
	for i := range p.features {
		features := &rendered[i]
		for feature, s := range &p.features[i] {
			features[feature] = float32(s.value / s.weight) // NaN where nothing was observed
		}
		dirty := features[proto.DirtyBytes]
		features[proto.DirtyBytesPerSecond], carry.dirty = (dirty-carry.dirty)/float32(p.window.Seconds()), dirty
	}
	return rendered
}
