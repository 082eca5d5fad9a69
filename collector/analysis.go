package collector

import (
	"time"

	"millisight/perfdb/window"
	"millisight/perfml"
	"millisight/proto"
)

// analysis turns batches into derived rows, whether they come live or from disk.
type analysis struct {
	builder  *window.Builder
	analyzer *perfml.Analyzer
	emit     func(*proto.Derived) error
	// failed is set once some rows could not be emitted.
	failed error
	// latest is the last final finding that did harm.
	latest *proto.Millibottleneck
}

func newAnalysis(length time.Duration, emit func(*proto.Derived) error) *analysis {
	return &analysis{builder: window.New(length), analyzer: perfml.New(perfml.Rules{}), emit: emit}
}

func (a *analysis) add(batch *proto.Batch) error {
	a.judge(a.builder.Add(batch))
	return a.failed
}

func (a *analysis) judge(periods []*proto.Period) {
	for _, period := range periods {
		a.publish(a.analyzer.Add(period))
	}
}

func (a *analysis) publish(verdicts []perfml.Verdict) {
	for _, verdict := range verdicts {
		for i := range verdict.Findings {
			if verdict.Findings[i].Harmful() {
				a.latest = &verdict.Findings[i]
			}
		}
		if a.failed == nil {
			rows := window.Relations(verdict.Period, verdict.Entry)
			rows.Millibottlenecks = verdict.Findings
			a.failed = a.emit(rows)
		}
	}
}

// finish returns the run's summary, unless some of its rows are missing.
func (a *analysis) finish() (*proto.Summary, error) {
	a.judge(a.builder.Finish())
	a.publish(a.analyzer.Finish())
	if a.failed != nil {
		return nil, a.failed
	}
	summary := a.analyzer.Summary()
	var entry []proto.Place
	for i, tier := range summary.Tiers {
		if summary.Tiers[i].Traffic = a.builder.Traffic(tier.Place); tier.Entry {
			entry = append(entry, tier.Place)
		}
	}
	summary.Traffic = a.builder.Traffic(entry...)
	return &summary, nil
}
