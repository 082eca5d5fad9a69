// Package render writes results for people, as text, and for programs, as JSON or CSV.
package render

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"millisight/proto"
)

// Format is a way of writing results. It is a flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	CSV   Format = "csv"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's values in help.
func (*Format) Type() string { return "table|json|csv" }

// Set reads a format's name.
func (f *Format) Set(name string) error {
	switch format := Format(strings.ToLower(name)); format {
	case Table, JSON, CSV:
		*f = format
		return nil
	}
	return errors.New("want table, json or csv")
}

// Rows writes rows as they come. In JSON they are an array of objects.
func Rows(w io.Writer, format Format, columns []string, rows iter.Seq[[]any]) error {
	out := bufio.NewWriter(w)
	write := map[Format]func(*bufio.Writer, []string, iter.Seq[[]any]) error{Table: writeTable, JSON: writeObjects, CSV: writeCSV}[format]
	if err := write(out, columns, rows); err != nil {
		return err
	}
	return out.Flush()
}

func writeTable(w *bufio.Writer, columns []string, rows iter.Seq[[]any]) error {
	// Columns are aligned a page at a time, so that a huge result need not be held.
	const page = 1000
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	cells, count := make([]string, len(columns)), 0
	for i, column := range columns {
		cells[i] = printable(column)
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
	for row := range rows {
		for i, value := range row {
			cells[i] = printable(cell(value))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
		if count++; count%page == 0 {
			if err := table.Flush(); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

func writeCSV(w *bufio.Writer, columns []string, rows iter.Seq[[]any]) error {
	out := csv.NewWriter(w)
	cells := make([]string, len(columns))
	for i, column := range columns {
		cells[i] = inert(column)
	}
	_ = out.Write(cells) // an error stays, and shows below
	for row := range rows {
		for i, value := range row {
			if text, isText := value.(string); isText {
				cells[i] = inert(text)
			} else {
				cells[i] = cell(value)
			}
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// writeObjects keeps the columns' order, which a map would not.
func writeObjects(w *bufio.Writer, columns []string, rows iter.Seq[[]any]) error {
	keys, seen := make([][]byte, len(columns)), map[string]int{}
	for i, column := range columns {
		if seen[column]++; seen[column] > 1 {
			column += "_" + strconv.Itoa(seen[column]-1)
		}
		keys[i], _ = json.Marshal(column) // a string always encodes
	}
	line, opening := []byte(nil), "[\n  {"
	for row := range rows {
		line = append(line[:0], opening...)
		for i, value := range row {
			if t, isTime := value.(time.Time); isTime {
				value = t.Format(proto.TimeLayout)
			}
			encoded, err := json.Marshal(value)
			if err != nil {
				return fmt.Errorf("write column %s as JSON: %w", columns[i], err)
			}
			if i > 0 {
				line = append(line, ", "...)
			}
			line = append(append(append(line, keys[i]...), ": "...), encoded...)
		}
		if _, err := w.Write(append(line, '}')); err != nil {
			return err
		}
		opening = ",\n  {"
	}
	closing := "\n]\n"
	if line == nil {
		closing = "[]\n"
	}
	_, err := w.WriteString(closing)
	return err
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func cell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case time.Time:
		return v.Format(proto.TimeLayout)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any, map[string]any:
		encoded, _ := json.Marshal(v) // their elements are all of the plain kinds
		return string(encoded)
	}
	return fmt.Sprint(value)
}

// inert keeps a spreadsheet from running text as a formula.
func inert(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}

// printable keeps text from moving the cursor or breaking a table.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
