package perfdb

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"millisight/proto"
)

// State says how far a run got.
type State string

// The states.
const (
	Recording   State = "recording"
	Done        State = "done"
	Interrupted State = "interrupted" // its writer died
	Unreadable  State = "unreadable"  // only its name, folder and Problem are known
)

// RunInfo describes a stored run. Its Summary is nil if it needs to be analysed.
type RunInfo struct {
	proto.Run
	State State `json:"state"`
	// Bytes is the size of its segments.
	Bytes int64  `json:"bytes"`
	Dir   string `json:"dir"`
	// Problem says why the run is Unreadable or, in another state, what part of it is missing.
	Problem string `json:"problem,omitempty"`
}

func (r *RunInfo) err() error {
	if r.State != Unreadable {
		return nil
	}
	return fmt.Errorf("cannot read run %q: %s", r.Name, r.Problem)
}

// Snapshot is a run as it stood at one moment. Its files stay in place until
// Close, whatever is compacted or analysed again meanwhile.
type Snapshot struct {
	RunInfo
	folder   folder
	segments map[Table][]segment
	lock     *flock.Flock
}

// Snapshot holds the named run still, after recovering it if its writer died.
func (s *Store) Snapshot(name string) (*Snapshot, error) {
	f, err := s.find(name)
	if err != nil {
		return nil, err
	}
	snapshot := f.snapshot()
	if err := snapshot.err(); err != nil {
		snapshot.Close()
		return nil, err
	}
	return snapshot, nil
}

// Snapshots holds every run still, by name. Those that are [Unreadable] have no files.
func (s *Store) Snapshots() ([]*Snapshot, error) {
	names, err := s.names()
	snapshots := make([]*Snapshot, len(names))
	for i, name := range names {
		snapshots[i] = s.folder(name).snapshot()
	}
	return snapshots, err
}

// Files returns the paths of a table's Parquet segments.
func (s *Snapshot) Files(table Table) []string {
	var paths []string
	for _, seg := range s.segments[table] {
		paths = append(paths, s.folder.path(seg.file()))
	}
	return paths
}

// Verify reads every segment of a table and sets aside those that are damaged,
// which later snapshots then leave out. The error names them.
func (s *Snapshot) Verify(table Table) error {
	var errs []error
	for _, seg := range s.segments[table] {
		if err := s.folder.verify(seg); err != nil {
			errs = append(errs, fmt.Errorf("run %q: %w", s.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Close lets go of the files, and removes any that were kept only for this reader.
func (s *Snapshot) Close() {
	_ = s.lock.Close()
	if m, err := s.folder.readManifest(); err == nil {
		s.folder.sweep(m)
	}
}

func (f folder) snapshot() *Snapshot {
	s := &Snapshot{folder: f, lock: f.readersLock()}
	recoveryErr := f.recoverOrphan()
	// Where a folder cannot be locked, nothing can lock it to remove segments either.
	_ = s.lock.RLock()
	s.describe(recoveryErr)
	return s
}

func (f folder) inspect() RunInfo {
	s := f.snapshot()
	s.Close()
	return s.RunInfo
}

func (s *Snapshot) describe(recoveryErr error) {
	s.Name, s.Dir = s.folder.name(), string(s.folder)
	m, err := s.folder.readManifest()
	if err != nil {
		s.State, s.Problem = Unreadable, err.Error()
		return
	}
	s.Run, s.State, s.segments = m.Run, m.State, map[Table][]segment{}
	var problems, damaged []string
	if recoveryErr != nil {
		s.State, s.Ended = Interrupted, m.lastTime()
		problems = append(problems, "its last seconds are still in its journal: "+recoveryErr.Error())
	}
	for _, seg := range m.Segments {
		if info, err := os.Stat(s.folder.path(seg.file())); err == nil && info.Size() == seg.Bytes {
			s.segments[seg.Table] = append(s.segments[seg.Table], seg)
			s.Bytes += seg.Bytes
			continue
		}
		damaged = append(damaged, seg.file())
		if !seg.Table.raw() {
			s.Summary = nil // Analysing it again makes it whole.
		}
	}
	if len(damaged) > 0 {
		problems = append(problems, "damaged or missing, and left out: "+strings.Join(damaged, ", "))
	}
	s.Problem = strings.Join(problems, "; ")
}
