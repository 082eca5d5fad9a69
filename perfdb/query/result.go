package query

import (
	"fmt"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// result walks the chunks of about 2,000 rows in which DuckDB streams an answer.
type result struct {
	res   duckdb.Result
	names []string
	row   []any

	chunk         duckdb.DataChunk
	columns       []reader
	nextRow, rows int
	ended         bool
}

func (r *result) describe() {
	for i := range duckdb.ColumnCount(&r.res) {
		r.names = append(r.names, duckdb.ColumnName(&r.res, i))
	}
	r.row, r.columns = make([]any, len(r.names)), make([]reader, len(r.names))
}

func (r *result) next(cancelled func() error) (bool, error) {
	for r.nextRow == r.rows && !r.ended {
		if err := cancelled(); err != nil {
			return false, err
		}
		if err := r.fetch(); err != nil {
			return false, err
		}
	}
	if r.ended {
		return false, nil
	}
	for i, read := range r.columns {
		r.row[i] = read(r.nextRow)
	}
	r.nextRow++
	return true, nil
}

func (r *result) fetch() (err error) {
	duckdb.DestroyDataChunk(&r.chunk)
	if r.chunk = duckdb.FetchChunk(r.res); r.chunk.Ptr == nil {
		r.ended = true
		if message := duckdb.ResultError(&r.res); message != "" {
			return newEngineError(message)
		}
		return nil
	}
	r.nextRow, r.rows = 0, int(duckdb.DataChunkGetSize(r.chunk))
	for i := range r.columns {
		if r.columns[i], err = newReader(duckdb.DataChunkGetVector(r.chunk, duckdb.IdxT(i))); err != nil {
			return fmt.Errorf("column %q: %w", r.names[i], err)
		}
	}
	return nil
}

func (r *result) close() {
	duckdb.DestroyDataChunk(&r.chunk)
	duckdb.DestroyResult(&r.res)
}
