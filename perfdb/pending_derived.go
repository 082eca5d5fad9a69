package perfdb

import (
	"github.com/parquet-go/parquet-go"

	"millisight/proto"
)

// derivedPerSeal bounds the derived rows that are held before a seal.
const derivedPerSeal = 32 << 10

// pendingDerived holds the derived rows since the last seal.
type pendingDerived struct {
	latency   []proto.LatencyWindow
	queues    []queueRow
	resources []proto.ResourceWindow
	findings  []findingRow
}

func (p *pendingDerived) add(d *proto.Derived) {
	p.latency = append(p.latency, d.Latency...)
	for _, r := range d.Resources {
		mendText(&r.Host, &r.Component)
		p.resources = append(p.resources, r)
	}
	for _, q := range d.Queues {
		mendText(&q.Host, &q.Component)
		p.queues = append(p.queues, queueRow{q.Host, q.Component, int64(q.Time), q.Length})
	}
	for _, m := range d.Millibottlenecks {
		p.findings = append(p.findings, findingRowOf(m))
	}
}

func (p *pendingDerived) count() int {
	return len(p.latency) + len(p.queues) + len(p.resources) + len(p.findings)
}

func (p *pendingDerived) reset() {
	*p = pendingDerived{p.latency[:0], p.queues[:0], p.resources[:0], p.findings[:0]}
}

// writeWide writes windows to a table whose columns no struct describes.
func writeWide[Window any](e encoder, windows []Window, appendTo func(parquet.Row, *Window) parquet.Row) error {
	rows := make([]parquet.Row, 32)
	for len(windows) > 0 {
		n := min(len(rows), len(windows))
		for i := range n {
			rows[i] = appendTo(rows[i][:0], &windows[i])
		}
		if _, err := e.WriteRows(rows[:n]); err != nil {
			return err
		}
		windows = windows[n:]
	}
	return nil
}
