package perfdb_test

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"millisight/perfdb"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

// writerDir makes the test binary a writer that runs until it is killed.
const writerDir = "PERFDB_TEST_WRITER_DIR"

const killedBatch = 6000

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDir); dir != "" {
		fmt.Fprintln(os.Stderr, writeUntilKilled(dir))
		os.Exit(1)
	}
	m.Run()
}

// writeUntilKilled prints how many spans have been acknowledged.
func writeUntilKilled(dir string) error {
	store, err := perfdb.Open(dir)
	if err != nil {
		return err
	}
	w, err := store.Create(proto.Run{Name: "r1", Started: storetest.Start})
	for n := 0; err == nil && n < 1000*killedBatch; n += killedBatch {
		fmt.Println(n)
		err = w.Append(numbered(n, killedBatch))
	}
	return err
}

func TestKilledWriterLosesNothingAcknowledged(t *testing.T) {
	// A seal comes with every third batch, and the first merge with the 25th.
	for _, batches := range []int{0, 1, 3, 4, 12, 23, 24, 25, 28} {
		dir := t.TempDir()
		writer := exec.CommandContext(t.Context(), os.Args[0])
		writer.Env, writer.Stderr = append(os.Environ(), writerDir+"="+dir), os.Stderr
		out, err := writer.StdoutPipe()
		check(t, err)
		check(t, writer.Start())
		acknowledged := 0
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if acknowledged, _ = strconv.Atoi(lines.Text()); acknowledged == batches*killedBatch {
				check(t, writer.Process.Kill())
			}
		}
		contains(t, writer.Wait(), "killed")

		store := storetest.Open(t, dir)
		info := resolve(t, store, "r1")
		stored := countNumbered(t, store, "r1")
		if stored != acknowledged && stored != acknowledged+killedBatch {
			t.Errorf("%d spans were acknowledged and %d stored", acknowledged, stored)
		}
		equal(t, "run", []any{info.State, info.Problem, len(info.Notes), info.Summary == nil, info.Ended},
			[]any{perfdb.Interrupted, "", 0, true, storetest.At(max(0, stored-1)).UTC()})
		equal(t, "journal left", slices.Contains(files(t, info.Dir), "journal.db"), false)
	}
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	data = change(data)
	check(t, os.WriteFile(path, data, 0o644))
	return data
}

func TestDamagedJournalIsSetAside(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "r1")
	defer discard(t, w)
	check(t, w.Append(numbered(0, 20_000)))
	check(t, w.Append(numbered(20_000, 1000)))
	check(t, w.Append(&proto.Batch{Spans: []proto.Span{{Peer: "needle"}}}))

	for name, c := range map[string]struct {
		damage func([]byte) []byte
		spans  int
	}{
		"one record": {func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("needle"), []byte("noodle")) }, 21_000},
		"emptied":    {func([]byte) []byte { return []byte{} }, 20_000},
		"cut short":  {func(data []byte) []byte { return data[:3*os.Getpagesize()] }, 20_000},
		"overwritten": {func(data []byte) []byte {
			_, _ = rand.NewChaCha8([32]byte{}).Read(data[2*os.Getpagesize():])
			return data
		}, 20_000},
	} {
		t.Run(name, func(t *testing.T) {
			killed := crash(t, store, t.TempDir())
			dir := filepath.Join(killed.Dir(), "runs", "r1")
			damaged := rewrite(t, filepath.Join(dir, "journal.db"), c.damage)

			contains(t, resolve(t, killed, "r1").Notes, "set aside as damaged/journal.db")
			equal(t, "spans", countNumbered(t, killed, "r1"), c.spans)
			kept, err := os.ReadFile(filepath.Join(dir, "damaged", "journal.db"))
			check(t, err)
			equal(t, "kept as it was", bytes.Equal(kept, damaged), true)
		})
	}
}

func flipABit(data []byte) []byte {
	data[len(data)/3] ^= 1
	return data
}

func TestDamagedSegmentIsSetAsideAndTheRestIsRead(t *testing.T) {
	store := storetest.Open(t, t.TempDir())
	storetest.Record(t, store, "r1", storetest.Summary())
	dir := resolve(t, store, "r1").Dir
	rewrite(t, filepath.Join(dir, "samples", "000001.parquet"), flipABit)
	raw := replayed(t, store, "r1")
	equal(t, "raw data", []any{len(raw.Series), raw.Spans}, []any{0, storetest.Batch().Spans})
	contains(t, resolve(t, store, "r1").Problem, "samples/000001.parquet")
	contains(t, files(t, dir), "damaged/000001.parquet")

	rewrite(t, filepath.Join(dir, "millibottlenecks", "000006.parquet"), flipABit)
	_, err := store.Millibottlenecks("r1")
	contains(t, err, "set aside as damaged/000006.parquet")
	equal(t, "needs analysis", resolve(t, store, "r1").Summary == nil, true)
}

func TestMergeDoesNotSpreadDamage(t *testing.T) {
	const each = 17_000
	store := storetest.Open(t, t.TempDir())
	w := storetest.Create(t, store, "r1")
	for _, first := range []int{2 * each, 0, each} {
		check(t, w.Append(numbered(first, each)))
	}
	rewrite(t, filepath.Join(resolve(t, store, "r1").Dir, "spans", "000001.parquet"), flipABit)
	check(t, w.Close(storetest.Start, nil))
	contains(t, resolve(t, store, "r1").Problem, "spans/000001.parquet")
	equal(t, "spans", countNumbered(t, store, "r1"), 2*each)
}
