// Package collector joins storage and analysis into the one pipeline that
// every source of data feeds.
package collector

import (
	"errors"
	"time"

	"millisight/perfdb"
	"millisight/proto"
)

// Pipeline stores a run and analyses it as its batches come. It is not safe for concurrent use.
type Pipeline struct {
	writer   *perfdb.Writer
	analysis *analysis
}

// Start creates a run.
func Start(store *perfdb.Store, run proto.Run) (*Pipeline, error) {
	writer, err := store.Create(run)
	if err != nil {
		return nil, err
	}
	return &Pipeline{writer, newAnalysis(run.Window, writer.AppendDerived)}, nil
}

// Ingest takes a batch. After an error, what came before is intact, and Close should follow.
func (p *Pipeline) Ingest(batch *proto.Batch) error {
	if err := p.writer.Append(batch); err != nil {
		return err
	}
	return p.analysis.add(batch)
}

// Note adds a line to the run's notes. Any goroutine may call it.
func (p *Pipeline) Note(text string) { p.writer.Note(text) }

// Progress is how a run stands while it is recorded.
type Progress struct {
	// Traffic is that of the entry tiers.
	Traffic proto.Traffic
	// Harmful counts the findings so far that delayed a request, provisional ones included.
	Harmful int
	// Latest is the last of them, or nil.
	Latest *proto.Millibottleneck
}

// Progress analyses what is not final yet, given the exchanges in flight.
func (p *Pipeline) Progress(inFlight []proto.Span) Progress {
	a := p.analysis
	findings, entry := a.analyzer.Provisional(a.builder.Peek(inFlight))
	progress := Progress{Traffic: a.builder.Traffic(entry...), Harmful: a.analyzer.Summary().Harmful, Latest: a.latest}
	for i := range findings {
		if findings[i].Harmful() {
			progress.Harmful++
			progress.Latest = &findings[i]
		}
	}
	return progress
}

// Close finishes the analysis and seals the run. If the analysis cannot be
// stored, the run is sealed without it, and is analysed again when it is read.
func (p *Pipeline) Close(ended time.Time) error {
	summary, err := p.analysis.finish()
	return errors.Join(err, p.writer.Close(ended, summary))
}

// Discard removes a run that never got going.
func (p *Pipeline) Discard() error { return p.writer.Discard() }
