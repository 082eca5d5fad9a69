package load

import (
	"math"
	"net/http"
	"slices"
	"time"
)

// Request is one request as the client saw it.
type Request struct {
	// Target is an index into [Config.Mix].
	Target int
	Due    time.Time
	// Duration runs from Due to the last byte of the reply, or to the failure.
	Duration time.Duration
	// Late is the part of Duration that passed before the generator sent the request.
	Late time.Duration
	// Status is zero if no reply began.
	Status int
	Err    error
}

// End returns when the request was answered or failed.
func (r Request) End() time.Time { return r.Due.Add(r.Duration) }

// Failed reports whether the request got no whole reply, or an error status.
func (r Request) Failed() bool { return r.Err != nil || r.Status >= http.StatusBadRequest }

// Results holds requests in the order they were due.
type Results []Request

// Where returns the requests that keep accepts.
func (rs Results) Where(keep func(Request) bool) Results {
	var kept Results
	for _, r := range rs {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Lasting returns the requests whose duration keep accepts.
func (rs Results) Lasting(keep func(time.Duration) bool) Results {
	return rs.Where(func(r Request) bool { return keep(r.Duration) })
}

// During returns the requests that were in flight at some time between start and end.
func (rs Results) During(start, end time.Time) Results {
	return rs.Where(func(r Request) bool { return r.Due.Before(end) && r.End().After(start) })
}

// Quantile returns the shortest duration that a share q of the requests did
// not exceed, or zero if there are none.
func (rs Results) Quantile(q float64) time.Duration {
	if len(rs) == 0 {
		return 0
	}
	durations := make([]time.Duration, len(rs))
	for i, r := range rs {
		durations[i] = r.Duration
	}
	slices.Sort(durations)
	rank := int(math.Ceil(q * float64(len(rs))))
	return durations[min(max(rank, 1), len(rs))-1]
}
