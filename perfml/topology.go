package perfml

import (
	"cmp"
	"slices"

	"millisight/proto"
)

// A flow under this share of a component's traffic is a stray probe, and says nothing of its position.
const strayShare = 0.01

// topology counts who has called whom since the run began.
type topology map[edge]int64

type edge struct {
	proto.Place
	kind proto.SpanKind
	peer string
}

func (t topology) add(period *proto.Period) {
	for _, place := range period.Places {
		for _, flow := range place.Flows {
			if flow.Kind != proto.Handshake {
				t[edge{place.Place, flow.Kind, flow.Peer}] += flow.Count
			}
		}
	}
}

// served returns how much each component has been asked, by place and by name.
func (t topology) served() (map[proto.Place]int64, map[string]int64) {
	byPlace, byName := map[proto.Place]int64{}, map[string]int64{}
	for e, count := range t {
		if e.kind.Inbound() {
			byPlace[e.Place] += count
			byName[e.Component] += count
		}
	}
	return byPlace, byName
}

// entry returns the components that are asked things, but not by another that is.
func (t topology) entry() []proto.Place {
	byPlace, byName := t.served()
	fromTiers := map[proto.Place]int64{}
	for e, count := range t {
		// A load generator whose status page is fetched once is still no tier.
		if e.kind.Inbound() && e.peer != e.Component && float64(byName[e.peer]) >= strayShare*float64(count) {
			fromTiers[e.Place] += count
		}
	}
	var entry []proto.Place
	least := 1.0
	for place, count := range byPlace {
		least = min(least, float64(fromTiers[place])/float64(count))
	}
	for place, count := range byPlace {
		// Where every tier is called by another, those that are least so are the way in.
		if share := float64(fromTiers[place]) / float64(count); share < strayShare || share == least {
			entry = append(entry, place)
		}
	}
	slices.SortFunc(entry, comparePlaces)
	return entry
}

func comparePlaces(a, b proto.Place) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Component, b.Component))
}

// callees returns the names and addresses that each component calls.
func (t topology) callees() map[string][]string {
	callees := map[string][]string{}
	for e := range t {
		caller, callee := e.Component, e.peer
		if e.kind.Inbound() {
			caller, callee = callee, caller
		}
		if caller != "" && caller != callee && !slices.Contains(callees[caller], callee) {
			callees[caller] = append(callees[caller], callee)
		}
	}
	for _, names := range callees {
		slices.Sort(names)
	}
	return callees
}

// distances returns how many calls it takes to reach each name from the given ones.
func distances(callees map[string][]string, from ...string) map[string]int {
	distance := map[string]int{}
	for _, name := range from {
		distance[name] = 0
	}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		for _, callee := range callees[queue[0]] {
			if _, seen := distance[callee]; !seen {
				distance[callee] = distance[queue[0]] + 1
				queue = append(queue, callee)
			}
		}
	}
	return distance
}

func (t topology) tiers() []proto.Tier {
	served, _ := t.served()
	entry, callees := t.entry(), t.callees()
	var names []string
	for _, place := range entry {
		names = append(names, place.Component)
	}
	depth := distances(callees, names...)
	tiers := []proto.Tier{}
	for place := range served {
		tier := proto.Tier{Place: place, Entry: slices.Contains(entry, place), Calls: append([]string{}, callees[place.Component]...)}
		for e, count := range t {
			if e.Place == place && e.kind == proto.Message {
				tier.Messages += count
			}
		}
		tiers = append(tiers, tier)
	}
	slices.SortFunc(tiers, func(a, b proto.Tier) int {
		return cmp.Or(cmp.Compare(depth[a.Component], depth[b.Component]), comparePlaces(a.Place, b.Place))
	})
	return tiers
}
