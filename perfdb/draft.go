package perfdb

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// draft is the next state of a run, kept by whoever holds the run's lock: rows
// that are in no segment yet, and a manifest that readers see once it is committed.
type draft struct {
	folder folder
	lock   *flock.Flock
	*manifest

	samples  pendingSamples
	spans    pendingSpans
	derived  pendingDerived
	encoders map[Table]encoder
}

// openDraft locks a run. It removes any segments that an earlier holder wrote and never committed.
func (f folder) openDraft() (*draft, error) {
	lock, err := f.lockWriter()
	if err != nil {
		return nil, err
	}
	m, err := f.readManifest()
	if err != nil {
		lock.Close()
		return nil, err
	}
	f.removeUncommitted(m)
	return newDraft(f, lock, m), nil
}

func (f folder) removeUncommitted(m *manifest) {
	f.removeSegments(func(number int64) bool { return number >= m.NextSegment })
}

func newDraft(f folder, lock *flock.Flock, m *manifest) *draft {
	d := &draft{folder: f, lock: lock, manifest: m, encoders: map[Table]encoder{}}
	d.samples = newPendingSamples(d.segmentsOf(Samples))
	return d
}

func (d *draft) segmentsOf(table Table) []segment {
	return slices.DeleteFunc(slices.Clone(d.Segments), func(seg segment) bool { return seg.Table != table })
}

// full reports whether it is time to seal, for the sake of memory.
func (d *draft) full() bool {
	return d.samples.count >= samplesPerGroup || len(d.spans) >= spansPerGroup || d.derived.count() >= derivedPerSeal
}

// seal turns all pending rows into segments or, if it fails, none.
func (d *draft) seal() error {
	if err := d.samples.dropRepeats(d.folder, d.segmentsOf(Samples)); err != nil {
		return err
	}
	var sealed []segment
	for _, pending := range []struct {
		table Table
		rows  int
		write func(encoder) error
	}{
		{Samples, d.samples.count, d.samples.write},
		{Spans, len(d.spans), d.spans.write},
		{Latency, len(d.derived.latency), func(e encoder) error { return writeWide(e, d.derived.latency, appendLatency) }},
		{Queues, len(d.derived.queues), func(e encoder) error { return writeRows(e, d.derived.queues) }},
		{Resources, len(d.derived.resources), func(e encoder) error { return writeWide(e, d.derived.resources, appendResources) }},
		{Millibottlenecks, len(d.derived.findings), func(e encoder) error { return writeRows(e, d.derived.findings) }},
	} {
		if pending.rows == 0 {
			continue
		}
		seg, err := d.writeSegment(pending.table, pending.write)
		if err != nil {
			for _, seg := range sealed {
				_ = os.Remove(d.folder.path(seg.file()))
			}
			return err
		}
		sealed = append(sealed, seg)
	}
	d.Segments = append(d.Segments, sealed...)
	d.samples.reset()
	d.spans = d.spans[:0]
	d.derived.reset()
	return nil
}

func (d *draft) writeSegment(table Table, fill func(encoder) error) (segment, error) {
	if d.encoders[table] == nil {
		d.encoders[table] = newEncoder(table)
	}
	seg, err := d.folder.writeSegment(segment{Table: table, Number: d.NextSegment}, d.encoders[table], fill)
	if err != nil {
		delete(d.encoders, table) // It may have stopped anywhere.
		return seg, err
	}
	d.NextSegment++
	return seg, nil
}

// commit shows the draft to readers.
func (d *draft) commit() error { return d.folder.writeManifest(d.manifest, false) }

// commitSynced also makes it survive a power cut, and then removes what it replaced.
func (d *draft) commitSynced() error {
	var paths []string
	for _, seg := range d.Segments {
		paths = append(paths, d.folder.path(seg.file()))
	}
	for _, table := range Tables() {
		paths = append(paths, d.folder.path(string(table)))
	}
	if err := syncPaths(paths...); err != nil {
		return err
	}
	if err := d.folder.writeManifest(d.manifest, true); err != nil {
		return err
	}
	if err := syncPaths(string(d.folder), filepath.Dir(string(d.folder))); err != nil {
		return err
	}
	d.folder.sweep(d.manifest)
	return nil
}
