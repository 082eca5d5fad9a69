package window

import (
	"math"
	"slices"
	"time"

	"millisight/proto"
)

// Relations returns a period's rows of the latency, queue and resource relations.
func Relations(period *proto.Period, entry []proto.Place) *proto.Derived {
	first, end := int(period.From.Sub(period.Start)/period.Window), int(period.To.Sub(period.Start)/period.Window)
	at := func(window int) proto.Time { return period.Start.Add(time.Duration(window) * period.Window) }
	var rows proto.Derived
	for window := first; window < end && len(entry) > 0; window++ {
		rows.Latency = append(rows.Latency, proto.LatencyWindow{Time: at(window)})
	}
	for _, place := range period.Places {
		isEntry := place.Latency != nil && slices.Contains(entry, place.Place)
		for window := first; window < end; window++ {
			if isEntry {
				mergeLatency(&rows.Latency[window-first], &place.Latency[window])
			}
			if place.Queue != nil {
				rows.Queues = append(rows.Queues, proto.QueueWindow{Place: place.Place, Time: at(window), Length: place.Queue[window]})
			}
			if place.Resources != nil && slices.ContainsFunc(place.Resources[window][:], observed) {
				rows.Resources = append(rows.Resources, proto.ResourceWindow{Place: place.Place, Time: at(window), Features: place.Resources[window]})
			}
		}
	}
	return &rows
}

func observed(value float32) bool { return !math.IsNaN(float64(value)) }

func mergeLatency(into, from *proto.LatencyWindow) {
	into.Requests += from.Requests
	into.Total += from.Total
	into.LLR += from.LLR
	into.VLRT += from.VLRT
	for i, count := range from.Bins {
		into.Bins[i] += count
	}
}
