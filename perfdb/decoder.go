package perfdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"millisight/proto"
)

// timesOf reads from a footer when a row group's rows start. Without statistics it could be any time.
func timesOf(group *format.RowGroup) timeRange {
	for i := range group.Columns {
		column := &group.Columns[i].MetaData
		first, last := column.Statistics.MinValue, column.Statistics.MaxValue
		if (column.PathInSchema[0] == "time" || column.PathInSchema[0] == "start") && len(first) == 8 && len(last) == 8 {
			return timeRange{proto.Time(binary.LittleEndian.Uint64(first)), proto.Time(binary.LittleEndian.Uint64(last))}
		}
	}
	return timeRange{math.MinInt64, math.MaxInt64}
}

// decoder turns row groups of the raw tables into batches. It reads whole pages
// as typed slices, several times faster than parquet-go's row readers.
type decoder struct {
	batch proto.Batch
	// The columns of the samples table, before they are cut into series.
	keys   []proto.SeriesKey
	points []proto.Point

	group parquet.RowGroup
	err   error
}

// maxGroupRows is far above what a writer makes. It keeps a foreign footer from exhausting memory.
const maxGroupRows = 1 << 20

// decode returns a batch that is valid until the next call.
func (d *decoder) decode(table Table, group parquet.RowGroup) (*proto.Batch, error) {
	rows := group.NumRows()
	if rows < 0 || rows > maxGroupRows {
		return nil, fmt.Errorf("a row group has %d rows", rows)
	}
	d.group, d.err = group, nil
	d.batch.Series, d.batch.Spans = d.batch.Series[:0], d.batch.Spans[:0]
	if table == Samples {
		d.samples(int(rows))
	} else {
		d.spans(int(rows))
	}
	return &d.batch, d.err
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (d *decoder) samples(rows int) {
	keys, points := resize(d.keys, rows), resize(d.points, rows)
	d.keys, d.points = keys, points
	d.strings("host", func(i int, v string) { keys[i].Host = v })
	d.strings("component", func(i int, v string) { keys[i].Component = v })
	d.strings("metric", func(i int, v string) { keys[i].Metric = v })
	d.strings("labels", func(i int, v string) { keys[i].Labels = v })
	d.int64s("time", func(i int, v int64) { points[i].Time = proto.Time(v) })
	d.int64s("interval_ns", func(i int, v int64) { points[i].Interval = time.Duration(v) })
	d.pages("value", encoding.Double, func(row int, _ parquet.Page, data encoding.Values) {
		for i, v := range data.Double() {
			points[row+i].Value = v
		}
	})
	start := 0
	for end := 1; end <= rows; end++ {
		// Packed row groups hold a series several times, and a late stretch may follow a newer one.
		if end == rows || keys[end] != keys[start] || points[end].Time < points[end-1].Time {
			d.batch.Series = append(d.batch.Series, proto.Series{SeriesKey: keys[start], Points: points[start:end:end]})
			start = end
		}
	}
}

func (d *decoder) spans(rows int) {
	s := resize(d.batch.Spans, rows)
	d.batch.Spans = s
	d.strings("host", func(i int, v string) { s[i].Host = v })
	d.strings("component", func(i int, v string) { s[i].Component = v })
	d.strings("peer", func(i int, v string) { s[i].Peer = v })
	d.int32s("kind", func(i int, v int32) { s[i].Kind = proto.SpanKind(v) })
	d.int32s("outcome", func(i int, v int32) { s[i].Outcome = proto.Outcome(v) })
	d.int64s("id", func(i int, v int64) { s[i].ID = uint64(v) })
	d.int64s("parent", func(i int, v int64) { s[i].Parent = uint64(v) })
	d.int32s("like", func(i int, v int32) { s[i].Like = uint32(v) })
	d.int32s("weight", func(i int, v int32) { s[i].Weight = uint32(v) })
	d.int64s("time", func(i int, v int64) { s[i].Start = proto.Time(v) })
	d.int64s("duration_ns", func(i int, v int64) { s[i].Duration = time.Duration(v) })
	d.int64s("connecting_ns", func(i int, v int64) { s[i].Connecting = time.Duration(v) })
	d.int64s("unread_ns", func(i int, v int64) { s[i].Unread = time.Duration(v) })
	d.int64s("uploading_ns", func(i int, v int64) { s[i].Uploading = time.Duration(v) })
	d.int64s("on_cpu_ns", func(i int, v int64) { s[i].OnCPU = time.Duration(v) })
	d.int64s("runnable_ns", func(i int, v int64) { s[i].Runnable = time.Duration(v) })
	d.int64s("downstream_ns", func(i int, v int64) { s[i].Downstream = time.Duration(v) })
	d.int64s("request_bytes", func(i int, v int64) { s[i].RequestBytes = uint64(v) })
	d.int64s("reply_bytes", func(i int, v int64) { s[i].ReplyBytes = uint64(v) })
	d.int32s("resent_syns", func(i int, v int32) { s[i].ResentSYNs = uint32(v) })
}

func (d *decoder) int64s(column string, set func(row int, v int64)) {
	d.pages(column, encoding.Int64, func(row int, _ parquet.Page, data encoding.Values) {
		for i, v := range data.Int64() {
			set(row+i, v)
		}
	})
}

func (d *decoder) int32s(column string, set func(row int, v int32)) {
	d.pages(column, encoding.Int32, func(row int, _ parquet.Page, data encoding.Values) {
		for i, v := range data.Int32() {
			set(row+i, v)
		}
	})
}

// strings reads a dictionary-encoded column, making each distinct string once.
func (d *decoder) strings(column string, set func(row int, v string)) {
	var words []string
	d.pages(column, encoding.Int32, func(row int, page parquet.Page, data encoding.Values) {
		for dictionary := page.Dictionary(); dictionary != nil && len(words) < dictionary.Len(); {
			words = append(words, dictionary.Index(int32(len(words))).String())
		}
		for i, word := range data.Int32() {
			if uint(word) >= uint(len(words)) {
				d.err = errColumn
				return
			}
			set(row+i, words[word])
		}
	})
}

var errColumn = errors.New("it is not as this format stores it")

// pages calls each for every page of a column, with the number of the page's first row.
func (d *decoder) pages(column string, kind encoding.Kind, each func(row int, page parquet.Page, data encoding.Values)) {
	if d.err != nil {
		return
	}
	leaf, ok := d.group.Schema().Lookup(column)
	if !ok {
		d.err = fmt.Errorf("column %s is missing", column)
		return
	}
	pages := d.group.ColumnChunks()[leaf.ColumnIndex].Pages()
	defer pages.Close()
	for row := int64(0); row < d.group.NumRows() && d.err == nil; {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if d.err = err; err != nil {
			break
		}
		if data := page.Data(); data.Kind() == kind && row+page.NumValues() <= d.group.NumRows() {
			each(int(row), page, data)
		} else {
			d.err = errColumn
		}
		row += page.NumValues()
		parquet.Release(page)
	}
	if d.err != nil {
		d.err = fmt.Errorf("column %s: %w", column, d.err)
	}
}
