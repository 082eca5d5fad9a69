package query_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"millisight/perfdb"
	"millisight/perfdb/query"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

var check = storetest.Check

// ask returns the answer as JSON arrays, one per row, joined by spaces.
func ask(ctx context.Context, store *perfdb.Store, sql string) (string, error) {
	rows, err := query.Run(ctx, store, sql)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var lines []string
	for rows.Next() {
		line, err := json.Marshal(rows.Values())
		if err != nil {
			return "", err
		}
		lines = append(lines, string(line))
	}
	return strings.Join(lines, " "), rows.Err()
}

func expect(t *testing.T, store *perfdb.Store, sql, want string) {
	t.Helper()
	if got, err := ask(t.Context(), store, sql); err != nil || got != want {
		t.Errorf("%s\n got %s (error: %v)\nwant %s", sql, got, err, want)
	}
}

func expectError(t *testing.T, store *perfdb.Store, sql, want string) {
	t.Helper()
	if got, err := ask(t.Context(), store, sql); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s\n got %s (error: %v)\nwant an error with %q", sql, got, err, want)
	}
}

func example(t *testing.T) *perfdb.Store {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "r1", storetest.Summary())
	return store
}

func segmentOf(t *testing.T, store *perfdb.Store, run string, table perfdb.Table) string {
	snapshot, err := store.Snapshot(run)
	check(t, err)
	defer snapshot.Close()
	return snapshot.Files(table)[0]
}

// The stored run was written by the first version of the format, and is never regenerated.
func TestRelations(t *testing.T) {
	old := t.TempDir()
	check(t, os.CopyFS(filepath.Join(old, "runs", "r1"), os.DirFS("../testdata/format1")))
	for name, store := range map[string]*perfdb.Store{"new": example(t), "format 1": storetest.Open(t, old)} {
		t.Run(name, func(t *testing.T) {
			for sql, want := range map[string]string{
				"select run, started, ended, state, window_ms, requests, notes from runs": `["r1","2027-01-02T14:02:11Z","2027-01-02T14:02:13Z","done",50,1,["It's an example."]]`,
				"select component, entry, calls, p99_ms, messages from components":        `["nginx",true,["tomcat"],1260,0] ["tomcat",false,[],null,1]`,

				"from samples where time > '2027-01-02 14:02:11'":                                           `["r1","app-1","","cpu.busy","core=0","2027-01-02T14:02:11.05Z",100,50]`,
				"from requests where entry":                                                                 `["r1","app-1","nginx","fedcba9876543210",null,true,"2027-01-02T14:02:11.01Z",1260,1,"answered",1000,2,3,80,5000,1,4,5,240,null]`,
				"select id, parent, outcome, weight, caller from requests where not entry":                  `["0000000000000002","fedcba9876543210","answered",1,"nginx"] ["0000000000000003",null,"failed",4,null]`,
				"select callee, c.duration_ms - r.duration_ms from calls c join requests r using (run, id)": `["tomcat",2]`,
				"select component, direction, peer, unread_ms, bytes from messages":                         `["tomcat","received",null,30,9] ["nginx","sent","tomcat",0,0]`,

				"select requests, pit_ms, vlrt, le_5ms, le_3000ms, over_5000ms from latency":                                             `[2,631,1,1,1,0] [0,null,0,0,0,0]`,
				"select pit_ms, length, cpu_pct, frozen_pct from latency join queues using (run, time) join resources using (run, time)": `[631,24,0.1,null]`,
				"select start, cause, vlrt, impact.vlrt, ctqo, evidence[1].kind, alternatives from millibottlenecks":                     `["2027-01-02T14:02:11.35Z","gc",41,41,true,"pause",[]]`,
				"select count(*) from samples where time = '2027-01-02T14:02:11.050Z'":                                                   `[1]`,
			} {
				expect(t, store, sql, want)
			}
		})
	}
}

func TestFindingsHaveEveryJSONField(t *testing.T) {
	rows, err := query.Run(t.Context(), example(t), "from millibottlenecks")
	check(t, err)
	defer rows.Close()
	if !rows.Next() {
		t.Fatal("no finding: ", rows.Err())
	}
	row := map[string]any{}
	for i, name := range rows.Columns() {
		row[name] = rows.Values()[i]
	}
	row["start"] = row["start"].(time.Time).Format(proto.TimeLayout)
	got, want := viaJSON(t, row), viaJSON(t, storetest.Derived().Millibottlenecks[0])
	for name := range want {
		if !reflect.DeepEqual(got[name], want[name]) {
			t.Errorf("%s is %v, want %v", name, got[name], want[name])
		}
	}
}

func viaJSON(t *testing.T, v any) (fields map[string]any) {
	data, err := json.Marshal(v)
	check(t, err)
	check(t, json.Unmarshal(data, &fields))
	return fields
}

func TestNoRunsGiveEmptyRelationsWithTheSameColumns(t *testing.T) {
	empty, full := storetest.Open(t, filepath.Join(t.TempDir(), "missing")), example(t)
	for name := range strings.FieldsSeq("runs components samples requests calls messages latency queues resources millibottlenecks") {
		expect(t, empty, "select count(*) from "+name, "[0]")
		columns := fmt.Sprintf("select column_name, column_type from (describe %s)", name)
		want, err := ask(t.Context(), full, columns)
		check(t, err)
		expect(t, empty, columns, want)
	}
	expectError(t, full, "select duration_ms from messages", "duration_ms")
}

func TestEntryBeforeAnalysisMeansNoCaller(t *testing.T) {
	store := example(t)
	storetest.Record(t, store, "raw", nil)
	expect(t, store, "select run, count(*) from requests where entry group by run order by run", `["r1",1] ["raw",2]`)
}

func TestCopiedRunsTakeTheirFoldersName(t *testing.T) {
	source := example(t)
	for _, dir := range []string{"data", "it's [a] dir*/run=x"} {
		store := storetest.Open(t, filepath.Join(t.TempDir(), dir))
		for _, name := range []string{"Bob's (copy)", "r[1]", "r1"} {
			check(t, os.CopyFS(filepath.Join(store.Dir(), "runs", name), os.DirFS(filepath.Join(source.Dir(), "runs", "r1"))))
		}
		expect(t, store, "select run, count(*) from runs join requests using (run) where entry group by run order by run",
			`["Bob's (copy)",1] ["r1",1] ["r[1]",1]`)
	}
}

func TestFeatureThatOldFilesLackIsNull(t *testing.T) {
	store := example(t)
	path := segmentOf(t, store, "r1", perfdb.Resources)
	before, err := os.Stat(path)
	check(t, err)
	type oldRow struct {
		Host      string  `parquet:"host"`
		Component string  `parquet:"component"`
		Time      int64   `parquet:"time,timestamp(nanosecond:local)"`
		CPU       float32 `parquet:"cpu_pct"`
	}
	check(t, parquet.WriteFile(path, []oldRow{{"app-1", "tomcat", int64(storetest.At(0)), 7}}))
	after, err := os.Stat(path)
	check(t, err)
	manifest := filepath.Join(store.Dir(), "runs", "r1", "manifest.json")
	text, err := os.ReadFile(manifest)
	check(t, err)
	check(t, os.WriteFile(manifest, []byte(strings.Replace(string(text),
		fmt.Sprintf(`"bytes": %d,`, before.Size()), fmt.Sprintf(`"bytes": %d,`, after.Size()), 1)), 0o644))

	expect(t, store, "select cpu_pct, frozen_pct from resources", `[7,null]`)
	storetest.Record(t, store, "r2", nil)
	expect(t, store, "select run, cpu_pct, frozen_pct from resources order by run", `["r1",7,null] ["r2",0.1,null]`)
}

func TestValuesArePlain(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	for sql, want := range map[string]string{
		"select null, true, -1::tinyint, 2::utinyint, 18446744073709551615::ubigint":                `[null,true,-1,2,18446744073709551615]`,
		"select sum(x), -(2::hugeint << 100), 3::uhugeint from range(4) t(x)":                       `[6,-2535301200456458802993406410752,3]`,
		"select 1.5, -0.001, 12345678901234567890.5, 7::decimal(9, 0), 0.1::float":                  `[1.5,-0.001,12345678901234567000,7,0.1]`,
		"select 'nan'::double, 'inf'::float, 'infinity'::timestamp, ['-inf'::double]":               `[null,null,null,[null]]`,
		"select 'a', repeat('long', 5), 'b'::enum('a', 'b'), 'hi'::blob":                            `["a","longlonglonglonglong","b","\\x6869"]`,
		"select [1, null], {a: [{b: 1}]}, map {1: 'x'}, [1, 2]::int[2]":                             `[[1,null],{"a":[{"b":1}]},{"1":"x"},[1,2]]`,
		"select interval '50 ms', interval '14 months 1 day -90 minutes', interval 0 second":        `["00:00:00.05","1 year 2 months 1 day -01:30:00","00:00:00"]`,
		"select date '2027-01-02', time '14:02:10', uuid 'f0000000-0000-4000-8000-000000000001'":    `["2027-01-02","14:02:10","f0000000-0000-4000-8000-000000000001"]`,
		"select timestamptz '2027-01-02 15:00:00+01', timestamp_ns '1969-12-31 23:59:59.000000001'": `["2027-01-02T14:00:00Z","1969-12-31T23:59:59.000000001Z"]`,
	} {
		expect(t, store, sql, want)
	}
	expectError(t, store, "select '101'::bit as b", `column "b": its type cannot be shown`)
}

func TestEveryFormOfReadingIsAllowed(t *testing.T) {
	store := example(t)
	for sql, want := range map[string]string{
		"with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) from n": "[3]",
		"select table_name from information_schema.tables":                                   "latency",
		"show tables":                       "millibottlenecks",
		"describe samples":                  "interval_ms",
		"summarize queues":                  "length",
		"explain select * from samples":     "physical_plan",
		"EXPLAIN ANALYZE from queues;":      "analyzed_plan",
		"select ';' -- a comment; and more": ";",
		"pivot (select metric, value from samples) on metric in ('cpu.busy', 'memory.bytes') using max(value);":            "[100,1073741824]",
		"select now() > started - interval 100 year, time_bucket(interval 1 second, started), epoch_ms(started) from runs": "true",
	} {
		if got, err := ask(t.Context(), store, sql); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %s (error: %v), want %q in it", sql, got, err, want)
		}
	}
}

func TestNothingElseIsAllowed(t *testing.T) {
	store := example(t)
	segment := segmentOf(t, store, "r1", perfdb.Samples)
	outside := filepath.Join(t.TempDir(), "outside.csv")
	check(t, os.WriteFile(outside, []byte("a\n1\n"), 0o644))
	overwrite := fmt.Sprintf("copy (from samples limit 1) to '%s' (format parquet, use_tmp_file false)", segment)
	for sql, want := range map[string]string{
		overwrite:                                                "read-only",
		"explain analyze " + overwrite:                           "read-only",
		"/**/ explain analyze " + overwrite:                      "read-only",
		overwrite + "; select 1":                                 "one SQL statement",
		"create table t as select 1":                             "read-only",
		"delete from runs":                                       "read-only",
		"drop view samples":                                      "read-only",
		"attach ':memory:' as other":                             "read-only",
		"set enable_external_access = true":                      "read-only",
		"load json":                                              "read-only",
		"with c as (" + overwrite + ") from c":                   "read-only",
		"from (with c as (delete from runs returning 1) from c)": "read-only",
		"from query('select 1')":                                 "query() is not available",
		"pivot samples on metric":                                "must list its values",
		fmt.Sprintf("from read_csv('%s')", outside):              "read_csv() is not available",
		fmt.Sprintf("from '%s'", outside):                        "Permission Error",
		" ":                                                      "empty",
		"selec 1":                                                "Parser Error",
		"select nothing_such from samples":                       "Binder Error",
		"select error('late') from range(1e6::int) t(x) where x = 999999": "late",
	} {
		expectError(t, store, sql, want)
	}
	expect(t, store, "select count(*) from samples", "[3]")
	expect(t, store, `select current_setting('enable_external_access'), current_setting('autoinstall_known_extensions'),
		current_setting('autoload_known_extensions'), current_setting('lock_configuration')`, "[false,false,false,true]")
}

func TestRowsStreamAndStopWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// No memory could hold this answer.
	rows, err := query.Run(ctx, example(t), "from range(1000000000000)")
	check(t, err)
	defer rows.Close()
	for rows.Next() {
		if rows.Values()[0] == int64(5000) {
			cancel()
		}
	}
	if !errors.Is(rows.Err(), context.Canceled) {
		t.Errorf("ended with %v", rows.Err())
	}
}

func TestDamagedSegmentIsNamedThenLeftOut(t *testing.T) {
	store := example(t)
	storetest.Record(t, store, "r2", nil)
	path := segmentOf(t, store, "r1", perfdb.Samples)
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, make([]byte, len(data)), 0o644))

	expectError(t, store, "select sum(value) from samples", `run "r1": samples/000001.parquet is damaged`)
	expect(t, store, "select distinct run from samples", `["r2"]`)
	rows, err := query.Run(t.Context(), store, "from samples")
	check(t, err)
	defer rows.Close()
	if warnings := rows.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "samples/000001.parquet") {
		t.Errorf("warnings are %q", warnings)
	}
}

func TestQueriesWhileAWriterSealsAndCompacts(t *testing.T) {
	const batches, spansEach = 30, 16 << 10
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "live")
	done := make(chan error, 1)
	go func() {
		var err error
		spans := make([]proto.Span, spansEach)
		for i := 0; i < batches && err == nil; i++ {
			for j := range spans {
				spans[j] = proto.Span{ID: uint64(i*spansEach + j), Start: storetest.At(i)}
			}
			err = w.Append(&proto.Batch{Spans: spans})
		}
		done <- errors.Join(err, w.Close(storetest.Start, nil))
	}()
	for len(done) == 0 {
		expect(t, store, fmt.Sprintf("select count(*) %% %d, count(*) = count(distinct id) from requests", spansEach), "[0,true]")
	}
	check(t, <-done)
	expect(t, store, "select count(*) from requests", fmt.Sprintf("[%d]", batches*spansEach))
}

func TestNamesCutWithinACharacterStayReadable(t *testing.T) {
	const cut = "caf\xc3"
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "r1")
	batch, derived := storetest.Batch(), storetest.Derived()
	batch.Series[0].Labels, batch.Spans[1].Peer, derived.Millibottlenecks[0].Culprit = cut, cut, cut
	w.Note(cut)
	check(t, errors.Join(w.Append(batch), w.AppendDerived(derived), w.Close(storetest.Start, nil)))
	expect(t, store, "select max(labels), max(callee), max(culprit), max(notes[1]) from samples, calls, millibottlenecks, runs",
		"[\"caf\uFFFD\",\"caf\uFFFD\",\"caf\uFFFD\",\"caf\uFFFD\"]")
}

func TestDeadlineInterruptsAQueryThatYieldsNoRows(t *testing.T) {
	store := example(t)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := ask(ctx, store, "select sum(hash(x)) from range(1000000000000000) t(x)"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("ended with %v", err)
	}
}
