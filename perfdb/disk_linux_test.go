package perfdb_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"millisight/perfdb"
	"millisight/perfdb/storetest"
	"millisight/proto"
)

func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Skipf("mounting a tmpfs needs CAP_SYS_ADMIN: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, 0)) })
	return dir
}

func TestFullDiskKeepsWhatWasAcknowledged(t *testing.T) {
	for _, c := range []struct {
		name, size string
		// hogAfter is the number of batches after which another program takes all the room.
		hogAfter int
	}{{"tiny", "1m", -1}, {"filled by the run", "8m", -1}, {"filled by another", "8m", 25}} {
		t.Run(c.name, func(t *testing.T) {
			const each = 1000
			dir := smallDisk(t, c.size)
			store := storetest.Open(t, dir)
			w := storetest.Create(t, store, "r1")
			batches := 0
			for ; ; batches++ {
				if batches == c.hogAfter {
					is(t, os.WriteFile(filepath.Join(dir, "hog"), make([]byte, 8<<20), 0o644), syscall.ENOSPC)
				}
				if err := w.Append(numbered(batches*each, each)); err != nil {
					is(t, err, syscall.ENOSPC)
					contains(t, err, "is full")
					break
				}
			}
			check(t, w.Close(storetest.Start, &proto.Summary{}))
			info := resolve(t, store, "r1")
			equal(t, "run", []any{info.State, info.Problem, batches > 0}, []any{perfdb.Done, "", true})
			equal(t, "spans", countNumbered(t, store, "r1"), batches*each)
		})
	}
}

func TestReadOnlyDirectoryIsRead(t *testing.T) {
	source := storetest.Open(t, t.TempDir())
	storetest.Record(t, source, "done", storetest.Summary())
	w := storetest.Create(t, source, "orphan")
	defer discard(t, w)
	check(t, w.Append(numbered(0, 20_000)))
	check(t, w.Append(numbered(20_000, 5)))
	dir := smallDisk(t, "16m")
	store := crash(t, source, dir)
	check(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))

	isExample(t, store, "done")
	orphan := resolve(t, store, "orphan")
	equal(t, "state", orphan.State, perfdb.Interrupted)
	contains(t, orphan.Problem, "still in its journal")
	equal(t, "sealed spans", countNumbered(t, store, "orphan"), 20_000)
	_, err := store.Reanalyze("done")
	is(t, err, syscall.EROFS)

	check(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, ""))
	equal(t, "spans once it is writable", countNumbered(t, store, "orphan"), 20_005)
}
