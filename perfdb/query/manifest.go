package query

import (
	"fmt"
	"strings"
	"time"

	"millisight/perfdb"
	"millisight/proto"
)

const trafficColumns = "requests BIGINT, failed BIGINT, p50_ms DOUBLE, p99_ms DOUBLE, p999_ms DOUBLE, max_ms DOUBLE"

func traffic(t *proto.Traffic) string {
	if t.Requests == 0 {
		return fmt.Sprintf("0, %d, NULL, NULL, NULL, NULL", t.Failed)
	}
	return fmt.Sprintf("%d, %d, %g, %g, %g, %g", t.Requests, t.Failed, t.P50MS, t.P99MS, t.P999MS, t.MaxMS)
}

// manifestRelations returns the statements that define what comes from the runs' manifests.
func manifestRelations(snapshots []*perfdb.Snapshot) []string {
	var runs, components, analysed, entries []string
	for _, run := range snapshots {
		if run.State == perfdb.Unreadable {
			continue
		}
		summary := strings.Repeat("NULL, ", 9) + "NULL"
		if s := run.Summary; s != nil {
			summary = fmt.Sprintf("%s, %d, %d, %d, %d", traffic(&s.Traffic), s.Harmful, s.Harmless, s.MissedTicks, s.LostEvents)
			analysed = append(analysed, run.Name)
			for _, tier := range s.Tiers {
				components = append(components, fmt.Sprintf("(%s, %s, %s, %t, %s, %s, %d)", literal(run.Name),
					literal(tier.Host), literal(tier.Component), tier.Entry, list(tier.Calls), traffic(&tier.Traffic), tier.Messages))
				if tier.Entry {
					entries = append(entries, list([]string{run.Name, tier.Host, tier.Component}))
				}
			}
		}
		runs = append(runs, fmt.Sprintf("(%s, %s, %s, %s, %g, %d, %s, %s)", literal(run.Name), instant(run.Started), instant(run.Ended),
			literal(string(run.State)), proto.Milliseconds(run.Window), run.Bytes, summary, list(run.Notes)))
	}
	return []string{
		table("runs", "run VARCHAR, started TIMESTAMP, ended TIMESTAMP, state VARCHAR, window_ms DOUBLE, bytes BIGINT, "+
			trafficColumns+", harmful BIGINT, harmless BIGINT, missed_ticks BIGINT, lost_events BIGINT, notes VARCHAR[]", runs),
		table("components", "run VARCHAR, host VARCHAR, component VARCHAR, entry BOOLEAN, calls VARCHAR[], "+
			trafficColumns+", messages BIGINT", components),
		"SET VARIABLE analysed_runs = " + list(analysed),
		"SET VARIABLE entry_tiers = [" + strings.Join(entries, ", ") + "]::VARCHAR[][]",
	}
}

func table(name, columns string, rows []string) string {
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", name, columns)
	if len(rows) > 0 {
		sql += fmt.Sprintf("; INSERT INTO %s VALUES %s", name, strings.Join(rows, ", "))
	}
	return sql
}

func instant(t time.Time) string {
	if t.IsZero() {
		return "NULL"
	}
	return fmt.Sprintf("make_timestamp(%d)", t.UnixMicro())
}
