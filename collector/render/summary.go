package render

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"millisight/proto"
)

// A tail is unremarkable while no more than this share of requests is slow or failed for no known reason.
const unremarkableShare = 0.001

// verdict sums a run up. It says "healthy" only of traffic that was seen.
func verdict(s *proto.Summary, notable int) string {
	for _, tier := range s.Tiers {
		// A queue that never empties becomes the norm, which would pass for health.
		if tier.P50MS >= proto.Milliseconds(proto.SlowRequest) && tier.Slowest.Connecting+tier.Slowest.Unread >= 0.5 && 2*s.Explained < s.Slow {
			return fmt.Sprintf("%s was overloaded for much of the run: most of its requests took %s or more, and the slowest spent that time queueing.",
				tier.Component, Milliseconds(tier.P50MS))
		}
	}
	unexplained := s.Slow - s.Explained - s.Usual
	switch {
	case s.Harmful > 0 && s.Slow == 0:
		return Count(s.Harmful, "millibottleneck") + " delayed requests."
	case s.Harmful > 0:
		text := fmt.Sprintf("%s delayed requests, and %s %s of the %s that took 100 ms or more",
			Count(s.Harmful, "millibottleneck"), english.PluralWord(s.Harmful, "explains", "explain"),
			percent(float64(s.Explained)/float64(s.Slow)), humanize.Comma(s.Slow))
		if s.Usual > 0 {
			text += fmt.Sprintf("; %s are of kinds that always do", percent(float64(s.Usual)/float64(s.Slow)))
		}
		return text + "."
	case len(s.Tiers) == 0 && notable > 0:
		return "Sampling shows " + Count(notable, "stall") + ". No requests were seen, so the harm is unknown."
	case len(s.Tiers) == 0:
		return "No stall showed in the samples. No requests were seen, so the service's health is unknown."
	case s.Requests == 0:
		return "No stall left data unread. Requests could not be timed, so their latency is unknown."
	case float64(unexplained) > unremarkableShare*float64(s.Requests):
		return fmt.Sprintf("No millibottleneck was found, yet %s took 100 ms or more, far longer than their like.", Count(unexplained, "request"))
	case float64(s.Failed) > 10*unremarkableShare*float64(s.Requests):
		return fmt.Sprintf("No millibottleneck was found, yet %s got no reply.", Count(s.Failed, "request"))
	case s.LostEvents > 0:
		return "No millibottleneck was found, but some requests went unseen."
	case s.Usual > 0:
		return fmt.Sprintf("This run is healthy: no millibottleneck delayed a request. %s took 100 ms or more, as their like usually do.", Count(s.Usual, "request"))
	}
	return "This run is healthy: no millibottleneck delayed a request."
}

func (doc *Document) summary() string {
	s := doc.Summary
	heading := "Run " + doc.Run
	if doc.Ended.IsZero() {
		heading += ", so far"
	} else {
		heading += ", " + Milliseconds(proto.Milliseconds(doc.Ended.Sub(doc.Started)))
	}
	traffic := ""
	if s.Requests > 0 {
		failed := ""
		if s.Failed > 0 {
			failed = ", of which " + humanize.Comma(s.Failed) + " failed"
		}
		traffic = fmt.Sprintf("%s%s: p50 %s, p99 %s, p99.9 %s\n", Count(s.Requests, "request"), failed, Milliseconds(s.P50MS), Milliseconds(s.P99MS), Milliseconds(s.P999MS))
	}
	return paragraph("", heading) + traffic + paragraph("", doc.Verdict)
}

// tiers shows each component's latency, and where its slowest 1% spent their time.
func tiers(s *proto.Summary) string {
	if !slices.ContainsFunc(s.Tiers, func(tier proto.Tier) bool { return tier.Requests > 0 }) {
		return ""
	}
	var latency, shares [][]string
	var calls []string
	for _, tier := range s.Tiers {
		if len(tier.Calls) > 0 {
			calls = append(calls, tier.Component+" calls "+some(tier.Calls))
		}
		if tier.Requests == 0 {
			continue
		}
		latency = append(latency, []string{tier.Component, humanize.Comma(tier.Requests), Milliseconds(tier.P50MS), Milliseconds(tier.P99MS), Milliseconds(tier.P999MS)})
		row, t := []string{tier.Component}, tier.Slowest
		for _, share := range []float64{t.Connecting, t.Unread, t.OnCPU, t.Runnable, t.Downstream, t.Other} {
			row = append(row, fmt.Sprintf("%.0f%%", 100*share))
		}
		shares = append(shares, row)
	}
	text := figures([]string{"", "requests", "p50", "p99", "p99.9"}, latency)
	if len(calls) > 0 {
		text += paragraph("  ", strings.Join(calls, "; ")+".")
	}
	return text + "\nWhere the slowest 1% spent their time:\n" + figures([]string{"", "connecting", "unread", "on CPU", "runnable", "downstream", "other"}, shares)
}

// figures aligns the first column, of names, to the left and the others to the right.
func figures(header []string, rows [][]string) string {
	nameWidth := 0
	for _, row := range rows {
		nameWidth = max(nameWidth, len(printable(row[0])))
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range append([][]string{header}, rows...) {
		fmt.Fprintf(table, "%-*s\t%s\t\n", nameWidth, printable(row[0]), strings.Join(row[1:], "\t"))
	}
	table.Flush()
	return text.String()
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(slices.Clone(names[:most-1]), Count(len(names)-most+1, "other"))
	}
	return english.WordSeries(names, "and")
}
