package proto

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// The shortest encodings. A count that the remaining bytes could not hold is
// refused, so a small input cannot ask for a large allocation.
const (
	minSeriesBytes = 5
	minPointBytes  = 1
	minSpanBytes   = 16
)

// UnmarshalBinary replaces b with the batch that [Batch.AppendBinary] wrote. It
// reuses b's slices and keeps nothing of data. After an error b is empty.
func (b *Batch) UnmarshalBinary(data []byte) error {
	d := wireDecoder{rest: data}
	if version := d.byte(); d.err == nil && version != WireVersion {
		d.fail(fmt.Errorf("it has version %d, and this Millisight reads version %d", version, WireVersion))
	}
	b.Watermark = Time(d.varint())
	b.Series = resize(b.Series, d.count(minSeriesBytes))
	for i := range b.Series {
		d.series(&b.Series[i])
	}
	b.Spans = d.spans(b.Spans, b.Watermark)
	b.Open = d.spans(b.Open, b.Watermark)
	if len(d.rest) > 0 {
		d.fail(fmt.Errorf("%d bytes follow its end", len(d.rest)))
	}
	if d.err != nil {
		*b = Batch{}
		return fmt.Errorf("decode batch: %w", d.err)
	}
	return nil
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

var (
	errWireShort = errors.New("it is cut short")
	errWireField = errors.New("a field is out of range")
)

// wireDecoder keeps its first error and yields zeros from then on.
type wireDecoder struct {
	rest  []byte
	err   error
	names []string
	first Point
}

func (d *wireDecoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}

func (d *wireDecoder) byte() byte {
	if len(d.rest) == 0 {
		d.fail(errWireShort)
		return 0
	}
	b := d.rest[0]
	d.rest = d.rest[1:]
	return b
}

func (d *wireDecoder) flags(known byte) byte {
	flags := d.byte()
	if flags&^known != 0 {
		d.fail(errWireField)
	}
	return flags
}

func (d *wireDecoder) fixed64() uint64 {
	if len(d.rest) < 8 {
		d.fail(errWireShort)
		return 0
	}
	v := binary.LittleEndian.Uint64(d.rest)
	d.rest = d.rest[8:]
	return v
}

func (d *wireDecoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	switch {
	case n == 0:
		d.fail(errWireShort)
	case n < 0:
		d.fail(errWireField)
	default:
		d.rest = d.rest[n:]
	}
	return v
}

func (d *wireDecoder) varint() int64 {
	zigzag := d.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (d *wireDecoder) uint32() uint32 {
	v := d.uvarint()
	if v > math.MaxUint32 {
		d.fail(errWireField)
	}
	return uint32(v)
}

func (d *wireDecoder) count(minBytesEach int) int {
	n := d.uvarint()
	if n > uint64(len(d.rest)/minBytesEach) {
		d.fail(errWireShort)
		return 0
	}
	return int(n)
}

func (d *wireDecoder) name() string {
	number := d.uvarint()
	if number > uint64(len(d.names)) {
		d.fail(errWireField)
	}
	if d.err != nil {
		return ""
	}
	if number > 0 {
		return d.names[number-1]
	}
	n := d.count(1)
	name := string(d.rest[:n])
	d.names, d.rest = append(d.names, name), d.rest[n:]
	return name
}

func (d *wireDecoder) series(s *Series) {
	s.Host, s.Component, s.Metric, s.Labels = d.name(), d.name(), d.name(), d.name()
	s.Points = resize(s.Points, d.count(minPointBytes))
	p, whole := Point{Time: d.first.Time, Interval: d.first.Interval}, int64(0)
	for i := range s.Points {
		flags := d.flags(pointTime | pointInterval | pointWhole | pointFloat)
		if flags&pointTime != 0 {
			p.Time += Time(d.varint())
		}
		if flags&pointInterval != 0 {
			p.Interval += time.Duration(d.varint())
		}
		switch flags & (pointWhole | pointFloat) {
		case pointWhole:
			whole += d.varint()
			p.Value = float64(whole)
		case pointFloat:
			p.Value = math.Float64frombits(d.fixed64())
		case pointWhole | pointFloat:
			d.fail(errWireField)
		}
		s.Points[i] = p
		p.Time = p.Time.Add(p.Interval)
	}
	if len(s.Points) > 0 {
		d.first = s.Points[0]
	}
}

func (d *wireDecoder) spans(spans []Span, origin Time) []Span {
	spans = resize(spans, d.count(minSpanBytes))
	last := &Span{Start: origin}
	for i := range spans {
		s := &spans[i]
		flags := d.flags(spanNames | spanID | spanParent)
		*s = Span{Place: last.Place, Peer: last.Peer, Kind: SpanKind(d.byte()), Outcome: Outcome(d.byte())}
		if flags&spanNames != 0 {
			s.Host, s.Component, s.Peer = d.name(), d.name(), d.name()
		}
		if flags&spanID != 0 {
			s.ID = d.fixed64()
		}
		if flags&spanParent != 0 {
			s.Parent = d.fixed64()
		}
		s.Start = last.Start + Time(d.varint())
		for _, part := range [...]*time.Duration{&s.Duration, &s.Connecting, &s.Unread, &s.Uploading, &s.OnCPU, &s.Runnable, &s.Downstream} {
			*part = time.Duration(d.uvarint())
		}
		s.Like, s.Weight, s.ResentSYNs = d.uint32(), d.uint32(), d.uint32()
		s.RequestBytes, s.ReplyBytes = d.uvarint(), d.uvarint()
		last = s
	}
	return spans
}
