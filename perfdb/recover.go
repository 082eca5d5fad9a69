package perfdb

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"millisight/proto"
)

// recoverOrphan finishes the run if its writer died. It fails only if the run
// is such an orphan and stays one, as on a read-only or full disk.
func (f folder) recoverOrphan() error {
	if m, err := f.readManifest(); err != nil || m.State != Recording {
		return nil // The caller reads the manifest next, and reports what is wrong with it.
	}
	d, err := f.openDraft()
	if errors.Is(err, ErrBusy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer d.lock.Close()
	if d.State != Recording {
		return nil // Its writer finished, or another reader recovered it, just now.
	}
	return f.writeError(d.recoverJournal())
}

func (d *draft) recoverJournal() error {
	if err := removeIfThere(d.folder.path(reserveFile)); err != nil {
		return err
	}
	// After a power cut, a segment that was never synced may hold anything.
	for _, seg := range d.Segments {
		if err := d.folder.verify(seg); err != nil && !errors.Is(err, errDamaged) {
			return err
		}
	}
	last, err := readJournal(d.folder.path(journalFile), d.SealedBatches, d.add)
	damaged := errors.Is(err, errDamaged)
	if err != nil && !damaged && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if damaged {
		d.Notes = append(d.Notes, fmt.Sprintf("The last seconds may be missing: the journal, set aside as %s, %v.", asideName(journalFile), err))
	}
	if err := d.seal(); err != nil {
		return err
	}
	if damaged {
		if err := d.folder.setAside(journalFile); err != nil {
			return err
		}
	}
	d.SealedBatches = last
	return d.finish(Interrupted, d.lastTime(), nil)
}

func (d *draft) add(b *proto.Batch) {
	d.samples.add(b.Series)
	d.spans.add(b.Spans)
}

// finish ends a run of which everything is sealed.
func (d *draft) finish(state State, ended time.Time, summary *proto.Summary) error {
	d.State, d.Ended, d.Summary = state, ended.UTC(), summary
	// The run is safe first. Merging needs room of its own, and the run is whole without it.
	if err := d.commitSynced(); err != nil {
		return err
	}
	if err := removeIfThere(d.folder.path(journalFile)); err != nil {
		return err
	}
	committed := *d.manifest
	_ = d.compactAll(Tables())
	if d.NextSegment > committed.NextSegment && d.commitSynced() != nil {
		d.folder.abandon()
	}
	return nil
}

// abandon removes the segments that the manifest on disk does not know.
func (f folder) abandon() {
	if m, err := f.readManifest(); err == nil {
		f.removeUncommitted(m)
	}
}

// lastTime returns when the last sample or span starts, which stands in for the end of an interrupted run.
func (m *manifest) lastTime() time.Time {
	last := m.Started
	for _, seg := range m.Segments {
		if seg.Table.raw() && seg.Last.UTC().After(last) {
			last = seg.Last.UTC()
		}
	}
	return last
}
