// Package influx writes batches as Influx line protocol.
package influx

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"millisight/proto"
)

// Writer turns batches into lines. The metric cpu.busy_pct becomes the field
// busy_pct of the measurement cpu, and each request a point of "request".
type Writer struct {
	out     io.Writer
	encoder lineprotocol.Encoder
}

// NewWriter returns a Writer that writes each batch to out in one piece.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// Write writes a batch's samples and finished requests.
func (w *Writer) Write(batch *proto.Batch) error {
	w.encoder.Reset()
	for _, series := range batch.Series {
		measurement, field, _ := strings.Cut(series.Metric, ".")
		tags := tagsOf(series.SeriesKey)
		for _, point := range series.Points {
			w.start(measurement, tags)
			w.addFloat(field, point.Value)
			w.encoder.EndLine(point.Time.UTC())
		}
	}
	for i := range batch.Spans {
		if span := &batch.Spans[i]; span.Kind == proto.Request {
			w.start("request", tagsOf(proto.SeriesKey{Place: span.Place}))
			w.addFloat("duration_ms", proto.Milliseconds(span.Duration))
			w.addFloat("unread_ms", proto.Milliseconds(span.Unread))
			w.addFloat("downstream_ms", proto.Milliseconds(span.Downstream))
			w.addFloat("weight", float64(span.Weight))
			w.encoder.EndLine(span.Start.UTC())
		}
	}
	if err := w.encoder.Err(); err != nil {
		return fmt.Errorf("encode line protocol: %w", err)
	}
	_, err := w.out.Write(w.encoder.Bytes())
	return err
}

func (w *Writer) start(measurement string, tags [][2]string) {
	w.encoder.StartLine(measurement)
	for _, tag := range tags {
		w.encoder.AddTag(tag[0], tag[1])
	}
}

func (w *Writer) addFloat(field string, value float64) {
	if v, finite := lineprotocol.FloatValue(value); finite {
		w.encoder.AddField(field, v)
	}
}

// tagsOf returns them sorted by name, without the characters that the protocol cannot carry.
func tagsOf(key proto.SeriesKey) (tags [][2]string) {
	add := func(name, value string) {
		value = strings.Map(func(r rune) rune {
			if r == '\\' || unicode.IsControl(r) {
				return '?'
			}
			return r
		}, value)
		if value != "" {
			tags = append(tags, [2]string{name, value})
		}
	}
	add("host", key.Host)
	add("component", key.Component)
	for name, value := range key.AllLabels() {
		add(name, value)
	}
	slices.SortFunc(tags, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	return tags
}
