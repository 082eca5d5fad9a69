package query

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

var errReadOnly = errors.New("queries are read-only: give a SELECT, DESCRIBE, SHOW, SUMMARIZE or EXPLAIN statement")

var (
	explainPrefix = regexp.MustCompile(`(?i)^\s*explain(\s+analy[sz]e)?\s`)
	mentionsPivot = regexp.MustCompile(`(?i)\bpivot\b`)
	// readingNodes are the kinds of query that change nothing.
	readingNodes = regexp.MustCompile(`^(SELECT|SET_OPERATION|RECURSIVE_CTE|CTE)_NODE$`)
	// plainTableFunctions neither touch files nor run SQL that they are given as text.
	plainTableFunctions = regexp.MustCompile(`(?i)^(range|generate_series|unnest|repeat|json_each|json_tree|duckdb_\w+|pragma_\w+)$`)
)

// checkReadOnly fails unless sql is one statement that only reads.
//
// Limiting DuckDB's files is not enough, since it may also write to those that it
// may read. Nor is the statement's type: a SELECT can hold a COPY in its WITH
// clause. So DuckDB is asked for the syntax tree, and all of that is looked at.
func (e *engine) checkReadOnly(sql string) error {
	if err := e.checkOneStatement(sql); err != nil {
		return err
	}
	// EXPLAIN ANALYZE runs what it explains.
	explained := sql[len(explainPrefix.FindString(sql)):]
	answer, err := e.query(fmt.Sprintf("SELECT json_serialize_sql(%s)", literal(explained)))
	if err != nil {
		return err
	}
	defer answer.close()
	var parsed struct{ Statements []any }
	if err := json.Unmarshal([]byte(answer.columns[0](0).(string)), &parsed); err != nil {
		return fmt.Errorf("read the query's syntax tree: %w", err)
	}
	switch {
	case len(parsed.Statements) == 1:
		return checkTree(parsed.Statements[0])
	case mentionsPivot.MatchString(sql):
		// Otherwise DuckDB first creates a type to hold them.
		return errors.New("queries are read-only, so a PIVOT must list its values: ON metric IN ('a', 'b')")
	}
	return errReadOnly
}

func (e *engine) checkOneStatement(sql string) error {
	if sql != validText(sql) {
		return errors.New("the query is not valid UTF-8 text")
	}
	var parsed duckdb.ExtractedStatements
	count := duckdb.ExtractStatements(e.conn, sql, &parsed)
	defer duckdb.DestroyExtracted(&parsed)
	switch {
	case count == 0 && duckdb.ExtractStatementsError(parsed) != "":
		return newEngineError(duckdb.ExtractStatementsError(parsed))
	case count == 0:
		return errors.New("the query is empty")
	case count > 1:
		return errors.New("give one SQL statement at a time")
	}
	return nil
}

func checkTree(node any) error {
	children, _ := node.([]any)
	if fields, ok := node.(map[string]any); ok {
		kind, _ := fields["type"].(string)
		if strings.HasSuffix(kind, "_NODE") && !readingNodes.MatchString(kind) {
			return errReadOnly
		}
		function, _ := fields["function"].(map[string]any)
		if name, _ := function["function_name"].(string); kind == "TABLE_FUNCTION" && !plainTableFunctions.MatchString(name) {
			return fmt.Errorf("queries are read-only and see only the runs, so %s() is not available", name)
		}
		for _, field := range fields {
			children = append(children, field)
		}
	}
	for _, child := range children {
		if err := checkTree(child); err != nil {
			return err
		}
	}
	return nil
}
