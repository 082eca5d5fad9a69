// Package storetest makes stores and runs for tests.
package storetest

import (
	"testing"
	"time"

	"millisight/perfdb"
	"millisight/proto"
)

// Start is when the example run starts.
var Start = time.Date(2027, 1, 2, 14, 2, 11, 0, time.UTC)

// At returns the time so many milliseconds after [Start].
func At(ms int) proto.Time { return proto.TimeOf(Start).Add(time.Duration(ms) * time.Millisecond) }

// The example's places.
var (
	Host   = proto.Place{Host: "app-1"}
	Nginx  = proto.Place{Host: "app-1", Component: "nginx"}
	Tomcat = proto.Place{Host: "app-1", Component: "tomcat"}
)

// Open returns the store in dir.
func Open(tb testing.TB, dir string) *perfdb.Store {
	tb.Helper()
	store, err := perfdb.Open(dir)
	Check(tb, err)
	return store
}

// Create starts a run at [Start].
func Create(tb testing.TB, store *perfdb.Store, name string) *perfdb.Writer {
	tb.Helper()
	w, err := store.Create(proto.Run{Name: name, Started: Start, Window: 50 * time.Millisecond})
	Check(tb, err)
	return w
}

// Record stores the example run: [Batch], [Derived] and the given summary.
func Record(tb testing.TB, store *perfdb.Store, name string, summary *proto.Summary) {
	tb.Helper()
	w := Create(tb, store, name)
	w.Note("It's an example.")
	Check(tb, w.Append(Batch()))
	Check(tb, w.AppendDerived(Derived()))
	Check(tb, w.Close(Start.Add(2*time.Second), summary))
}

// Check ends the test if err is not nil.
func Check(tb interface {
	Helper()
	Fatal(...any)
}, err error,
) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Batch returns the example's samples and spans, in the order in which they are stored.
func Batch() *proto.Batch {
	const ms = time.Millisecond
	return &proto.Batch{
		Series: []proto.Series{
			{SeriesKey: proto.SeriesKey{Place: Host, Metric: "cpu.busy", Labels: "core=0"}, Points: []proto.Point{
				{Time: At(0), Interval: 50 * ms, Value: 12.5}, {Time: At(50), Interval: 50 * ms, Value: 100},
			}},
			{SeriesKey: proto.SeriesKey{Place: Tomcat, Metric: "memory.bytes"}, Points: []proto.Point{
				{Time: At(0), Interval: 1000 * ms, Value: 1 << 30},
			}},
		},
		Spans: []proto.Span{
			{
				Place: Nginx, Kind: proto.Request, ID: 0xfedcba9876543210, Like: 0xfffffff0, Weight: 1, Start: At(10), Duration: 1260 * ms,
				Connecting: 1000 * ms, Unread: 2 * ms, Uploading: 3 * ms, OnCPU: 4 * ms, Runnable: 5 * ms, Downstream: 240 * ms,
				RequestBytes: 80, ReplyBytes: 5000, ResentSYNs: 1,
			},
			{Place: Nginx, Peer: "tomcat", Kind: proto.Call, ID: 2, Parent: 0xfedcba9876543210, Weight: 1, Start: At(20), Duration: 240 * ms},
			{Place: Tomcat, Peer: "nginx", Kind: proto.Request, ID: 2, Parent: 0xfedcba9876543210, Weight: 1, Start: At(21), Duration: 238 * ms},
			{Place: Tomcat, Kind: proto.Request, Outcome: proto.Failed, ID: 3, Weight: 4, Start: At(30), Duration: ms / 2},
			{Place: Tomcat, Kind: proto.Message, ID: 4, Weight: 1, Start: At(40), Duration: 30 * ms, Unread: 30 * ms, RequestBytes: 9},
			{Place: Nginx, Peer: "tomcat", Kind: proto.MessageSent, ID: 5, Weight: 1, Start: At(45)},
		},
	}
}

// Derived returns the example's windows and its finding.
func Derived() *proto.Derived {
	features := proto.NoFeatures()
	features[proto.CPUPercent] = 0.1
	return &proto.Derived{
		Latency: []proto.LatencyWindow{
			{Time: At(0), Requests: 2, Total: 1262 * time.Millisecond, VLRT: 1, Bins: [...]int64{0: 1, 8: 1, 10: 0}},
			{Time: At(50)},
		},
		Queues:    []proto.QueueWindow{{Place: Tomcat, Time: At(0), Length: 24}},
		Resources: []proto.ResourceWindow{{Place: Tomcat, Time: At(0), Features: features}},
		Millibottlenecks: []proto.Millibottleneck{{
			ID: "m1", Start: At(350).UTC(), DurationMS: 310, Location: proto.InComponent, Place: Tomcat,
			Resource: "memory", Cause: proto.GC, Mechanism: "full collection", Confidence: 0.97, Episode: "e1", Final: true,
			Impact:       proto.Impact{Delayed: 83, LLR: 30, VLRT: 41, WorstMS: 1260, CTQO: true, Requests: []string{"fedcba9876543210"}},
			Evidence:     []proto.Evidence{{Kind: "pause", Text: "Stop-the-world pause of 296 ms."}},
			Alternatives: []proto.Alternative{},
		}},
	}
}

// Summary returns the example's summary, in which nginx is the entry tier.
func Summary() *proto.Summary {
	traffic := proto.Traffic{Requests: 1, P50MS: 1260, P99MS: 1260, P999MS: 1260, MaxMS: 1260}
	return &proto.Summary{Traffic: traffic, Harmful: 1, Tiers: []proto.Tier{
		{Place: Nginx, Entry: true, Calls: []string{"tomcat"}, Traffic: traffic},
		{Place: Tomcat, Messages: 1},
	}}
}
