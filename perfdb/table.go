package perfdb

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"millisight/proto"
)

// Table names one kind of segment, and the subfolder that holds them.
type Table string

// The tables. Samples and Spans are raw; the others are derived from them.
const (
	Samples          Table = "samples"
	Spans            Table = "spans"
	Latency          Table = "latency"
	Queues           Table = "queues"
	Resources        Table = "resources"
	Millibottlenecks Table = "millibottlenecks"
)

// Tables lists them all.
func Tables() []Table { return []Table{Samples, Spans, Latency, Queues, Resources, Millibottlenecks} }

func (t Table) raw() bool { return t == Samples || t == Spans }

// Schema returns the columns with which t's segments are written.
func (t Table) Schema() *parquet.Schema { return schemas()[t] }

var schemas = sync.OnceValue(func() map[Table]*parquet.Schema {
	return map[Table]*parquet.Schema{
		Samples:          parquet.SchemaOf(sampleRow{}),
		Spans:            parquet.SchemaOf(spanRow{}),
		Latency:          widen[latencyHead](Latency, binColumns(), reflect.TypeFor[int64]()),
		Queues:           parquet.SchemaOf(queueRow{}),
		Resources:        widen[resourceHead](Resources, featureColumns(), reflect.TypeFor[*float32]()),
		Millibottlenecks: parquet.SchemaOf(findingRow{}),
	}
})

// mendText makes each text valid UTF-8, without which engines refuse the whole
// file. The kernel cuts a process's name at 15 bytes, even within a character.
func mendText(texts ...*string) {
	for _, text := range texts {
		if !utf8.ValidString(*text) {
			*text = strings.ToValidUTF8(*text, "\uFFFD")
		}
	}
}

// Times are UTC, but stored with no zone: engines then read them as plain
// timestamps, the same whatever zone they are set to.
type sampleRow struct {
	Host      string  `parquet:"host,dict"`
	Component string  `parquet:"component,dict"`
	Metric    string  `parquet:"metric,dict"`
	Labels    string  `parquet:"labels,dict"`
	Time      int64   `parquet:"time,timestamp(nanosecond:local),delta"`
	Interval  int64   `parquet:"interval_ns,delta"`
	Value     float64 `parquet:"value"`
}

type spanRow struct {
	Host         string `parquet:"host,dict"`
	Component    string `parquet:"component,dict"`
	Peer         string `parquet:"peer,dict"`
	Kind         int32  `parquet:"kind,delta"`
	Outcome      int32  `parquet:"outcome,delta"`
	ID           uint64 `parquet:"id"`
	Parent       uint64 `parquet:"parent"`
	Like         uint32 `parquet:"like"`
	Weight       uint32 `parquet:"weight"`
	Time         int64  `parquet:"time,timestamp(nanosecond:local),delta"`
	Duration     int64  `parquet:"duration_ns,delta"`
	Connecting   int64  `parquet:"connecting_ns,delta"`
	Unread       int64  `parquet:"unread_ns,delta"`
	Uploading    int64  `parquet:"uploading_ns,delta"`
	OnCPU        int64  `parquet:"on_cpu_ns,delta"`
	Runnable     int64  `parquet:"runnable_ns,delta"`
	Downstream   int64  `parquet:"downstream_ns,delta"`
	RequestBytes uint64 `parquet:"request_bytes,delta"`
	ReplyBytes   uint64 `parquet:"reply_bytes,delta"`
	ResentSYNs   uint32 `parquet:"resent_syns,delta"`
}

func spanRowOf(s *proto.Span) spanRow {
	return spanRow{
		Host: s.Host, Component: s.Component, Peer: s.Peer, Kind: int32(s.Kind), Outcome: int32(s.Outcome),
		ID: s.ID, Parent: s.Parent, Like: s.Like, Weight: s.Weight,
		Time: int64(s.Start), Duration: int64(s.Duration),
		Connecting: int64(s.Connecting), Unread: int64(s.Unread), Uploading: int64(s.Uploading),
		OnCPU: int64(s.OnCPU), Runnable: int64(s.Runnable), Downstream: int64(s.Downstream),
		RequestBytes: s.RequestBytes, ReplyBytes: s.ReplyBytes, ResentSYNs: s.ResentSYNs,
	}
}

type queueRow struct {
	Host      string `parquet:"host,dict"`
	Component string `parquet:"component,dict"`
	Time      int64  `parquet:"time,timestamp(nanosecond:local),delta"`
	Length    int64  `parquet:"length,delta"`
}

// latencyHead is followed by a column per bin.
type latencyHead struct {
	Time     int64 `parquet:"time,timestamp(nanosecond:local),delta"`
	Requests int64 `parquet:"requests"`
	Total    int64 `parquet:"total_ns"`
	LLR      int64 `parquet:"llr"`
	VLRT     int64 `parquet:"vlrt"`
}

func binColumns() []string {
	var names []string
	var bound time.Duration
	for _, bound = range proto.LatencyBounds {
		names = append(names, fmt.Sprintf("le_%dms", bound.Milliseconds()))
	}
	return append(names, fmt.Sprintf("over_%dms", bound.Milliseconds()))
}

func appendLatency(row parquet.Row, w *proto.LatencyWindow) parquet.Row {
	for _, n := range append([]int64{int64(w.Time), w.Requests, int64(w.Total), w.LLR, w.VLRT}, w.Bins[:]...) {
		row = append(row, parquet.Int64Value(n).Level(0, 0, len(row)))
	}
	return row
}

// resourceHead is followed by a column per feature.
type resourceHead struct {
	Host      string `parquet:"host,dict"`
	Component string `parquet:"component,dict"`
	Time      int64  `parquet:"time,timestamp(nanosecond:local),delta"`
}

func featureColumns() []string {
	var names []string
	for feature := range proto.FeatureCount {
		names = append(names, feature.String())
	}
	return names
}

func appendResources(row parquet.Row, w *proto.ResourceWindow) parquet.Row {
	row = append(row,
		parquet.ByteArrayValue([]byte(w.Host)).Level(0, 0, 0),
		parquet.ByteArrayValue([]byte(w.Component)).Level(0, 0, 1),
		parquet.Int64Value(int64(w.Time)).Level(0, 0, 2))
	for _, v := range &w.Features {
		if math.IsNaN(float64(v)) {
			row = append(row, parquet.NullValue().Level(0, 0, len(row)))
		} else {
			row = append(row, parquet.FloatValue(v).Level(0, 1, len(row)))
		}
	}
	return row
}

// widen returns the schema of Head followed by more columns of one type. It goes
// through a struct type because a parquet.Group would sort the columns by name.
func widen[Head any](table Table, columns []string, typ reflect.Type) *parquet.Schema {
	fields := slices.Collect(reflect.TypeFor[Head]().Fields())
	for _, name := range columns {
		fields = append(fields, reflect.StructField{
			Name: strings.ToUpper(name), Type: typ, Tag: reflect.StructTag(fmt.Sprintf("parquet:%q", name)),
		})
	}
	return parquet.NewSchema(string(table), parquet.SchemaOf(reflect.New(reflect.StructOf(fields)).Interface()))
}
