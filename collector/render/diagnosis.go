package render

import (
	"io"
	"slices"
	"strings"
	"time"

	"millisight/collector"
	"millisight/perfdb"
	"millisight/proto"
)

// Document is a diagnosis as JSON has it.
type Document struct {
	Run              string                  `json:"run"`
	Started          time.Time               `json:"started"`
	Ended            time.Time               `json:"ended,omitzero"`
	Verdict          string                  `json:"verdict"`
	Notes            []string                `json:"notes"`
	Summary          *proto.Summary          `json:"summary"`
	Millibottlenecks []proto.Millibottleneck `json:"millibottlenecks"`
	// Injected is the truth, where the stalls were made on purpose.
	Injected []Injected `json:"injected,omitempty"`
}

// NewDocument describes d, with every finding or only the notable ones.
func NewDocument(d *collector.Diagnosis, all bool) *Document {
	doc := &Document{
		Run: d.Run.Name, Started: d.Run.Started, Ended: d.Run.Ended, Summary: d.Run.Summary,
		Notes: append([]string{}, d.Run.Notes...), Millibottlenecks: d.Notable(),
	}
	doc.Verdict = verdict(d.Run.Summary, len(doc.Millibottlenecks))
	if all {
		doc.Millibottlenecks = append([]proto.Millibottleneck{}, d.Findings...)
	}
	if d.Run.State == perfdb.Interrupted {
		doc.Notes = append(doc.Notes, "the recorder was killed, so the run lacks its last moments and the requests that were in flight")
	}
	if d.Run.Problem != "" {
		doc.Notes = append(doc.Notes, d.Run.Problem)
	}
	return doc
}

// Write writes the document. CSV has only its findings.
func (doc *Document) Write(w io.Writer, format Format) error {
	switch format {
	case JSON:
		return writeJSON(w, doc)
	case CSV:
		return doc.writeCSV(w)
	}
	sections := []string{doc.summary(), tiers(doc.Summary), findings(doc.Millibottlenecks), doc.truth(), doc.notes()}
	_, err := io.WriteString(w, strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n"))
	return err
}

func (doc *Document) writeCSV(w io.Writer) error {
	columns := []string{
		"run", "id", "start", "duration_ms", "location", "host", "component", "resource", "cause", "mechanism", "culprit",
		"confidence", "episode", "final", "delayed", "llr", "vlrt", "failed", "worst_ms", "ctqo", "evidence", "advice",
	}
	return Rows(w, CSV, columns, func(yield func([]any) bool) {
		for _, m := range doc.Millibottlenecks {
			if !yield([]any{
				doc.Run, m.ID, m.Start, m.DurationMS, string(m.Location), m.Host, m.Component, m.Resource, string(m.Cause), m.Mechanism, m.Culprit,
				m.Confidence, m.Episode, m.Final, m.Impact.Delayed, m.Impact.LLR, m.Impact.VLRT, m.Impact.Failed, m.Impact.WorstMS, m.Impact.CTQO,
				evidence(&m), m.Advice,
			}) {
				return
			}
		}
	})
}

func (doc *Document) notes() string {
	var text strings.Builder
	for _, note := range doc.Notes {
		text.WriteString(paragraph("", "Note: "+strings.TrimSuffix(note, ".")+"."))
	}
	if s := doc.Summary; s.MissedTicks+s.LostEvents > 0 {
		text.WriteString(paragraph("", "Note: the agent missed "+Count(s.MissedTicks, "tick")+" and "+Count(s.LostEvents, "socket event")+"."))
	}
	return text.String()
}
