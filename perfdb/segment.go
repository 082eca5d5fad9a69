package perfdb

import (
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"millisight/proto"
)

// segment is a manifest's entry for one Parquet file.
type segment struct {
	Table Table `json:"table"`
	// Number is unique in the run, and names the file.
	Number int64 `json:"number"`
	// Level counts the merges that its rows have been through.
	Level     int    `json:"level"`
	Rows      int64  `json:"rows"`
	RowGroups int    `json:"row_groups"`
	Bytes     int64  `json:"bytes"`
	CRC32C    uint32 `json:"crc32c"`
	timeRange
}

const segmentSuffix = ".parquet"

// file returns the segment's path within its run's folder.
func (s segment) file() string {
	return filepath.Join(string(s.Table), fmt.Sprintf("%06d%s", s.Number, segmentSuffix))
}

func segmentNumber(name string) (int64, bool) {
	digits, isSegment := strings.CutSuffix(name, segmentSuffix)
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, isSegment && err == nil
}

// timeRange bounds the times at which some rows start. Both ends are included.
type timeRange struct {
	First proto.Time `json:"first_ns"`
	Last  proto.Time `json:"last_ns"`
}

func noTimes() timeRange { return timeRange{First: math.MaxInt64, Last: math.MinInt64} }

func (r timeRange) union(o timeRange) timeRange {
	return timeRange{min(r.First, o.First), max(r.Last, o.Last)}
}

func (r timeRange) overlaps(o timeRange) bool { return r.First <= o.Last && o.First <= r.Last }

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

var errDamaged = errors.New("is damaged")

// verify compares a segment with its checksum, and sets it aside if they differ.
func (f folder) verify(seg segment) error {
	file, err := os.Open(f.path(seg.file()))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s %w or missing", seg.file(), errDamaged)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	sum := newChecksum()
	n, err := io.Copy(sum, file)
	if err != nil || n == seg.Bytes && sum.Sum32() == seg.CRC32C {
		return err
	}
	if err := f.setAside(seg.file()); err != nil {
		return fmt.Errorf("%s %w, and cannot be set aside: %w", seg.file(), errDamaged, err)
	}
	return fmt.Errorf("%s %w, and was set aside as %s", seg.file(), errDamaged, asideName(seg.file()))
}

// segmentReader is an open segment whose checksum was right.
type segmentReader struct {
	*parquet.File
	io.Closer
}

func (f folder) openSegment(seg segment) (*segmentReader, error) {
	if err := f.verify(seg); err != nil {
		return nil, err
	}
	file, err := os.Open(f.path(seg.file()))
	if err != nil {
		return nil, err
	}
	contents, err := parquet.OpenFile(file, seg.Bytes,
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(pageBytes))
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("open %s: %w", seg.file(), err)
	}
	return &segmentReader{contents, file}, nil
}
