package perfdb

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"

	"millisight/proto"
)

// replayDecoders is how many row groups are decoded, or waiting, at once.
const replayDecoders = 3

// Replay hands each the samples and spans that a run has sealed so far, in
// roughly the order of time. A batch is valid only during the call. The last
// one's Watermark is just past the latest start in the run.
//
// A damaged segment is set aside and passed over; the run's Problem then names it.
// An error from each ends the replay and is returned as it is.
func (s *Store) Replay(name string, each func(*proto.Batch) error) error {
	snapshot, err := s.Snapshot(name)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	groups := newGroupQueue(snapshot.folder, slices.Concat(snapshot.segments[Samples], snapshot.segments[Spans]))
	defer groups.close()

	var ahead []*decoding
	defer func() {
		for _, d := range ahead {
			<-d.done
		}
	}()
	spare := make([]decoder, replayDecoders)
	for started := 0; ; {
		for len(ahead) < replayDecoders {
			group, ok, err := groups.next()
			if err != nil {
				return fmt.Errorf("replay run %q: %w", snapshot.Name, err)
			}
			if !ok {
				break
			}
			ahead = append(ahead, startDecoding(&spare[started%replayDecoders], group))
			started++
		}
		if len(ahead) == 0 {
			return nil
		}
		d := ahead[0]
		<-d.done
		ahead = ahead[1:]
		groups.release(d.group)
		if d.err != nil {
			return fmt.Errorf("replay run %q: %s: %w", snapshot.Name, d.group.segment.file(), d.err)
		}
		d.batch.Watermark = groups.end
		if len(ahead) > 0 {
			d.batch.Watermark = ahead[0].group.First
		}
		if err := each(d.batch); err != nil {
			return err
		}
	}
}

// decoding is a row group on its way to becoming a batch.
type decoding struct {
	group rowGroup
	done  chan struct{}
	batch *proto.Batch
	err   error
}

func startDecoding(with *decoder, group rowGroup) *decoding {
	d := &decoding{group: group, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		d.batch, d.err = with.decode(group.segment.Table, group.rows)
	}()
	return d
}

type rowGroup struct {
	timeRange
	rows    parquet.RowGroup
	segment segment
	reader  *segmentReader
}

// groupQueue yields the row groups of many segments by their earliest start. It
// opens a segment only when its turn comes, so few are open however long the run.
type groupQueue struct {
	folder   folder
	unopened []segment
	ready    []rowGroup
	// unreleased counts, for each open segment, the row groups that still need it.
	unreleased map[*segmentReader]int
	// end is just past the latest start of all.
	end proto.Time
}

func newGroupQueue(f folder, segments []segment) *groupQueue {
	q := &groupQueue{folder: f, unreleased: map[*segmentReader]int{}, end: math.MinInt64}
	q.unopened = slices.SortedStableFunc(slices.Values(segments), func(a, b segment) int { return cmp.Compare(a.First, b.First) })
	for _, seg := range segments {
		q.end = max(q.end, seg.Last, seg.Last+1) // The sum may overflow.
	}
	return q
}

// next returns the earliest row group left, which the caller must release.
func (q *groupQueue) next() (group rowGroup, ok bool, err error) {
	for len(q.unopened) > 0 && (len(q.ready) == 0 || q.unopened[0].First < q.ready[0].First) {
		if err := q.open(q.unopened[0]); err != nil && !errors.Is(err, errDamaged) {
			return rowGroup{}, false, err
		}
		q.unopened = q.unopened[1:]
	}
	if len(q.ready) == 0 {
		return rowGroup{}, false, nil
	}
	group, q.ready = q.ready[0], q.ready[1:]
	return group, true, nil
}

func (q *groupQueue) open(seg segment) error {
	reader, err := q.folder.openSegment(seg)
	if err != nil {
		return err
	}
	q.unreleased[reader] = len(reader.RowGroups())
	for i, rows := range reader.RowGroups() {
		q.ready = append(q.ready, rowGroup{timesOf(&reader.Metadata().RowGroups[i]), rows, seg, reader})
	}
	slices.SortStableFunc(q.ready, func(a, b rowGroup) int { return cmp.Compare(a.First, b.First) })
	return nil
}

func (q *groupQueue) release(group rowGroup) {
	if q.unreleased[group.reader]--; q.unreleased[group.reader] == 0 {
		delete(q.unreleased, group.reader)
		group.reader.Close()
	}
}

func (q *groupQueue) close() {
	for reader := range q.unreleased {
		reader.Close()
	}
}
