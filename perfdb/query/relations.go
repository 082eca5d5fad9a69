package query

import (
	"fmt"
	"slices"
	"strings"

	"millisight/perfdb"
	"millisight/proto"
)

// relation is a view that users query. Its SQL reads a stored table as "stored".
type relation struct {
	name  string
	table perfdb.Table
	sql   string
}

// spanColumns are those that requests, calls and messages start with.
const spanColumns = `run, host, component,
	lpad(lower(hex(id)), 16, '0') AS id, lpad(lower(hex(nullif(parent, 0))), 16, '0') AS parent`

// exchangeColumns are those that requests and calls share.
var exchangeColumns = fmt.Sprintf(`time, duration_ns / 1e6 AS duration_ms, weight::BIGINT AS weight,
	CASE outcome WHEN %d THEN 'answered' WHEN %d THEN 'failed' WHEN %d THEN 'unfinished' WHEN %d THEN 'streaming' END AS outcome,
	connecting_ns / 1e6 AS connecting_ms, unread_ns / 1e6 AS unread_ms, uploading_ns / 1e6 AS uploading_ms,
	request_bytes::BIGINT AS request_bytes, reply_bytes::BIGINT AS reply_bytes, resent_syns::BIGINT AS resent_syns`,
	proto.Answered, proto.Failed, proto.Unfinished, proto.Streaming)

// isEntry avoids a join, which would cost the rows their order and the scan its filters.
const isEntry = `CASE WHEN list_contains(getvariable('analysed_runs'), run)
	THEN list_contains(getvariable('entry_tiers'), [run, host, component]) ELSE peer = '' END`

var relations = []relation{
	{"samples", perfdb.Samples, `SELECT run, host, component, metric, labels, time, value, interval_ns / 1e6 AS interval_ms FROM stored`},
	{"requests", perfdb.Spans, fmt.Sprintf(`SELECT %s, %s AS entry, %s,
		on_cpu_ns / 1e6 AS on_cpu_ms, runnable_ns / 1e6 AS runnable_ms, downstream_ns / 1e6 AS downstream_ms,
		nullif(peer, '') AS caller FROM stored WHERE kind = %d`, spanColumns, isEntry, exchangeColumns, proto.Request)},
	{"calls", perfdb.Spans, fmt.Sprintf(`SELECT %s, %s, nullif(peer, '') AS callee FROM stored WHERE kind = %d`,
		spanColumns, exchangeColumns, proto.Call)},
	{"messages", perfdb.Spans, fmt.Sprintf(`SELECT %s, CASE kind WHEN %[2]d THEN 'received' ELSE 'sent' END AS direction,
		nullif(peer, '') AS peer, time, weight::BIGINT AS weight, connecting_ns / 1e6 AS connecting_ms, unread_ns / 1e6 AS unread_ms,
		request_bytes::BIGINT AS bytes, resent_syns::BIGINT AS resent_syns FROM stored WHERE kind IN (%[2]d, %d)`,
		spanColumns, proto.Message, proto.MessageSent)},
	{"latency", perfdb.Latency, `SELECT run, time, requests, total_ns / 1e6 / nullif(requests, 0) AS pit_ms,
		* EXCLUDE (run, time, requests, total_ns) FROM stored`},
	{"queues", perfdb.Queues, `FROM stored`},
	{"resources", perfdb.Resources, `FROM stored`},
	{"millibottlenecks", perfdb.Millibottlenecks, `SELECT *,
		impact.delayed, impact.llr, impact.vlrt, impact.failed, impact.worst_ms, impact.ctqo FROM stored`},
}

// mentionedIn returns the relations that sql may read. The others are defined
// with no files, which saves opening the segments of every run.
func mentionedIn(sql string) []relation {
	sql = strings.ToLower(sql)
	return slices.DeleteFunc(slices.Clone(relations), func(r relation) bool {
		return !strings.Contains(sql, r.name)
	})
}

func tablesOf(relations []relation) []perfdb.Table {
	return slices.DeleteFunc(perfdb.Tables(), func(table perfdb.Table) bool {
		return !slices.ContainsFunc(relations, func(r relation) bool { return r.table == table })
	})
}

// catalog returns the SQL that defines every relation, and the files that the wanted ones read.
func catalog(runs []*perfdb.Snapshot, wanted []relation) (sql string, allFiles []string) {
	files := map[perfdb.Table][]string{}
	for _, table := range tablesOf(wanted) {
		for _, run := range runs {
			files[table] = append(files[table], run.Files(table)...)
		}
		allFiles = append(allFiles, files[table]...)
	}
	statements := manifestRelations(runs)
	for _, r := range relations {
		var read []string
		if slices.Contains(wanted, r) {
			read = files[r.table]
		}
		statements = append(statements, fmt.Sprintf("CREATE VIEW %s AS WITH stored AS NOT MATERIALIZED (%s) %s", r.name, scan(r.table, read), r.sql))
	}
	return strings.Join(statements, ";\n"), allFiles
}
