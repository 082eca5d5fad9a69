package proto

import (
	"encoding/binary"
	"math"
	"time"
)

// WireVersion is the first byte of a batch's binary form:
//
//	batch  = version watermark count series... count span... count span...
//	series = host component metric labels count point...
//	point  = flags [time] [interval] [value]
//	name   = 0 length bytes | number of a name given before, from 1
//
// Integers are varints, and times are differences from what came before.
const WireVersion = 1

// A point's flags say what could not be predicted from the point before it.
const (
	pointTime     = 1 << iota // it does not start where that one ended
	pointInterval             // its interval differs
	pointWhole                // its value is a whole number, given as a difference
	pointFloat                // its value is given in 8 bytes
)

// A span's flags say which of its optional parts follow.
const (
	spanNames  = 1 << iota // its host, component or peer differs from the last span's
	spanID                 // it has an ID
	spanParent             // it has a parent
)

// AppendBinary appends b's binary form to dst. It never fails.
func (b *Batch) AppendBinary(dst []byte) ([]byte, error) {
	e := wireEncoder{buf: append(dst, WireVersion), names: make(map[string]int, len(b.Series))}
	e.buf = binary.AppendVarint(e.buf, int64(b.Watermark))
	e.count(len(b.Series))
	for i := range b.Series {
		e.series(&b.Series[i])
	}
	e.spans(b.Spans, b.Watermark)
	e.spans(b.Open, b.Watermark)
	return e.buf, nil
}

type wireEncoder struct {
	buf   []byte
	names map[string]int
	// first is the previous series' first point: series of one batch tend to share their ticks.
	first Point
}

func (e *wireEncoder) count(n int) { e.buf = binary.AppendUvarint(e.buf, uint64(n)) }

func (e *wireEncoder) name(s string) {
	number, known := e.names[s]
	e.count(number)
	if !known {
		e.names[s] = len(e.names) + 1
		e.count(len(s))
		e.buf = append(e.buf, s...)
	}
}

func (e *wireEncoder) series(s *Series) {
	e.name(s.Host)
	e.name(s.Component)
	e.name(s.Metric)
	e.name(s.Labels)
	e.count(len(s.Points))
	expected, lastWhole := Point{Time: e.first.Time, Interval: e.first.Interval}, int64(0)
	buf := e.buf
	for _, p := range s.Points {
		flags := len(buf)
		buf = append(buf, 0)
		if p.Time != expected.Time {
			buf[flags] |= pointTime
			buf = binary.AppendVarint(buf, int64(p.Time-expected.Time))
		}
		if p.Interval != expected.Interval {
			buf[flags] |= pointInterval
			buf = binary.AppendVarint(buf, int64(p.Interval-expected.Interval))
		}
		// Comparing bits keeps NaN and negative zero as they are.
		switch bits, whole := math.Float64bits(p.Value), int64(p.Value); {
		case bits == math.Float64bits(expected.Value):
		case bits == math.Float64bits(float64(whole)):
			buf[flags] |= pointWhole
			buf = binary.AppendVarint(buf, whole-lastWhole)
			lastWhole = whole
		default:
			buf[flags] |= pointFloat
			buf = binary.LittleEndian.AppendUint64(buf, bits)
		}
		expected = Point{p.Time.Add(p.Interval), p.Interval, p.Value}
	}
	e.buf = buf
	if len(s.Points) > 0 {
		e.first = s.Points[0]
	}
}

func (e *wireEncoder) spans(spans []Span, origin Time) {
	e.count(len(spans))
	last := &Span{Start: origin}
	for i := range spans {
		s := &spans[i]
		flags := len(e.buf)
		e.buf = append(e.buf, 0, byte(s.Kind), byte(s.Outcome))
		if s.Place != last.Place || s.Peer != last.Peer {
			e.buf[flags] |= spanNames
			e.name(s.Host)
			e.name(s.Component)
			e.name(s.Peer)
		}
		buf := e.buf
		if s.ID != 0 {
			buf[flags] |= spanID
			buf = binary.LittleEndian.AppendUint64(buf, s.ID)
		}
		if s.Parent != 0 {
			buf[flags] |= spanParent
			buf = binary.LittleEndian.AppendUint64(buf, s.Parent)
		}
		buf = binary.AppendVarint(buf, int64(s.Start-last.Start))
		for _, d := range [...]time.Duration{s.Duration, s.Connecting, s.Unread, s.Uploading, s.OnCPU, s.Runnable, s.Downstream} {
			buf = binary.AppendUvarint(buf, uint64(d))
		}
		for _, n := range [...]uint64{uint64(s.Like), uint64(s.Weight), uint64(s.ResentSYNs), s.RequestBytes, s.ReplyBytes} {
			buf = binary.AppendUvarint(buf, n)
		}
		e.buf, last = buf, s
	}
}
