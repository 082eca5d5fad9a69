package perfdb_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"millisight/perfdb"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

// The same cases run every time, unless -rapid.seed asks for others.
func init() { _ = flag.Set("rapid.seed", "1") }

var check = storetest.Check

func equal(t rapid.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %q, want %q in it", fmt.Sprint(got), want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func discard(tb testing.TB, w *perfdb.Writer) { check(tb, w.Discard()) }

func resolve(t *testing.T, store *perfdb.Store, name string) perfdb.RunInfo {
	t.Helper()
	info, err := store.Resolve(name)
	check(t, err)
	return info
}

// replayed gathers a run's raw data, and checks every watermark on the way.
func replayed(t rapid.TB, store *perfdb.Store, name string) *proto.Batch {
	t.Helper()
	all := &proto.Batch{Watermark: -1 << 63}
	check(t, store.Replay(name, func(b *proto.Batch) error {
		earliest := b.Watermark
		for _, s := range b.Series {
			earliest = min(earliest, s.Points[0].Time)
			all.Series = append(all.Series, proto.Series{SeriesKey: s.SeriesKey, Points: append([]proto.Point{}, s.Points...)})
		}
		for i := range b.Spans {
			earliest = min(earliest, b.Spans[i].Start)
		}
		if earliest < all.Watermark {
			return fmt.Errorf("time %d follows watermark %d", earliest, all.Watermark)
		}
		all.Spans, all.Watermark = append(all.Spans, b.Spans...), b.Watermark
		return nil
	}))
	return all
}

// files lists what a run's folder holds.
func files(t *testing.T, dir string) (names []string) {
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func isExample(t *testing.T, store *perfdb.Store, name string) {
	t.Helper()
	info := resolve(t, store, name)
	equal(t, "run", info.Run, proto.Run{
		Name: name, Started: storetest.Start, Ended: storetest.Start.Add(2 * time.Second), Window: 50 * time.Millisecond,
		Notes: []string{"It's an example."}, Summary: storetest.Summary(),
	})
	equal(t, "state", []any{info.State, info.Problem, info.Bytes > 0}, []any{perfdb.Done, "", true})
	want := storetest.Batch()
	want.Watermark = storetest.At(50) + 1
	equal(t, "raw data", replayed(t, store, name), want)
	findings, err := store.Millibottlenecks(name)
	check(t, err)
	equal(t, "findings", findings, storetest.Derived().Millibottlenecks)
}

func TestRunComesBackAsItWasWritten(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "r1", storetest.Summary())
	isExample(t, store, "r1")
	equal(t, "files", files(t, resolve(t, store, "r1").Dir), []string{
		"latency/000003.parquet", "lock", "manifest.json", "millibottlenecks/000006.parquet", "queues/000004.parquet",
		"resources/000005.parquet", "samples/000001.parquet", "spans/000002.parquet",
	})
}

// The stored run was written by the first version of the format, and is never regenerated.
func TestFormat1OpensUnderAnyName(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "runs", "old (copy)"), os.DirFS("testdata/format1")))
	isExample(t, storetest.Open(t, dir), "old (copy)")
}

// It fails when a field is added to the finding and not to its row.
func TestEveryFieldOfAFindingIsStored(t *testing.T) {
	var finding proto.Millibottleneck
	fill(reflect.ValueOf(&finding).Elem(), new(int))
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "r1")
	check(t, w.AppendDerived(&proto.Derived{Millibottlenecks: []proto.Millibottleneck{finding}}))
	check(t, w.Close(storetest.Start, nil))
	got, err := store.Millibottlenecks("r1")
	check(t, err)
	equal(t, "findings", got, []proto.Millibottleneck{finding})
}

// fill gives every field of v a value of its own.
func fill(v reflect.Value, n *int) {
	*n++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(storetest.At(*n).UTC()))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, n)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*n).Convert(v.Type()))
	}
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"r1", "2027-01-02T14:02:11", "bench_a.v2", "überlast"} {
		check(t, perfdb.CheckName(name))
	}
	for name, want := range map[string]string{
		"": "empty", "latest": "newest run", "a/b": "'/'", `a\b`: "cannot hold", "..": "cannot start", "-x": "cannot start",
		"a b": "' '", "a\x00": "cannot hold", strings.Repeat("x", 200): "longer than 128",
	} {
		contains(t, perfdb.CheckName(name), want)
	}
}

func TestDefaultDir(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Setenv("XDG_DATA_HOME", "")
	equal(t, "default", perfdb.DefaultDir(), "/home/ann/.local/share/millisight")
	t.Setenv("XDG_DATA_HOME", "/data")
	equal(t, "with XDG_DATA_HOME", perfdb.DefaultDir(), "/data/millisight")
}

func TestReadingDoesNotMakeTheDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missing")
	store := storetest.Open(t, dir)
	runs, err := store.Runs()
	check(t, err)
	equal(t, "runs", len(runs), 0)
	_, err = store.Resolve(perfdb.Latest)
	contains(t, err, "holds no runs")
	_, err = os.Stat(dir)
	is(t, err, fs.ErrNotExist)
}

func TestRunsAreListedResolvedAndDeleted(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "old", nil)
	w, err := store.Create(proto.Run{Name: "new", Started: storetest.Start.Add(time.Hour)})
	check(t, err)
	latest := resolve(t, store, perfdb.Latest)
	equal(t, "latest", []any{latest.Name, latest.State}, []any{"new", perfdb.Recording})
	for _, name := range []string{"other", "..", "../runs/old", ""} {
		err := store.Delete(name)
		is(t, err, perfdb.ErrNotFound)
		contains(t, err, "holds new, old")
	}
	_, err = store.Create(proto.Run{Name: "old"})
	is(t, err, perfdb.ErrExists)
	is(t, store.Delete("new"), perfdb.ErrBusy)
	_, err = store.Reanalyze("new")
	is(t, err, perfdb.ErrBusy)

	check(t, w.Discard())
	is(t, w.Append(storetest.Batch()), fs.ErrClosed)
	check(t, store.Delete(perfdb.Latest))
	equal(t, "files left", len(files(t, store.Dir())), 0)
}

func TestUnreadableRunsHideNoOthers(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "good", nil)
	for name, c := range map[string]struct{ manifest, problem string }{
		"newer":   {`{"segments": "elsewhere", "format": 2}`, "it is in format 2"},
		"torn":    {`{"format": 1, "ru`, "manifest.json is damaged"},
		"foreign": {`{"format": 1, "segments": [{"table": "../good/spans"}]}`, "unknown table"},
	} {
		dir := filepath.Join(store.Dir(), "runs", name)
		check(t, os.Mkdir(dir, 0o755))
		check(t, os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(c.manifest), 0o644))
		runs, err := store.Runs()
		check(t, err)
		equal(t, "runs", []any{len(runs), runs[0].Name, runs[0].State}, []any{2, name, perfdb.Unreadable})
		contains(t, runs[0].Problem, c.problem)
		equal(t, "latest", resolve(t, store, perfdb.Latest).Name, "good")
		contains(t, store.Replay(name, nil), fmt.Sprintf("cannot read run %q", name))
		check(t, store.Delete(name))
	}
}

func TestReanalysisShowsOnlyOnceCommitted(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "r1", storetest.Summary())
	dir := resolve(t, store, "r1").Dir
	before := files(t, dir)
	// Enough windows to be sealed before the commit.
	derived := &proto.Derived{Queues: make([]proto.QueueWindow, 40_000), Millibottlenecks: []proto.Millibottleneck{{ID: "new", Start: storetest.Start}}}
	begin := func() *perfdb.Rewriter {
		r, err := store.Reanalyze("r1")
		check(t, err)
		check(t, errors.Join(r.AppendDerived(derived), r.AppendDerived(derived)))
		isExample(t, store, "r1")
		return r
	}
	begin().Abort()
	equal(t, "files after Abort", files(t, dir), before)

	r := begin()
	is(t, store.Delete("r1"), perfdb.ErrBusy)
	check(t, r.Commit(&proto.Summary{Harmless: 2}))
	r.Abort()
	findings, err := store.Millibottlenecks("r1")
	check(t, err)
	equal(t, "findings", []any{len(findings), findings[0].ID, resolve(t, store, "r1").Summary.Harmless}, []any{2, "new", 2})
	equal(t, "spans", replayed(t, store, "r1").Spans, storetest.Batch().Spans)
	equal(t, "files after Commit", len(files(t, dir)), 6)
}

func Example() {
	dir, _ := os.MkdirTemp("", "perfdb")
	defer os.RemoveAll(dir)
	store, _ := perfdb.Open(dir)

	w, _ := store.Create(proto.Run{Name: "r1", Started: time.Now()})
	_ = w.Append(&proto.Batch{Spans: []proto.Span{{Place: proto.Place{Component: "nginx"}, Duration: 310 * time.Millisecond}}})
	_ = w.Close(time.Now(), nil)

	_ = store.Replay(perfdb.Latest, func(b *proto.Batch) error {
		fmt.Println(b.Spans[0].Component, b.Spans[0].Duration)
		return nil
	})
	// Output: nginx 310ms
}
