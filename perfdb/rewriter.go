package perfdb

import (
	"io/fs"
	"os"
	"slices"

	"millisight/proto"
)

// Rewriter replaces all that was derived from a run. Readers see nothing of it
// before Commit. It is not safe for concurrent use.
type Rewriter struct {
	folder folder
	// draft is nil once the rewriter has ended.
	draft *draft
}

// Reanalyze locks a run so that it can be analysed again, from [Store.Replay].
// It fails with [ErrBusy] if the run is being recorded or analysed, and at once
// if the run is read-only.
func (s *Store) Reanalyze(name string) (*Rewriter, error) {
	info, err := s.Resolve(name)
	if err != nil {
		return nil, err
	}
	f := folder(info.Dir)
	// Locking takes no right to write, and Commit would be a late time to learn of its lack.
	probe, err := os.OpenFile(f.path(lockFile), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return nil, f.writeError(err)
	}
	probe.Close()
	d, err := f.openDraft()
	if err != nil {
		return nil, err
	}
	if d.State == Recording {
		// Findings drawn from a run that lacks its end would pass for final.
		if err := d.recoverJournal(); err != nil {
			d.lock.Close()
			return nil, f.writeError(err)
		}
	}
	d.Segments = slices.DeleteFunc(d.Segments, func(seg segment) bool { return !seg.Table.raw() })
	return &Rewriter{folder: f, draft: d}, nil
}

// AppendDerived adds final derived rows, and keeps none of d's slices.
func (r *Rewriter) AppendDerived(d *proto.Derived) error {
	if r.draft == nil {
		return r.folder.writeError(fs.ErrClosed)
	}
	if r.draft.full() {
		if err := r.draft.seal(); err != nil {
			return r.folder.writeError(err)
		}
	}
	r.draft.derived.add(d)
	return nil
}

// Commit swaps the new rows and summary for the old, syncs, and unlocks the run.
func (r *Rewriter) Commit(summary *proto.Summary) error {
	d := r.draft
	if d == nil {
		return r.folder.writeError(fs.ErrClosed)
	}
	defer r.Abort()
	if err := d.seal(); err != nil {
		return r.folder.writeError(err)
	}
	// The run is whole without merging, which needs room of its own.
	_ = d.compactAll(slices.DeleteFunc(Tables(), Table.raw))
	d.Summary = summary
	return r.folder.writeError(d.commitSynced())
}

// Abort leaves the run as it was, and unlocks it. After Commit it does nothing, so it can be deferred.
func (r *Rewriter) Abort() {
	if r.draft != nil {
		r.folder.abandon()
		r.draft.lock.Close()
		r.draft = nil
	}
}
