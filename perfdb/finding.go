package perfdb

import (
	"time"

	"github.com/parquet-go/parquet-go"

	"millisight/proto"
)

// findingRow is a [proto.Millibottleneck] under the names of its JSON form.
type findingRow struct {
	ID           string           `parquet:"id"`
	Start        int64            `parquet:"start,timestamp(nanosecond:local)"`
	DurationMS   float64          `parquet:"duration_ms"`
	Location     proto.Location   `parquet:"location"`
	Host         string           `parquet:"host"`
	Component    string           `parquet:"component"`
	Resource     string           `parquet:"resource"`
	Cause        proto.Cause      `parquet:"cause"`
	Mechanism    string           `parquet:"mechanism"`
	Culprit      string           `parquet:"culprit"`
	Confidence   float64          `parquet:"confidence"`
	Episode      string           `parquet:"episode"`
	Final        bool             `parquet:"final"`
	Impact       impactRow        `parquet:"impact"`
	Evidence     []evidenceRow    `parquet:"evidence,list"`
	Alternatives []alternativeRow `parquet:"alternatives,list"`
	Advice       string           `parquet:"advice"`
}

type impactRow struct {
	Delayed  int64    `parquet:"delayed"`
	LLR      int64    `parquet:"llr"`
	VLRT     int64    `parquet:"vlrt"`
	Failed   int64    `parquet:"failed"`
	WorstMS  float64  `parquet:"worst_ms"`
	CTQO     bool     `parquet:"ctqo"`
	Requests []string `parquet:"requests,list"`
}

type evidenceRow struct {
	Kind string `parquet:"kind"`
	Text string `parquet:"text"`
}

type alternativeRow struct {
	Cause      proto.Cause `parquet:"cause"`
	Confidence float64     `parquet:"confidence"`
}

// findingRowOf shares no slice with m.
func findingRowOf(m proto.Millibottleneck) findingRow {
	row := findingRow{
		ID: m.ID, Start: m.Start.UnixNano(), DurationMS: m.DurationMS, Location: m.Location,
		Host: m.Host, Component: m.Component, Resource: m.Resource, Cause: m.Cause, Mechanism: m.Mechanism,
		Culprit: m.Culprit, Confidence: m.Confidence, Episode: m.Episode, Final: m.Final, Advice: m.Advice,
		Impact:       impactRow(m.Impact),
		Evidence:     convert(m.Evidence, func(e proto.Evidence) evidenceRow { return evidenceRow(e) }),
		Alternatives: convert(m.Alternatives, func(a proto.Alternative) alternativeRow { return alternativeRow(a) }),
	}
	row.Impact.Requests = append([]string{}, m.Impact.Requests...)
	mendText(&row.ID, &row.Host, &row.Component, &row.Mechanism, &row.Culprit, &row.Episode, &row.Advice)
	for i := range row.Evidence {
		mendText(&row.Evidence[i].Text)
	}
	return row
}

func (r findingRow) finding() proto.Millibottleneck {
	return proto.Millibottleneck{
		ID: r.ID, Start: time.Unix(0, r.Start).UTC(), DurationMS: r.DurationMS, Location: r.Location,
		Place: proto.Place{Host: r.Host, Component: r.Component}, Resource: r.Resource, Cause: r.Cause, Mechanism: r.Mechanism,
		Culprit: r.Culprit, Confidence: r.Confidence, Episode: r.Episode, Final: r.Final, Advice: r.Advice,
		Impact:       proto.Impact(r.Impact),
		Evidence:     convert(r.Evidence, func(e evidenceRow) proto.Evidence { return proto.Evidence(e) }),
		Alternatives: convert(r.Alternatives, func(a alternativeRow) proto.Alternative { return proto.Alternative(a) }),
	}
}

// convert never returns nil, which JSON would show as null.
func convert[From, To any](from []From, each func(From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = each(from[i])
	}
	return to
}

func readFindings(f folder, seg segment) ([]proto.Millibottleneck, error) {
	if err := f.verify(seg); err != nil {
		return nil, err
	}
	rows, err := parquet.ReadFile[findingRow](f.path(seg.file()))
	return convert(rows, findingRow.finding), err
}
