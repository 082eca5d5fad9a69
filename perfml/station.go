package perfml

import (
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"millisight/proto"
)

// station is a component, or a host, across a scene.
type station struct {
	proto.Place
	host  *station
	entry bool
	parts []stationPart

	norms, rareNorms map[class]*norm
	// served counts its inbound exchanges, and activeSlices the slices of time that had any.
	served       int64
	activeSlices int
	// waits are its own exchanges' excessive waits, by their end; calls, those for each callee's replies.
	waits []wait
	calls map[string][]wait
	// resent holds the exchanges whose SYN had to be sent again.
	resent []*proto.Span
	// delayed holds an entry tier's exchanges that took longer than their like, by their end.
	delayed []wait
	stalls  []*stall
	usuals  map[proto.Feature]float64
}

type stationPart struct {
	*proto.PlacePeriod
	period *proto.Period
}

func newStation(place proto.Place) *station {
	return &station{
		Place: place, norms: map[class]*norm{}, rareNorms: map[class]*norm{}, calls: map[string][]wait{}, usuals: map[proto.Feature]float64{},
	}
}

func (st *station) countActivity() {
	active := map[int64]bool{}
	for _, part := range st.parts {
		for chunk, beats := 0, int(sliceLength/proto.Beat); chunk < len(part.Arrivals); chunk += beats {
			for _, count := range part.Arrivals[chunk:min(chunk+beats, len(part.Arrivals))] {
				if st.served += int64(count); count > 0 {
					active[sliceOf(part.period.Start.Add(time.Duration(chunk)*proto.Beat))] = true
				}
			}
		}
	}
	st.activeSlices = len(active)
}

// slow yields the noticeable exchanges that start within i.
func (st *station) slow(i interval) iter.Seq[*proto.Span] {
	return func(yield func(*proto.Span) bool) {
		for _, part := range st.parts {
			at := sort.Search(len(part.Slow), func(n int) bool { return part.Slow[n].Start >= i.from })
			for ; at < len(part.Slow) && part.Slow[at].Start < i.to; at++ {
				if !yield(&part.Slow[at]) {
					return
				}
			}
		}
	}
}

var allTime = interval{0, math.MaxInt64}

// arrivals counts the inbound exchanges in the beats that i touches.
func (st *station) arrivals(i interval) float64 {
	return st.sumBeats(interval{i.from.Add(-proto.Beat + 1), i.to.Add(proto.Beat - 1)}, func(p stationPart) []uint32 { return p.Arrivals })
}

// completions counts the answers in the beats that lie wholly within i.
func (st *station) completions(i interval) float64 {
	return st.sumBeats(i, func(p stationPart) []uint32 { return p.Completions })
}

func (st *station) sumBeats(i interval, beatsOf func(stationPart) []uint32) (total float64) {
	for _, part := range st.parts {
		beats, start := beatsOf(part), part.period.Start
		end := min(len(beats), int(i.to.Sub(start)/proto.Beat))
		for beat := max(0, int((i.from.Sub(start)+proto.Beat-1)/proto.Beat)); beat < end; beat++ {
			total += float64(beats[beat])
		}
	}
	return total
}

// expected returns how many exchanges an interval as long as i usually has around that time.
func (st *station) expected(i interval) float64 {
	const around = 2 * time.Second
	before, after := st.arrivals(interval{i.from.Add(-around), i.from}), st.arrivals(interval{i.to, i.to.Add(around)})
	return max(before, after) * float64(i.length()) / float64(around)
}

// windows yields each window that overlaps i, with its part and its index there.
func (st *station) windows(i interval) iter.Seq2[interval, windowRef] {
	return func(yield func(interval, windowRef) bool) {
		for _, part := range st.parts {
			p := part.period
			for from := max(p.From, i.from.Truncate(p.Window)); from < min(p.To, i.to); from = from.Add(p.Window) {
				if !yield(interval{from, from.Add(p.Window)}, windowRef{part.PlacePeriod, int(from.Sub(p.Start) / p.Window)}) {
					return
				}
			}
		}
	}
}

type windowRef struct {
	part  *proto.PlacePeriod
	index int
}

// values yields a feature's value in each window that overlaps i, where it was observed.
func (st *station) values(feature proto.Feature, i interval) iter.Seq2[interval, float64] {
	return func(yield func(interval, float64) bool) {
		for window, ref := range st.windows(i) {
			if ref.part.Resources == nil {
				continue
			}
			if value := float64(ref.part.Resources[ref.index][feature]); !math.IsNaN(value) && !yield(window, value) {
				return
			}
		}
	}
}

// usual returns a feature's median over the scene, or NaN. No amount of being
// frozen or throttled is usual, unless it never lets up.
func (st *station) usual(feature proto.Feature) float64 {
	median, known := st.usuals[feature]
	if !known {
		var all []float64
		for _, value := range st.values(feature, allTime) {
			all = append(all, value)
		}
		slices.Sort(all)
		if median = math.NaN(); len(all) > 0 {
			if median = all[len(all)/2]; feature == proto.FrozenPercent || feature == proto.ThrottledPercent {
				median = all[0]
			}
		}
		st.usuals[feature] = median
	}
	return median
}

// mean returns a feature's average over i, or NaN.
func (st *station) mean(feature proto.Feature, i interval) float64 {
	var total, weight float64
	for window, value := range st.values(feature, i) {
		total += value * float64(window.overlap(i))
		weight += float64(window.overlap(i))
	}
	return total / weight
}

// excess returns a feature's level during i, taking all of its rise above the
// usual in the windows that i touches to have happened within i. It may be NaN.
func (st *station) excess(feature proto.Feature, i interval) float64 {
	usual, total, seen := st.usual(feature), 0.0, false
	for window, value := range st.values(feature, i) {
		total, seen = total+(value-usual)*float64(window.length()), true
	}
	if !seen {
		return math.NaN()
	}
	return max(0, total/float64(max(1, i.length())))
}

// filled returns the percentage of i in which some thread was in a wait. Unlike
// the mean, it is not swayed by many threads that all wait for a moment.
func (st *station) filled(feature proto.Feature, i interval) (percent float64) {
	for window, value := range st.values(feature, i) {
		percent += min(float64(window.overlap(i)), value/100*float64(window.length()))
	}
	return 100 * percent / float64(max(1, i.length()))
}

// frozen returns the percentage of i for which the threads that stopped in it were stopped.
func (st *station) frozen(i interval) float64 {
	return 100 * st.excess(proto.FrozenPercent, i) / st.fullRise(proto.FrozenPercent, i)
}

// fullRise returns how far a wait that is summed over threads rises when it fills a window during i.
func (st *station) fullRise(feature proto.Feature, i interval) float64 {
	return max(100, st.peak(feature, i)-st.usual(feature))
}

func (st *station) peak(feature proto.Feature, i interval) (peak float64) {
	for _, value := range st.values(feature, i) {
		peak = max(peak, value)
	}
	return peak
}

// queue returns the queue's length in each window that overlaps i.
func (st *station) queue(i interval) (lengths []float64) {
	for _, ref := range st.windows(i) {
		if ref.part.Queue != nil {
			lengths = append(lengths, float64(ref.part.Queue[ref.index]))
		}
	}
	return lengths
}

// notable yields the points of a metric that overlap i.
func (st *station) notable(metric string, i interval) iter.Seq2[proto.SeriesKey, proto.Point] {
	return func(yield func(proto.SeriesKey, proto.Point) bool) {
		for _, part := range st.parts {
			for _, series := range part.Notable {
				for n := 0; series.Metric == metric && n < len(series.Points); n++ {
					point := series.Points[n]
					if intervalOf(point).overlap(i) > 0 && !yield(series.SeriesKey, point) {
						return
					}
				}
			}
		}
	}
}

func intervalOf(point proto.Point) interval {
	return interval{point.Time, point.Time.Add(point.Interval)}
}
