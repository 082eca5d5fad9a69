package perfdb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

// What a run's folder holds, beside a subfolder of segments per table.
const (
	manifestFile = "manifest.json"
	lockFile     = "lock"
	journalFile  = "journal.db"
	reserveFile  = "reserve"
	damagedDir   = "damaged"
)

const (
	fileMode = 0o644
	dirMode  = 0o755
)

// folder is the path of a run's folder. Its last element is the run's name.
type folder string

func (f folder) name() string { return filepath.Base(string(f)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) has(name string) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

// lockWriter takes the lock that lets its holder change the manifest. The
// kernel drops it when the process dies, which is how an orphan is known.
func (f folder) lockWriter() (*flock.Flock, error) {
	lock := flock.New(f.path(lockFile), flock.SetPermissions(fileMode))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock run %q: %w", f.name(), err)
	}
	if !locked {
		return nil, fmt.Errorf("run %q %w", f.name(), ErrBusy)
	}
	return lock, nil
}

// readersLock is shared by readers, and taken alone to remove replaced segments.
// It is on the folder itself, so that a reader needs no right to write.
func (f folder) readersLock() *flock.Flock {
	return flock.New(string(f), flock.SetFlag(os.O_RDONLY))
}

// sweep removes the segments that m has replaced, unless somebody may still be
// reading them. It can fail quietly, because the next writer or reader tries again.
func (f folder) sweep(m *manifest) {
	lock := f.readersLock()
	if alone, _ := lock.TryLock(); !alone {
		return
	}
	defer lock.Close()
	listed := make(map[int64]bool, len(m.Segments))
	for _, seg := range m.Segments {
		listed[seg.Number] = true
	}
	// Numbers from NextSegment on belong to a writer that has not committed them yet.
	f.removeSegments(func(number int64) bool { return number < m.NextSegment && !listed[number] })
}

func (f folder) removeSegments(unwanted func(number int64) bool) {
	for _, table := range Tables() {
		entries, _ := os.ReadDir(f.path(string(table)))
		for _, entry := range entries {
			if number, ok := segmentNumber(entry.Name()); ok && unwanted(number) {
				_ = os.Remove(filepath.Join(f.path(string(table)), entry.Name()))
			}
		}
	}
}

// setAside moves a damaged file to where nothing reads or removes it.
func (f folder) setAside(name string) error {
	if err := os.MkdirAll(f.path(damagedDir), dirMode); err != nil {
		return err
	}
	return os.Rename(f.path(name), f.path(asideName(name)))
}

func asideName(name string) string { return filepath.Join(damagedDir, filepath.Base(name)) }

func (f folder) remove() error {
	if err := os.RemoveAll(string(f)); err != nil {
		return fmt.Errorf("delete run %q: %w", f.name(), err)
	}
	return nil
}

// writeThenRename makes path appear whole or not at all.
func writeThenRename(path string, write func(*os.File) error) error {
	// Readers of a whole folder, such as pandas, skip names that start with a dot.
	temp := filepath.Join(filepath.Dir(path), ".partial")
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	err = write(file)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

// syncPaths flushes files and folders to the disk, passing over those that are gone.
func syncPaths(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// writeError names the run, and makes a full disk plain whichever file met it.
func (f folder) writeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("write run %q: the disk that holds %s is full: %w", f.name(), filepath.Dir(string(f)), syscall.ENOSPC)
	}
	return fmt.Errorf("write run %q: %w", f.name(), err)
}
