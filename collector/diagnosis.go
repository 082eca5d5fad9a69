package collector

import (
	"cmp"
	"errors"
	"slices"

	"millisight/perfdb"
	"millisight/proto"
)

// Diagnosis is a run with its findings, worst first.
type Diagnosis struct {
	// Run's Summary is never nil.
	Run      perfdb.RunInfo
	Findings []proto.Millibottleneck
}

// Diagnose returns a run's stored findings. One that has none stored, because it
// is still recording or was interrupted, is analysed now; with afresh, any run is.
func Diagnose(store *perfdb.Store, name string, afresh bool) (*Diagnosis, error) {
	run, err := store.Resolve(name)
	if err != nil {
		return nil, err
	}
	d := &Diagnosis{Run: run}
	if run.Summary != nil && !afresh {
		d.Findings, err = store.Millibottlenecks(run.Name)
	} else {
		err = d.analyze(store, afresh)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(d.Findings, func(a, b proto.Millibottleneck) int {
		return cmp.Or(
			cmp.Compare(b.Impact.VLRT+b.Impact.Failed, a.Impact.VLRT+a.Impact.Failed),
			cmp.Compare(float64(b.Impact.Delayed)*b.Impact.WorstMS, float64(a.Impact.Delayed)*a.Impact.WorstMS),
			cmp.Compare(b.DurationMS, a.DurationMS),
		)
	})
	return d, nil
}

// analyze replays the run, and stores the result if the run can be written to.
func (d *Diagnosis) analyze(store *perfdb.Store, mustStore bool) error {
	rewriter, err := store.Reanalyze(d.Run.Name)
	if err != nil && mustStore {
		return err
	}
	storing := err == nil
	if storing {
		defer rewriter.Abort()
	}
	var storeErr error
	a := newAnalysis(d.Run.Window, func(rows *proto.Derived) error {
		d.Findings = append(d.Findings, rows.Millibottlenecks...)
		if storing && storeErr == nil {
			storeErr = rewriter.AppendDerived(rows)
		}
		return nil
	})
	if err := store.Replay(d.Run.Name, a.add); err != nil {
		return err
	}
	summary, err := a.finish()
	if storing && storeErr == nil {
		storeErr = rewriter.Commit(summary)
	}
	if mustStore {
		err = errors.Join(err, storeErr)
	}
	// Replaying may have set damaged segments aside.
	if run, resolveErr := store.Resolve(d.Run.Name); resolveErr == nil {
		d.Run = run
	}
	d.Run.Summary = summary
	for i := range d.Findings {
		d.Findings[i].Final = d.Run.State != perfdb.Recording
	}
	return err
}

// AnalyzeInterrupted stores the analysis of each run whose recorder died, so that queries see its relations.
func AnalyzeInterrupted(store *perfdb.Store) error {
	runs, err := store.Runs()
	for _, run := range runs {
		if run.Summary == nil && (run.State == perfdb.Interrupted || run.State == perfdb.Done) {
			_, failed := Diagnose(store, run.Name, false)
			err = errors.Join(err, failed)
		}
	}
	return err
}

// Notable returns the findings worth a person's attention: those that delayed
// requests, and the stalls of components whose requests were not seen.
func (d *Diagnosis) Notable() []proto.Millibottleneck {
	return slices.DeleteFunc(append([]proto.Millibottleneck{}, d.Findings...), func(m proto.Millibottleneck) bool {
		return !m.Harmful() && (len(d.Run.Summary.Tiers) > 0 || m.Location != proto.InComponent)
	})
}
