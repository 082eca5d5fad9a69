package render

import (
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"millisight/perfdb"
	"millisight/proto"
)

// Runs lists runs, one to a row.
func Runs(w io.Writer, format Format, runs []perfdb.RunInfo) error {
	columns, row := []string{"run", "started", "ended", "state", "requests", "p999_ms", "harmful", "bytes", "dir", "problem"}, runValues
	if format == Table {
		columns, row = []string{"RUN", "STARTED", "LENGTH", "STATE", "REQUESTS", "P99.9", "HARMFUL STALLS", "SIZE"}, runWords
	}
	return Rows(w, format, columns, func(yield func([]any) bool) {
		for i := range runs {
			if !yield(row(&runs[i])) {
				return
			}
		}
	})
}

func runValues(run *perfdb.RunInfo) []any {
	var ended, requests, tail, harmful any
	if !run.Ended.IsZero() {
		ended = run.Ended
	}
	if s := run.Summary; s != nil {
		requests, harmful = s.Requests, s.Harmful
		if s.Requests > 0 {
			tail = s.P999MS
		}
	}
	return []any{run.Name, run.Started, ended, string(run.State), requests, tail, harmful, run.Bytes, run.Dir, run.Problem}
}

func runWords(run *perfdb.RunInfo) []any {
	started, length, requests, tail, harmful := "-", "-", "-", "-", "-"
	if !run.Started.IsZero() {
		started = run.Started.Local().Format(time.DateTime)
	}
	if !run.Ended.IsZero() {
		length = Milliseconds(proto.Milliseconds(run.Ended.Sub(run.Started)))
	}
	if s := run.Summary; s != nil && len(s.Tiers) > 0 {
		requests, harmful = humanize.Comma(s.Requests), humanize.Comma(int64(s.Harmful))
		if s.Requests > 0 {
			tail = Milliseconds(s.P999MS)
		}
	}
	return []any{run.Name, started, length, string(run.State), requests, tail, harmful, humanize.Bytes(uint64(run.Bytes))}
}
