package collector_test

import (
	"slices"
	"testing"
	"time"

	"millisight/proto"
)

// diagnoseEdited diagnoses a healthy simulation after change has been at each batch.
func diagnoseEdited(t *testing.T, change func(*proto.Batch)) (*proto.Summary, []proto.Millibottleneck) {
	t.Helper()
	s := threeTiers(11, 200, 10*time.Second)
	s.edit = change
	return diagnose(t, s)
}

func during(span *proto.Span, from, to time.Duration) bool {
	return span.Start >= origin.Add(from) && span.Start < origin.Add(to)
}

func TestStrayProbesDoNotMoveTheEntryTier(t *testing.T) {
	summary, _ := diagnoseEdited(t, func(batch *proto.Batch) {
		probe := proto.Span{Place: proto.Place{Host: "h", Component: "db"}, Start: batch.Watermark - 1, Weight: 5}
		batch.Spans = append(batch.Spans, probe)
	})
	var entry []string
	for _, tier := range summary.Tiers {
		if tier.Entry {
			entry = append(entry, tier.Component)
		}
	}
	if !slices.Equal(entry, []string{"web"}) || summary.Requests != summary.Tiers[0].Requests {
		t.Errorf("the entry is %v, with %d requests, of %+v", entry, summary.Requests, summary.Tiers)
	}
}

// holdCallsToDB makes app's calls, and all that wait on them, last until a moment, with db none the slower.
func holdCallsToDB(batch *proto.Batch) {
	for i := range batch.Spans {
		if span := &batch.Spans[i]; span.Component != "db" && during(span, 5000*ms, 5300*ms) {
			span.Duration += origin.Add(5300 * ms).Sub(span.Start)
		}
	}
}

func TestSourcesThatAreNoComponent(t *testing.T) {
	for location, change := range map[proto.Location]func(*proto.Batch){
		proto.InNetwork: holdCallsToDB,
		proto.InExternal: func(batch *proto.Batch) {
			holdCallsToDB(batch)
			batch.Spans = slices.DeleteFunc(batch.Spans, func(span proto.Span) bool { return span.Component == "db" })
			batch.Series = slices.DeleteFunc(batch.Series, func(series proto.Series) bool { return series.Component == "db" })
		},
		proto.InHost: func(batch *proto.Batch) {
			for i := range batch.Spans {
				if span := &batch.Spans[i]; during(span, 4995*ms, 5300*ms) {
					span.Duration += origin.Add(5300 * ms).Sub(span.Start)
				}
			}
			if batch.Watermark == origin.Add(5500*ms) {
				key := proto.SeriesKey{Place: proto.Place{Host: "h"}, Metric: proto.MetricMissedTicks}
				batch.Series = append(batch.Series, proto.Series{SeriesKey: key, Points: []proto.Point{{Time: origin.Add(5000 * ms), Interval: 300 * ms, Value: 5}}})
			}
		},
		// Nothing comes for 300 ms, and then all of it at once.
		proto.InClient: func(batch *proto.Batch) {
			queued := time.Duration(0)
			for i := range batch.Spans {
				if span := &batch.Spans[i]; during(span, 5000*ms, 5300*ms) {
					if span.Start = origin.Add(5300 * ms); span.Component == "web" && span.Kind == proto.Request {
						queued += 2 * ms
						span.Unread, span.Duration = queued, span.Duration+queued
					}
				}
			}
		},
	} {
		t.Run(string(location), func(t *testing.T) {
			if _, findings := diagnoseEdited(t, change); len(findings) != 1 || findings[0].Location != location {
				t.Errorf("found:%s", describe(findings))
			}
		})
	}
}
