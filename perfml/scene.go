package perfml

import (
	"cmp"
	"slices"
	"time"

	"millisight/proto"
)

// scene is a run of consecutive periods, analysed together.
type scene struct {
	interval
	window    time.Duration
	diagnoser Diagnoser
	// stations is sorted by place, and includes the hosts.
	stations []*station
	byPlace  map[proto.Place]*station
	callees  map[string][]string
	reaches  map[string]map[string]int
	// blame says which stall delayed each entry request.
	blame map[*proto.Span]*stall
}

func newScene(digests []*digest, topology topology, diagnoser Diagnoser) *scene {
	s := &scene{
		interval: interval{digests[0].From, digests[len(digests)-1].To}, window: digests[0].Window, diagnoser: diagnoser,
		byPlace: map[proto.Place]*station{}, callees: topology.callees(), reaches: map[string]map[string]int{}, blame: map[*proto.Span]*stall{},
	}
	classes := map[*station]map[class]*classSums{}
	for _, d := range digests {
		for _, place := range d.Places {
			st := s.station(place.Place)
			st.parts = append(st.parts, stationPart{place, d.Period})
			if classes[st] == nil {
				classes[st] = map[class]*classSums{}
			}
			for c, sums := range d.classes[place.Place] {
				sumsOf(classes[st], c).merge(sums)
			}
		}
	}
	slices.SortFunc(s.stations, func(a, b *station) int { return comparePlaces(a.Place, b.Place) })
	entry := topology.entry()
	for _, st := range slices.Clone(s.stations) {
		st.host, st.entry = s.station(proto.Place{Host: st.Host}), slices.Contains(entry, st.Place)
		st.countActivity()
		st.setNorms(classes[st])
		st.collectWaits()
	}
	return s
}

func (s *scene) station(place proto.Place) *station {
	if s.byPlace[place] == nil {
		s.byPlace[place] = newStation(place)
		s.stations = append(s.stations, s.byPlace[place])
	}
	return s.byPlace[place]
}

// named returns the stations of a component, one for each host that it runs on.
func (s *scene) named(component string) []*station {
	return slices.DeleteFunc(slices.Clone(s.stations), func(st *station) bool { return st.Component != component })
}

// hops returns how many calls lead from one component to another, and whether any do.
func (s *scene) hops(from, to string) (int, bool) {
	if s.reaches[from] == nil {
		s.reaches[from] = distances(s.callees, from)
	}
	hops, found := s.reaches[from][to]
	return hops, found
}

// sharesEntry reports whether some entry tier's requests can pass through both components.
func (s *scene) sharesEntry(a, b *station) bool {
	return slices.ContainsFunc(s.stations, func(st *station) bool {
		_, toA := s.hops(st.Component, a.Component)
		_, toB := s.hops(st.Component, b.Component)
		return st.entry && toA && toB
	})
}

// findings returns the stalls that begin from about from up to to, earliest first.
func (s *scene) findings(from, to proto.Time) (findings []proto.Millibottleneck) {
	stalls := s.findSources()
	for _, found := range stalls {
		s.diagnose(found)
	}
	stalls = s.foldAftermath(stalls)
	stalls = s.placeOverflows(stalls)
	s.assessHarm(stalls)
	stalls = append(stalls, s.saturations(stalls, interval{from, to})...)

	sortStalls(stalls)
	const boundarySlack = time.Second
	for _, found := range stalls {
		if found.from >= from.Add(-boundarySlack) && found.from < to {
			findings = append(findings, s.describe(found))
		}
	}
	return findings
}

func sortStalls(stalls []*stall) {
	slices.SortStableFunc(stalls, func(a, b *stall) int { return cmp.Compare(a.from, b.from) })
}
