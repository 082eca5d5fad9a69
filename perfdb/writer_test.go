package perfdb_test

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"millisight/perfdb"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

// numbered returns n spans, a millisecond apart, whose ids count from first.
func numbered(first, n int) *proto.Batch {
	b := &proto.Batch{Spans: make([]proto.Span, n)}
	for i := range b.Spans {
		// The parent stands for the random ids that make real spans large.
		id := uint64(first + i)
		b.Spans[i] = proto.Span{Place: storetest.Nginx, ID: id, Parent: id * 0x9e3779b97f4a7c15, Start: storetest.At(first + i)}
	}
	return b
}

// countNumbered checks that a run holds each of the first so many numbered spans once, and returns how many.
func countNumbered(t *testing.T, store *perfdb.Store, name string) int {
	t.Helper()
	spans := replayed(t, store, name).Spans
	slices.SortFunc(spans, func(a, b proto.Span) int { return cmp.Compare(a.ID, b.ID) })
	if !slices.Equal(spans, numbered(0, len(spans)).Spans) {
		t.Fatalf("the run's %d spans are not the first ones, each once", len(spans))
	}
	return len(spans)
}

func TestDataIsVisibleWithinTenSecondsWithNoFurtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.Open(t, t.TempDir())
		w := storetest.Create(t, store, "r1")
		defer discard(t, w)
		batch := numbered(0, 5)
		batch.Open = numbered(5, 1).Spans
		check(t, errors.Join(w.Append(batch), w.AppendDerived(storetest.Derived())))
		clear(batch.Spans)
		w.Note("late")
		time.Sleep(10 * time.Second)

		equal(t, "spans", countNumbered(t, store, "r1"), 5)
		findings, err := store.Millibottlenecks("r1")
		check(t, err)
		info := resolve(t, store, "r1")
		equal(t, "run", []any{len(findings), info.Notes, info.State}, []any{1, []string{"late"}, perfdb.Recording})
	})
}

func TestLongRunKeepsFewFilesAndReadersKeepTheirs(t *testing.T) {
	const seals = 100
	synctest.Test(t, func(t *testing.T) {
		store := storetest.Open(t, t.TempDir())
		w := storetest.Create(t, store, "r1")
		dir := resolve(t, store, "r1").Dir
		record := func(from, to int) {
			for i := from; i < to; i++ {
				check(t, errors.Join(w.Append(numbered(i*500, 500)), w.AppendDerived(storetest.Derived())))
				time.Sleep(10 * time.Second)
			}
		}
		record(0, 3)
		snapshot, err := store.Snapshot("r1")
		check(t, err)
		record(3, 20)
		check(t, snapshot.Verify(perfdb.Spans))
		snapshot.Close()
		record(20, seals)
		if n := len(files(t, dir)); n > 60 {
			t.Errorf("%d files after %d seals of 5 tables", n, seals)
		}
		check(t, w.Close(time.Now(), nil))

		equal(t, "files after Close", len(files(t, dir)), 7)
		equal(t, "spans", countNumbered(t, store, "r1"), seals*500)
		findings, err := store.Millibottlenecks("r1")
		check(t, err)
		equal(t, "findings", findings, slices.Repeat(storetest.Derived().Millibottlenecks, seals))
	})
}

// crash returns a store that holds what a kill would leave of a run now.
func crash(t rapid.TB, store *perfdb.Store, into string) *perfdb.Store {
	check(t, os.CopyFS(into, os.DirFS(store.Dir())))
	crashed, err := perfdb.Open(into)
	check(t, err)
	return crashed
}

type sample struct {
	proto.SeriesKey
	proto.Time
}

type firstValues map[sample]float64

// add returns how many points it was given.
func (m firstValues) add(series []proto.Series) (count int) {
	for _, s := range series {
		for _, p := range s.Points {
			if _, seen := m[sample{s.SeriesKey, p.Time}]; !seen {
				m[sample{s.SeriesKey, p.Time}] = p.Value
			}
		}
		count += len(s.Points)
	}
	return count
}

// Batches repeat samples and arrive in any order, between seals and merges.
// A map is the model, for the run that closes and for one that is killed.
func TestEachSampleIsStoredOnceAsFirstSent(t *testing.T) {
	series := rapid.Custom(func(t *rapid.T) proto.Series {
		s := proto.Series{SeriesKey: proto.SeriesKey{Metric: "m", Labels: rapid.SampledFrom([]string{"", "core=0", "core=1"}).Draw(t, "labels")}}
		for _, ms := range rapid.SliceOfN(rapid.IntRange(0, 40), 0, 6).Draw(t, "times") {
			s.Points = append(s.Points, proto.Point{Time: storetest.At(ms), Value: rapid.Float64().Draw(t, "value")})
		}
		return s
	})
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		batches := rapid.SliceOfN(rapid.SliceOfN(series, 0, 3), 0, 25).Draw(t, "batches")
		seals := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 1, 1, 18}), len(batches), len(batches)).Draw(t, "seals")
		rapid.SyncTest(t, func(t *rapid.T) {
			defer os.RemoveAll(root)
			store, err := perfdb.Open(filepath.Join(root, "closed"))
			check(t, err)
			w, err := store.Create(proto.Run{Name: "r1"})
			check(t, err)
			want := firstValues{}
			for i, batch := range batches {
				check(t, w.Append(&proto.Batch{Series: batch}))
				want.add(batch)
				for range seals[i] { // So many that the writer forgets its series.
					check(t, w.Append(&proto.Batch{}))
					time.Sleep(10 * time.Second)
				}
			}
			killed := crash(t, store, filepath.Join(root, "killed"))
			check(t, w.Close(time.Now(), nil))
			for _, store := range []*perfdb.Store{store, killed} {
				got := firstValues{}
				count := got.add(replayed(t, store, "r1").Series)
				equal(t, store.Dir(), []any{got, count}, []any{want, len(want)})
			}
		})
	})
}

// It fails when a field is added to the span and not to its row.
func TestEveryFieldOfASpanIsStored(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	var want []proto.Span
	for seed := range 200 {
		want = append(want, rapid.Make[proto.Span]().Example(seed))
	}
	w := storetest.Create(t, store, "r1")
	check(t, errors.Join(w.Append(&proto.Batch{Spans: want}), w.Close(storetest.Start, nil)))
	got := replayed(t, store, "r1").Spans
	equal(t, "spans", len(got), len(want))
	for _, span := range want {
		if !slices.Contains(got, span) {
			t.Fatalf("lost %+v", span)
		}
	}
}

func TestLongPollsDoNotBringOtherSpansForward(t *testing.T) {
	const batches, each = 20, 17_000
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "r1")
	for i := range batches {
		b := numbered(i*each, each)
		b.Spans[100].Start = storetest.At(0)
		check(t, w.Append(b))
	}
	check(t, w.Close(storetest.Start, nil))
	var held []proto.Time
	most, total := 0, 0
	check(t, store.Replay("r1", func(b *proto.Batch) error {
		for i := range b.Spans {
			held = append(held, b.Spans[i].Start)
		}
		most, total = max(most, len(held)), total+len(b.Spans)
		held = slices.DeleteFunc(held, func(start proto.Time) bool { return start < b.Watermark })
		return nil
	}))
	if most > 3*each || len(held) > 0 || total != batches*each {
		t.Errorf("of %d spans, %d were ahead of the watermark at once, and %d at the end", total, most, len(held))
	}
	stop := errors.New("stop")
	is(t, store.Replay("r1", func(*proto.Batch) error { return stop }), stop)
}
