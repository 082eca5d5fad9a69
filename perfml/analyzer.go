// Package perfml finds millibottlenecks in a run's periods, and says where and why each happened.
//
// Add periods to an [Analyzer] in order. It judges each one once it has seen the
// 20 s on either side, and holds no more than that. The steps, a file each, are:
// norms for each kind of request; stalls at each component; their sources;
// queue overflows and other aftermath; causes; harm; and the words for it all.
// docs/diagnosis.md describes the method.
package perfml

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"millisight/proto"
)

const (
	// reach is how far before and after a period its analysis looks.
	reach = 20 * time.Second
	// Stalls of one kind no further apart than this are one episode.
	episodeGap = time.Minute
)

// Verdict is the final word on one period.
type Verdict struct {
	Period *proto.Period
	// Entry lists the outermost tiers.
	Entry []proto.Place
	// Findings are the stalls that began in the period, earliest first.
	Findings []proto.Millibottleneck
}

// Analyzer follows one run.
type Analyzer struct {
	diagnoser Diagnoser
	topology  topology
	// held has the periods within reach of the next to be judged, which is held[next].
	held    []*digest
	next    int
	ledger  ledger
	summary proto.Summary
}

// ledger has the last finding of each kind, which is enough to name new ones.
type ledger map[findingKind]proto.Millibottleneck

type findingKind struct {
	proto.Place
	location proto.Location
	cause    proto.Cause
	harmful  bool
}

// New returns an Analyzer that takes its causes from diagnoser.
func New(diagnoser Diagnoser) *Analyzer {
	return &Analyzer{diagnoser: diagnoser, topology: topology{}, ledger: ledger{}}
}

// Add takes the next period, and returns the verdicts that it makes possible.
func (a *Analyzer) Add(period *proto.Period) (verdicts []Verdict) {
	a.topology.add(period)
	a.held = append(a.held, newDigest(period))
	for a.next < len(a.held) && a.held[a.next].End.Add(reach) <= period.End {
		verdicts = append(verdicts, a.judgeNext())
	}
	return verdicts
}

// Finish returns the remaining verdicts.
func (a *Analyzer) Finish() (verdicts []Verdict) {
	for a.next < len(a.held) {
		verdicts = append(verdicts, a.judgeNext())
	}
	return verdicts
}

func (a *Analyzer) judgeNext() Verdict {
	period := a.held[a.next].Period
	for a.held[0].End.Add(reach) <= period.Start {
		a.held, a.next = slices.Delete(a.held, 0, 1), a.next-1
	}
	end := a.next + 1
	for end < len(a.held) && a.held[end].Start < period.End.Add(reach) {
		end++
	}
	a.next++

	s := newScene(a.held[:end], a.topology, a.diagnoser)
	verdict := Verdict{Period: period, Entry: a.topology.entry(), Findings: a.ledger.admit(s.findings(period.Start, period.End), period.Start)}
	for i := range verdict.Findings {
		verdict.Findings[i].Final = true
		if verdict.Findings[i].Harmful() {
			a.summary.Harmful++
		} else {
			a.summary.Harmless++
		}
	}
	s.countSlow(period, &a.summary)
	countGaps(period, &a.summary)
	return verdict
}

// Provisional returns the findings that are not yet final, given the periods
// that are still open, and the entry tiers as they appear now.
func (a *Analyzer) Provisional(open []*proto.Period) ([]proto.Millibottleneck, []proto.Place) {
	digests, topology := slices.Clone(a.held), maps.Clone(a.topology)
	for _, period := range open {
		topology.add(period)
		digests = append(digests, newDigest(period))
	}
	if a.next == len(digests) {
		return nil, topology.entry()
	}
	from := digests[a.next].Start
	findings := newScene(digests, topology, a.diagnoser).findings(from, digests[len(digests)-1].End)
	return maps.Clone(a.ledger).admit(findings, from), topology.entry()
}

// Summary returns the counts of what has been judged, and the tiers without their traffic.
func (a *Analyzer) Summary() proto.Summary {
	summary := a.summary
	summary.Tiers = a.topology.tiers()
	return summary
}

func countGaps(period *proto.Period, summary *proto.Summary) {
	totals := map[string]*int64{proto.MetricMissedTicks: &summary.MissedTicks, proto.MetricLostEvents: &summary.LostEvents}
	for _, place := range period.Places {
		for _, series := range place.Notable {
			for i := 0; totals[series.Metric] != nil && i < len(series.Points); i++ {
				*totals[series.Metric] += int64(series.Points[i].Value)
			}
		}
	}
}

// admit gives findings their ids and episodes. Neighbouring periods may place a
// stall's start a little differently, so it also drops any that is already known.
func (l ledger) admit(findings []proto.Millibottleneck, periodStart proto.Time) (admitted []proto.Millibottleneck) {
	known := slices.Collect(maps.Values(l))
	for _, finding := range findings {
		if slices.ContainsFunc(known, func(old proto.Millibottleneck) bool {
			return old.Place == finding.Place && old.Harmful() == finding.Harmful() && finding.Start.Before(old.End())
		}) || !finding.Harmful() && proto.TimeOf(finding.Start) < periodStart {
			continue
		}
		kind := findingKind{finding.Place, finding.Location, finding.Cause, finding.Harmful()}
		hash := fnv.New64a()
		fmt.Fprint(hash, finding.Place, finding.Location, finding.Resource, proto.TimeOf(finding.Start).Truncate(proto.Beat))
		finding.ID = fmt.Sprintf("%016x", hash.Sum64())[4:]
		finding.Episode = finding.ID
		if last, seen := l[kind]; seen && finding.Start.Sub(last.End()) <= episodeGap {
			finding.Episode = last.Episode
		}
		l[kind] = finding
		admitted = append(admitted, finding)
	}
	return admitted
}
