// Package query answers read-only SQL over all the runs of a store.
//
// Each query gets its own in-memory DuckDB, which can read the segments that the
// runs had when it began, and nothing else. docs/storage.md lists the relations.
package query

import (
	"context"
	"errors"
	"fmt"

	"millisight/perfdb"
)

// Rows is a query's result, fetched as it is read. It is not safe for concurrent use.
type Rows struct {
	snapshots []*perfdb.Snapshot
	relations []relation
	engine    *engine
	result    *result
	// cancelled returns the context's error.
	cancelled func() error
	err       error
}

// Run starts one SELECT statement. Cancelling ctx interrupts it. The caller must close the rows.
func Run(ctx context.Context, store *perfdb.Store, sql string) (*Rows, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	snapshots, err := store.Snapshots()
	if err != nil {
		return nil, err
	}
	r := &Rows{snapshots: snapshots, cancelled: ctx.Err}
	if err := r.start(ctx, sql); err != nil {
		err = r.explain(err)
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rows) start(ctx context.Context, sql string) (err error) {
	r.relations = mentionedIn(sql)
	setup, files := catalog(r.snapshots, r.relations)
	if r.engine, err = openEngine(ctx, files); err != nil {
		return err
	}
	if err := r.engine.checkReadOnly(sql); err != nil {
		return err
	}
	if err := r.engine.exec(setup); err != nil {
		return err
	}
	r.result, err = r.engine.query(sql)
	return err
}

// explain puts an error's real reason in the place of DuckDB's, where there is one.
func (r *Rows) explain(err error) error {
	if cancelled := r.cancelled(); cancelled != nil {
		return cancelled
	}
	if mistake := new(engineError); !errors.As(err, &mistake) || mistake.inStatement {
		return err
	}
	var damage []error
	for _, table := range tablesOf(r.relations) {
		for _, snapshot := range r.snapshots {
			damage = append(damage, snapshot.Verify(table))
		}
	}
	if damage := errors.Join(damage...); damage != nil {
		return fmt.Errorf("%w; repeat the query to read the rest", damage)
	}
	return err
}

// Columns returns the columns' names.
func (r *Rows) Columns() []string { return r.result.names }

// Warnings names the runs that the result may lack, or lack part of, and says why.
func (r *Rows) Warnings() []string {
	var warnings []string
	for _, run := range r.snapshots {
		if run.Problem != "" {
			warnings = append(warnings, fmt.Sprintf("run %q: %s", run.Name, run.Problem))
		}
	}
	return warnings
}

// Next moves to the next row. When it returns false, check Err.
func (r *Rows) Next() bool {
	if r.engine == nil || r.err != nil {
		return false
	}
	more, err := r.result.next(r.cancelled)
	if err != nil {
		r.err = r.explain(err)
	}
	return more
}

// Values returns the current row, in a slice that Next overwrites. Each value is
// nil, a bool, an int64, a *big.Int (only for a number too large for
// that), a finite float64, a string, a time.Time in UTC, or a []any or
// map[string]any of these. NaN and the infinities are nil.
func (r *Rows) Values() []any { return r.result.row }

// Err returns what ended the rows early, if anything did.
func (r *Rows) Err() error { return r.err }

// Close stops the query and lets go of the runs. It can be called again, and never fails.
func (r *Rows) Close() error {
	if r.result != nil {
		r.result.close()
	}
	if r.engine != nil {
		r.engine.close()
		r.engine = nil
	}
	for _, snapshot := range r.snapshots {
		snapshot.Close()
	}
	return nil
}
