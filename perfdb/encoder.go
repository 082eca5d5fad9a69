package perfdb

import (
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"
)

// pageBytes is small because the writer keeps a buffer of this size for each of some 100 columns.
const pageBytes = 32 << 10

// encoder is what every parquet.GenericWriter can do, whatever its row type.
type encoder interface {
	parquet.RowWriter
	WriteRowGroup(parquet.RowGroup) (int64, error)
	Reset(io.Writer)
	Flush() error
	Close() error
	File() parquet.FileView
}

// newEncoder returns a writer that is kept and reset for each of a table's segments.
func newEncoder(table Table) encoder {
	options := []parquet.WriterOption{
		table.Schema(),
		parquet.Compression(zstdCodec{&parquet.Zstd}),
		parquet.PageBufferSize(pageBytes),
		parquet.ColumnPageBuffers(parquet.NewChunkBufferPool(4 << 10)),
		parquet.DataPageStatistics(false),
	}
	switch table {
	case Samples:
		return parquet.NewGenericWriter[sampleRow](nil, options...)
	case Spans:
		return parquet.NewGenericWriter[spanRow](nil, options...)
	case Queues:
		return parquet.NewGenericWriter[queueRow](nil, options...)
	case Millibottlenecks:
		return parquet.NewGenericWriter[findingRow](nil, options...)
	default:
		return parquet.NewGenericWriter[any](nil, options...)
	}
}

// writeRows copies rows column by column into the encoder that was made for their type.
func writeRows[Row any](e encoder, rows []Row) error {
	_, err := e.(*parquet.GenericWriter[Row]).Write(rows)
	return err
}

// zstdCodec differs from parquet-go's in two ways. Its encoder outlives garbage
// collections, of which several pass between seals. And it adds zstd's checksum,
// which every reader verifies, unlike Parquet's own.
type zstdCodec struct{ compress.Codec }

var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(2*pageBytes), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true))
})

func (zstdCodec) Encode(dst, src []byte) ([]byte, error) {
	e, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return e.EncodeAll(src, dst[:0]), nil
}

// writeSegment makes the file of seg, which needs only its table and number,
// from the rows that fill writes. It returns seg completed.
func (f folder) writeSegment(seg segment, e encoder, fill func(encoder) error) (segment, error) {
	path := f.path(seg.file())
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return seg, err
	}
	err := writeThenRename(path, func(file *os.File) error {
		sum := newChecksum()
		e.Reset(io.MultiWriter(file, sum))
		if err := fill(e); err != nil {
			return err
		}
		if err := e.Close(); err != nil {
			return err
		}
		size, err := file.Seek(0, io.SeekCurrent)
		seg.Bytes, seg.CRC32C = size, sum.Sum32()
		seg.describe(e.File().Metadata())
		return err
	})
	return seg, err
}

func (s *segment) describe(footer *format.FileMetaData) {
	s.Rows, s.RowGroups, s.timeRange = footer.NumRows, len(footer.RowGroups), noTimes()
	for i := range footer.RowGroups {
		s.timeRange = s.union(timesOf(&footer.RowGroups[i]))
	}
}
