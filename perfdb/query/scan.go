package query

import (
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"millisight/perfdb"
)

// scan returns the SQL that reads a table's files, with the run's name first.
// It has the columns that the table has today, whichever of them the files hold.
func scan(table perfdb.Table, files []string) string {
	var nulls, columns []string
	for _, field := range table.Schema().Fields() {
		name, typ := identifier(field.Name()), sqlType(field)
		nulls = append(nulls, fmt.Sprintf("NULL::%s AS %s", typ, name))
		if typ == "TIMESTAMP" {
			name = fmt.Sprintf("%s::TIMESTAMP AS %[1]s", name)
		}
		columns = append(columns, name)
	}
	empty := fmt.Sprintf("SELECT NULL::VARCHAR AS run, %s WHERE false", strings.Join(nulls, ", "))
	if len(files) == 0 {
		return empty
	}
	// Features come and go between versions. Looking for them means opening every file first.
	evolves := table == perfdb.Resources || table == perfdb.Millibottlenecks
	source := fmt.Sprintf("read_parquet(%s, hive_partitioning = false, union_by_name = %t)", list(escapeGlobs(files)), evolves)
	// A segment's path ends in RUN/TABLE/FILE. DuckDB skips the files of runs that a filter rules out.
	const run = "parse_path(filename, 'system')[-3] AS run"
	if table == perfdb.Resources {
		return fmt.Sprintf("%s UNION ALL BY NAME SELECT %s, * REPLACE (time::TIMESTAMP AS time) FROM %s", empty, run, source)
	}
	return fmt.Sprintf("SELECT %s, %s FROM %s", run, strings.Join(columns, ", "), source)
}

func sqlType(node parquet.Node) string {
	var logical any
	if typ := node.Type().LogicalType(); typ != nil {
		logical = typ.Value
	}
	switch logical := logical.(type) {
	case *format.ListType:
		return sqlType(node.Fields()[0].Fields()[0]) + "[]"
	case *format.TimestampType:
		return "TIMESTAMP"
	case *format.IntType:
		if !logical.IsSigned {
			return fmt.Sprintf("UINT%d", logical.BitWidth)
		}
	}
	if node.Leaf() {
		return map[parquet.Kind]string{
			parquet.Boolean: "BOOLEAN", parquet.Int32: "INTEGER", parquet.Int64: "BIGINT",
			parquet.Float: "FLOAT", parquet.Double: "DOUBLE", parquet.ByteArray: "VARCHAR",
		}[node.Type().Kind()]
	}
	var fields []string
	for _, field := range node.Fields() {
		fields = append(fields, identifier(field.Name())+" "+sqlType(field))
	}
	return "STRUCT(" + strings.Join(fields, ", ") + ")"
}

// escapeGlobs keeps read_parquet from taking a folder such as "r1 [old]" for a pattern.
func escapeGlobs(paths []string) []string {
	escape := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")
	escaped := make([]string, len(paths))
	for i, path := range paths {
		escaped[i] = escape.Replace(path)
	}
	return escaped
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func literal(text string) string { return "'" + strings.ReplaceAll(validText(text), "'", "''") + "'" }

// validText replaces what SQL text cannot hold.
func validText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func list(texts []string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = literal(text)
	}
	return "[" + strings.Join(literals, ", ") + "]::VARCHAR[]"
}
