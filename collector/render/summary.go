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
	if s.Requests > 0 {
		heading += fmt.Sprintf(": %s, p50 %s, p99 %s, p99.9 %s", Count(s.Requests, "request"), Milliseconds(s.P50MS), Milliseconds(s.P99MS), Milliseconds(s.P999MS))
	}
	if s.Failed > 0 {
		heading += ", " + humanize.Comma(s.Failed) + " failed"
	}
	return paragraph("", heading) + paragraph("", doc.Verdict)
}

// tiers shows each component's latency, and where its slowest 1% spent their time.
func tiers(s *proto.Summary) string {
	if !slices.ContainsFunc(s.Tiers, func(tier proto.Tier) bool { return tier.Requests > 0 }) {
		return ""
	}
	nameWidth := 0
	for _, tier := range s.Tiers {
		nameWidth = max(nameWidth, len(printable(tier.Component)))
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\trequests\tp50\tp99\tp99.9\t  connecting\tunread\ton CPU\trunnable\tdownstream\tother\t")
	var calls []string
	for _, tier := range s.Tiers {
		fmt.Fprintf(table, "%-*s\t", nameWidth, printable(tier.Component))
		if tier.Requests == 0 {
			fmt.Fprintln(table, strings.Repeat("-\t", 10))
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t", humanize.Comma(tier.Requests), Milliseconds(tier.P50MS), Milliseconds(tier.P99MS), Milliseconds(tier.P999MS))
			t := tier.Slowest
			for _, share := range []float64{t.Connecting, t.Unread, t.OnCPU, t.Runnable, t.Downstream, t.Other} {
				fmt.Fprintf(table, "%.0f%%\t", 100*share)
			}
			fmt.Fprintln(table)
		}
		if len(tier.Calls) > 0 {
			calls = append(calls, tier.Component+" calls "+some(tier.Calls))
		}
	}
	table.Flush()
	overParts := strings.Repeat(" ", strings.Index(text.String(), "connecting")) + "where the slowest 1% spent their time\n"
	if len(calls) > 0 {
		text.WriteString(paragraph("  ", strings.Join(calls, "; ")+"."))
	}
	return overParts + text.String()
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(slices.Clone(names[:most-1]), Count(len(names)-most+1, "other"))
	}
	return english.WordSeries(names, "and")
}
