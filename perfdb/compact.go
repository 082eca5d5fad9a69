package perfdb

import (
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// Compaction copies row groups byte for byte, so it costs little more than the
// write itself. Only tiny ones are decoded, to be packed together.
const (
	// mergeWidth segments of one level become one of the next.
	mergeWidth = 8
	// A segment of largeBytes or largeRowGroups is never merged again. With
	// mergeWidth they bound a merge's write, and the footer that a reader loads.
	largeBytes     = 2 << 20
	largeRowGroups = 32
	// tinyValues is the size, in rows times columns, below which a row group is packed.
	tinyValues = 24 << 10
)

// small returns the segments of a table that are worth merging.
func (d *draft) small(table Table) []segment {
	return slices.DeleteFunc(d.segmentsOf(table), func(seg segment) bool {
		return seg.Bytes >= largeBytes || seg.RowGroups >= largeRowGroups || !d.folder.has(seg.file())
	})
}

// compactOnce does at most one merge, for the table with the most small segments
// of one level. One per seal keeps up, and spreads the work evenly.
func (d *draft) compactOnce() (merged bool, err error) {
	var fullest []segment
	for _, table := range Tables() {
		levels := map[int][]segment{}
		for _, seg := range d.small(table) {
			if levels[seg.Level] = append(levels[seg.Level], seg); len(levels[seg.Level]) > len(fullest) {
				fullest = levels[seg.Level]
			}
		}
	}
	if len(fullest) < mergeWidth {
		return false, nil
	}
	return true, d.merge(fullest[:mergeWidth])
}

// compactAll merges the small segments of the given tables, whatever their level.
func (d *draft) compactAll(tables []Table) error {
	for _, table := range tables {
		for small := d.small(table); len(small) > 1; small = d.small(table) {
			if err := d.merge(small[:min(len(small), mergeWidth)]); err != nil {
				return err
			}
		}
	}
	return nil
}

// merge replaces segments of one table by one. If it finds one of them damaged,
// it sets that aside and leaves the others for next time.
func (d *draft) merge(sources []segment) error {
	var groups []parquet.RowGroup
	level := 0
	for _, seg := range sources {
		reader, err := d.folder.openSegment(seg)
		if errors.Is(err, errDamaged) && !d.folder.has(seg.file()) {
			return nil
		}
		if err != nil {
			return err
		}
		defer reader.Close()
		groups, level = append(groups, reader.RowGroups()...), max(level, seg.Level+1)
	}
	merged, err := d.writeSegment(sources[0].Table, func(e encoder) error { return copyGroups(e, groups) })
	if err != nil {
		return err
	}
	merged.Level = level
	d.Segments = append(slices.DeleteFunc(d.Segments, func(seg segment) bool { return slices.Contains(sources, seg) }), merged)
	return nil
}

func copyGroups(e encoder, groups []parquet.RowGroup) error {
	var tiny []parquet.RowGroup
	for _, group := range groups {
		if group.NumRows()*int64(len(group.ColumnChunks())) < tinyValues {
			tiny = append(tiny, group)
		} else if _, err := e.WriteRowGroup(group); err != nil {
			return err
		}
	}
	for pack := range slices.Chunk(tiny, mergeWidth) {
		if _, err := e.WriteRowGroup(parquet.MultiRowGroup(pack...)); err != nil {
			return err
		}
	}
	return nil
}
