package query

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	// The database/sql driver on top of these bindings holds each whole result in memory.
	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// engine is an in-memory DuckDB with one connection.
type engine struct {
	db   duckdb.Database
	conn duckdb.Connection
	// stopWatching returns once nothing can interrupt the connection any more.
	stopWatching func()
}

// openEngine starts a DuckDB that can reach the given files and nothing else.
func openEngine(ctx context.Context, files []string) (*engine, error) {
	var config duckdb.Config
	if duckdb.CreateConfig(&config) == duckdb.StateError {
		return nil, errors.New("configure DuckDB: out of memory")
	}
	defer duckdb.DestroyConfig(&config)
	for name, value := range map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"allow_community_extensions":   "false",
		"allow_persistent_secrets":     "false",
		// It would spill into the working directory.
		"temp_directory": "",
		// It would keep in memory every file that a scan has passed.
		"enable_external_file_cache": "false",
	} {
		if duckdb.SetConfig(config, name, value) == duckdb.StateError {
			return nil, fmt.Errorf("configure DuckDB: it refuses %s", name)
		}
	}
	e := &engine{}
	var reason string
	if duckdb.OpenExt(":memory:", &e.db, config, &reason) == duckdb.StateError {
		return nil, fmt.Errorf("start DuckDB: %s", reason)
	}
	if duckdb.Connect(e.db, &e.conn) == duckdb.StateError {
		duckdb.Close(&e.db)
		return nil, errors.New("start DuckDB: it refuses a connection")
	}
	e.watch(ctx)
	err := e.exec(fmt.Sprintf(`SET TimeZone = 'UTC'; SET allowed_paths = %s;
		SET enable_external_access = false; SET lock_configuration = true`, list(slices.Concat(files, escapeGlobs(files)))))
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// watch interrupts the connection when ctx ends. It does so repeatedly, because
// DuckDB forgets an interrupt that arrives between two statements.
func (e *engine) watch(ctx context.Context) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	unregister := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for {
			duckdb.Interrupt(e.conn)
			select {
			case <-stop:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	e.stopWatching = func() {
		if close(stop); !unregister() {
			<-stopped
		}
	}
}

func (e *engine) close() {
	e.stopWatching()
	duckdb.Disconnect(&e.conn)
	duckdb.Close(&e.db)
}

// exec runs statements of our own.
func (e *engine) exec(sql string) error {
	var res duckdb.Result
	defer duckdb.DestroyResult(&res)
	if duckdb.Query(e.conn, sql, &res) == duckdb.StateError {
		return newEngineError(duckdb.ResultError(&res))
	}
	return nil
}

// query starts one statement, and fetches its first rows, with which most errors come.
func (e *engine) query(sql string) (*result, error) {
	var statement duckdb.PreparedStatement
	defer duckdb.DestroyPrepare(&statement)
	if duckdb.Prepare(e.conn, sql, &statement) == duckdb.StateError {
		return nil, newEngineError(duckdb.PrepareError(statement))
	}
	r := &result{}
	if duckdb.ExecutePreparedStreaming(statement, &r.res) == duckdb.StateError {
		defer r.close()
		return nil, newEngineError(duckdb.ResultError(&r.res))
	}
	r.describe()
	if err := r.fetch(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// engineError is DuckDB's own message.
type engineError struct {
	message string
	// inStatement is set if the SQL is at fault, so that no file can be.
	inStatement bool
}

var statementErrors = regexp.MustCompile(`^(Parser|Binder|Catalog|Permission|Conversion) Error`)

func newEngineError(message string) error {
	return &engineError{strings.TrimSpace(message), statementErrors.MatchString(message)}
}

func (e *engineError) Error() string { return e.message }
