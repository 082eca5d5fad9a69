package perfdb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"millisight/proto"
)

// sealAfter leaves a busy host two seconds to keep the promise that data is visible within ten.
const sealAfter = 8 * time.Second

// Writer records one run. It is safe for concurrent use. End it with Close or Discard.
type Writer struct {
	folder folder

	mu sync.Mutex
	// draft is nil once the writer has ended.
	draft   *draft
	journal *journal
	reserve reserve
	// committed is the last journal record that the manifest on disk covers, and
	// journalled the size of those after it.
	committed  uint64
	journalled int
	// timer runs while something waits to be sealed, and overdue is set if its seal failed.
	timer   *time.Timer
	overdue bool
}

// Create starts a run and takes its lock. It fails with [ErrExists] if the name is taken.
func (s *Store) Create(run proto.Run) (*Writer, error) {
	if err := CheckName(run.Name); err != nil {
		return nil, err
	}
	f := s.folder(run.Name)
	w, err := s.create(f, run)
	if err != nil && s.exists(run.Name) {
		return nil, fmt.Errorf("run %q %w in %s: choose another name, or delete it", run.Name, ErrExists, s.dir)
	}
	return w, f.writeError(err)
}

// create prepares the folder under a hidden name, so that nobody sees a run without a manifest or a writer.
func (s *Store) create(f folder, run proto.Run) (_ *Writer, err error) {
	if s.exists(run.Name) {
		return nil, fs.ErrExist
	}
	if err := os.MkdirAll(s.runsDir(), dirMode); err != nil {
		return nil, err
	}
	hidden := s.folder(".new-" + rand.Text())
	if err := os.Mkdir(string(hidden), dirMode); err != nil {
		return nil, err
	}
	defer os.RemoveAll(string(hidden))
	lock, err := hidden.lockWriter()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	run.Started, run.Ended, run.Summary, run.Notes = run.Started.UTC(), time.Time{}, nil, slices.Clone(run.Notes)
	m := &manifest{Format: Format, Run: run, State: Recording, NextSegment: 1, Segments: []segment{}}
	if err := hidden.writeManifest(m, false); err != nil {
		return nil, err
	}
	journal, err := createJournal(hidden.path(journalFile))
	if err != nil {
		return nil, err
	}
	if err := os.Rename(string(hidden), string(f)); err != nil {
		return nil, errors.Join(err, journal.close())
	}
	return &Writer{folder: f, draft: newDraft(f, lock, m), journal: journal, reserve: reserve{path: f.path(reserveFile)}}, nil
}

// Append stores b's series and finished spans, and keeps none of b's slices.
// After an error, such as [syscall.ENOSPC], none of b is stored and all that came
// before is intact: the caller may try again or Close.
func (w *Writer) Append(b *proto.Batch) error {
	return w.accept(func() error {
		if len(b.Series) == 0 && len(b.Spans) == 0 {
			return nil
		}
		size, err := w.journal.encode(b)
		if err != nil {
			return err
		}
		if err := w.reserve.cover(w.journalled + size); err != nil {
			return err
		}
		if err := w.journal.append(w.committed); err != nil {
			return err
		}
		w.journalled += size
		w.draft.add(b)
		return nil
	})
}

// AppendDerived stores final derived rows, and keeps none of d's slices. They
// are not journalled, since they can be derived again.
func (w *Writer) AppendDerived(d *proto.Derived) error {
	return w.accept(func() error {
		w.draft.derived.add(d)
		return nil
	})
}

// Note adds a line to the run's Notes. Readers see it with the next seal.
func (w *Writer) Note(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.draft != nil {
		w.draft.Notes = append(w.draft.Notes, text)
		w.sealSoon()
	}
}

// accept makes room, runs add, and sees to it that what was added is sealed in time.
func (w *Writer) accept(add func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.draft == nil {
		return w.folder.writeError(fs.ErrClosed)
	}
	if w.overdue || w.draft.full() {
		if err := w.seal(); err != nil {
			return w.folder.writeError(err)
		}
	}
	w.sealSoon()
	return w.folder.writeError(add())
}

func (w *Writer) sealSoon() {
	if w.timer != nil {
		return
	}
	w.timer = time.AfterFunc(sealAfter, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.draft != nil && w.seal() != nil {
			w.sealSoon() // The next Append also tries again, and reports the error.
		}
	})
}

func (w *Writer) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *Writer) seal() error {
	w.stopTimer()
	w.overdue = true
	d := w.draft
	if err := d.seal(); err != nil {
		return err
	}
	d.SealedBatches = w.journal.last
	// A merge that fails, as on a nearly full disk, loses nothing and is tried again.
	merged, _ := d.compactOnce()
	if err := d.commit(); err != nil {
		return err
	}
	w.committed, w.journalled, w.overdue = d.SealedBatches, 0, false
	if merged {
		d.folder.sweep(d.manifest)
	}
	return nil
}

// Close seals, syncs and compacts the run, and unlocks it. With a nil summary the
// run counts as not analysed. If Close fails, the run is left to be recovered.
func (w *Writer) Close(ended time.Time, summary *proto.Summary) error {
	return w.end(func(d *draft) error {
		if err := removeIfThere(w.reserve.path); err != nil {
			return w.folder.writeError(err)
		}
		if err := d.seal(); err != nil {
			return w.folder.writeError(err)
		}
		d.SealedBatches = w.journal.last
		return w.folder.writeError(d.finish(Done, ended, summary))
	})
}

// Discard removes the run. After Close it removes nothing, and fails.
func (w *Writer) Discard() error {
	return w.end(func(*draft) error { return w.folder.remove() })
}

func (w *Writer) end(last func(*draft) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.draft
	if d == nil {
		return w.folder.writeError(fs.ErrClosed)
	}
	w.draft = nil
	w.stopTimer()
	return errors.Join(w.journal.close(), last(d), d.lock.Close())
}
