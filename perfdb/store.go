package perfdb

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"millisight/proto"
)

// The errors that callers tell apart with [errors.Is].
var (
	ErrNotFound = errors.New("no such run")
	ErrExists   = errors.New("already exists")
	ErrBusy     = errors.New("is being written")
)

// Store is a data directory. It holds nothing open, and is safe for concurrent use.
type Store struct {
	dir string
}

// DefaultDir returns the data directory to use when none is given.
func DefaultDir() string {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "millisight")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "/var/lib/millisight" // Only system services have no home.
	}
	return filepath.Join(home, ".local", "share", "millisight")
}

// Open returns the store in dir. The directory is made only when a run is created.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("open data directory: %w", err)
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("data directory %s is not a directory", dir)
	}
	return &Store{dir: dir}, nil
}

// Dir returns the data directory's absolute path.
func (s *Store) Dir() string { return s.dir }

func (s *Store) runsDir() string { return filepath.Join(s.dir, "runs") }

func (s *Store) folder(name string) folder { return folder(filepath.Join(s.runsDir(), name)) }

func (s *Store) exists(name string) bool {
	if !isPlainName(name) {
		return false
	}
	info, err := os.Stat(string(s.folder(name)))
	return err == nil && info.IsDir()
}

func (s *Store) names() ([]string, error) {
	entries, err := os.ReadDir(s.runsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list runs: %w", err)
	}
	var names []string
	for _, entry := range entries {
		if s.exists(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Runs lists every run, oldest first, after recovering those whose writer died.
func (s *Store) Runs() ([]RunInfo, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	runs := make([]RunInfo, len(names))
	for i, name := range names {
		runs[i] = s.folder(name).inspect()
	}
	slices.SortStableFunc(runs, func(a, b RunInfo) int { return a.Started.Compare(b.Started) })
	return runs, nil
}

// Resolve describes the run with the given name, or the [Latest]. Like every
// method that takes a run, it fails for one that is [Unreadable].
func (s *Store) Resolve(name string) (RunInfo, error) {
	f, err := s.find(name)
	if err != nil {
		return RunInfo{}, err
	}
	info := f.inspect()
	return info, info.err()
}

// find returns the folder that name stands for, readable or not.
func (s *Store) find(name string) (folder, error) {
	if name != Latest && s.exists(name) {
		return s.folder(name), nil
	}
	runs, err := s.Runs()
	switch {
	case err != nil:
		return "", err
	case len(runs) == 0:
		return "", fmt.Errorf("%w %q: %s holds no runs", ErrNotFound, name, s.dir)
	case name == Latest:
		return folder(runs[len(runs)-1].Dir), nil
	}
	return "", fmt.Errorf("%w %q: %s holds %s", ErrNotFound, name, s.dir, newestNames(runs))
}

func newestNames(runs []RunInfo) string {
	const shown = 10
	older := max(0, len(runs)-shown)
	var names []string
	for _, run := range slices.Backward(runs[older:]) {
		names = append(names, run.Name)
	}
	if older > 0 {
		return fmt.Sprintf("%s and %d older", strings.Join(names, ", "), older)
	}
	return strings.Join(names, ", ")
}

// Delete removes a run, even a damaged one. It fails with [ErrBusy] for a run that is being written.
func (s *Store) Delete(name string) error {
	f, err := s.find(name)
	if err != nil {
		return err
	}
	lock, err := f.lockWriter()
	if err != nil {
		return err
	}
	defer lock.Close()
	return f.remove()
}

// Millibottlenecks returns a run's stored findings, earliest first.
func (s *Store) Millibottlenecks(name string) ([]proto.Millibottleneck, error) {
	snapshot, err := s.Snapshot(name)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	var all []proto.Millibottleneck
	for _, seg := range snapshot.segments[Millibottlenecks] {
		found, err := readFindings(snapshot.folder, seg)
		if err != nil {
			return nil, fmt.Errorf("read the findings of run %q: %w", snapshot.Name, err)
		}
		all = append(all, found...)
	}
	slices.SortStableFunc(all, func(a, b proto.Millibottleneck) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID))
	})
	return all, nil
}
