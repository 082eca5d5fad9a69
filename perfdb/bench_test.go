package perfdb_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"millisight/perfdb"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

// traffic makes the batches of a three-tier service, half a second each.
type traffic struct {
	rand  *rand.Rand
	now   proto.Time
	batch proto.Batch
}

const batchEvery = 500 * time.Millisecond

func newTraffic(series, spansPerSecond int) *traffic {
	tr := &traffic{rand: rand.New(rand.NewPCG(1, 2)), now: storetest.At(0)}
	for i := range series {
		key := proto.SeriesKey{Place: storetest.Tomcat, Metric: fmt.Sprintf("resource.metric_%d", i/2), Labels: fmt.Sprintf("core=%d", i%2)}
		tr.batch.Series = append(tr.batch.Series, proto.Series{SeriesKey: key, Points: make([]proto.Point, 10)})
	}
	tr.batch.Spans = make([]proto.Span, spansPerSecond/2)
	return tr
}

// next gives a third of the series a constant, a third small counts and a third noise.
func (tr *traffic) next() *proto.Batch {
	const tick = 50 * time.Millisecond
	for i, s := range tr.batch.Series {
		for j := range s.Points {
			value := [...]float64{0, float64(tr.rand.IntN(20)), 100 * tr.rand.Float64()}[i%3]
			s.Points[j] = proto.Point{Time: tr.now.Add(time.Duration(j) * tick), Interval: tick, Value: value}
		}
	}
	// Each request is three served and two calls.
	hops := [...]struct {
		component, peer string
		kind            proto.SpanKind
	}{{"mariadb", "tomcat", proto.Request}, {"tomcat", "mariadb", proto.Call}, {"tomcat", "nginx", proto.Request}, {"nginx", "tomcat", proto.Call}, {"nginx", "", proto.Request}}
	var ids [4]uint64
	for i := range tr.batch.Spans {
		hop := i % len(hops)
		if hop == 0 {
			ids = [...]uint64{tr.rand.Uint64(), tr.rand.Uint64(), tr.rand.Uint64(), 0}
		}
		d := time.Duration(200_000 + tr.rand.IntN(2_000_000))
		tr.batch.Spans[i] = proto.Span{
			Place: proto.Place{Host: "app-1", Component: hops[hop].component}, Peer: hops[hop].peer, Kind: hops[hop].kind,
			ID: ids[hop/2], Parent: ids[hop/2+1], Like: 0x9e3779b9 * uint32(tr.rand.IntN(4)), Weight: 1,
			Start:    tr.now.Add(batchEvery*time.Duration(i)/time.Duration(len(tr.batch.Spans)) - d),
			Duration: d, Unread: d / 20, OnCPU: d / 3, Runnable: d / 50, Downstream: d / 2,
			RequestBytes: 80, ReplyBytes: uint64(500 + tr.rand.IntN(100)),
		}
	}
	tr.now = tr.now.Add(batchEvery)
	return &tr.batch
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// One operation records eight seconds and seals them, with their share of the
// merges. CPU time includes the kernel's and the garbage collector's.
func BenchmarkRecord(b *testing.B) {
	const batches = 16
	for _, c := range []struct {
		name                           string
		series, spansPerSecond, places int
	}{{"samples", 120, 0, 0}, {"spans", 0, 5000, 0}, {"all", 120, 5000, 4}} {
		b.Run(c.name, func(b *testing.B) {
			store := storetest.Open(b, b.TempDir())
			w := storetest.Create(b, store, "r1")
			defer discard(b, w)
			tr := newTraffic(c.series, c.spansPerSecond)
			derived := &proto.Derived{}
			for range 10 * c.places {
				example := storetest.Derived()
				derived.Queues, derived.Resources = append(derived.Queues, example.Queues...), append(derived.Resources, example.Resources...)
				derived.Latency = make([]proto.LatencyWindow, 10)
			}
			var spent time.Duration
			b.ReportAllocs()
			for b.Loop() {
				for i := range batches {
					batch := tr.next()
					before := cpuTime()
					check(b, w.Append(batch))
					check(b, w.AppendDerived(derived))
					if i == batches-1 {
						check(b, w.Seal())
					}
					spent += cpuTime() - before
				}
			}
			recorded := time.Duration(b.N) * batches * batchEvery
			rows := recorded.Seconds() * float64(20*c.series+c.spansPerSecond)
			info, err := store.Resolve("r1")
			check(b, err)
			b.ReportMetric(100*spent.Seconds()/recorded.Seconds(), "%core")
			b.ReportMetric(float64(spent)/rows, "cpu-ns/row")
			b.ReportMetric(float64(info.Bytes)/rows, "disk-B/row")
		})
	}
}

// Three minutes: 2 million requests, 1.3 million calls and 120 series.
func BenchmarkReplay(b *testing.B) {
	const seconds, spansPerSecond = 180, 18_400
	store := storetest.Open(b, b.TempDir())
	w := storetest.Create(b, store, "r1")
	tr := newTraffic(120, spansPerSecond)
	for range 2 * seconds {
		check(b, w.Append(tr.next()))
	}
	check(b, w.Close(tr.now.UTC(), nil))
	b.ReportAllocs()
	before := cpuTime()
	for b.Loop() {
		spans := 0
		check(b, store.Replay(perfdb.Latest, func(batch *proto.Batch) error {
			spans += len(batch.Spans)
			return nil
		}))
		equal(b, "spans", spans, seconds*spansPerSecond)
	}
	b.ReportMetric((cpuTime()-before).Seconds()/float64(b.N), "cpu-s/op")
}
