package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"millisight/proto"
)

const (
	// An episode of this many stalls is shown once, by its worst.
	fewestToGroup = 3
	mostShown     = 20
)

// findings writes them in the order given, which must be worst first.
func findings(all []proto.Millibottleneck) string {
	episodes := map[string][]proto.Millibottleneck{}
	for _, m := range all {
		episodes[m.Episode] = append(episodes[m.Episode], m)
	}
	var blocks []string
	left := len(all)
	for _, m := range all {
		episode := episodes[m.Episode]
		switch {
		case len(blocks) == mostShown:
		case len(episode) < fewestToGroup:
			blocks, left = append(blocks, finding(&m, "")), left-1
		case episode[0].ID == m.ID:
			blocks, left = append(blocks, finding(&m, recurrence(episode))), left-len(episode)
		}
	}
	if left > 0 {
		blocks = append(blocks, fmt.Sprintf("And %s; --format csv or json lists them all.\n", Count(left, "lesser one")))
	}
	return strings.Join(blocks, "\n")
}

// Subject names what stalled.
func Subject(m *proto.Millibottleneck) string {
	switch m.Location {
	case proto.InNetwork:
		return "network to " + m.Component
	case proto.InExternal:
		return m.Component + " (external)"
	case proto.InHost:
		return "host " + m.Host
	case proto.InClient:
		return "client"
	}
	return m.Component
}

func finding(m *proto.Millibottleneck, recurs string) string {
	provisional := ""
	if !m.Final {
		provisional = ", provisional"
	}
	text := fmt.Sprintf("%s  %s  %s  %s  (confidence %.2f%s)\n", Clock(m.Start), Milliseconds(m.DurationMS), printable(Subject(m)), m.Cause, m.Confidence, provisional)
	text += paragraph("  ", evidence(m))
	if m.Harmful() {
		text += paragraph("  ", harm(&m.Impact))
	}
	if recurs != "" {
		text += paragraph("  ", recurs)
	}
	if len(m.Alternatives) > 0 {
		text += paragraph("  ", fmt.Sprintf("Less likely: %s (%.2f).", m.Alternatives[0].Cause, m.Alternatives[0].Confidence))
	}
	if m.Advice != "" {
		text += paragraph("  ", "Try: "+m.Advice+".")
	}
	return text
}

func evidence(m *proto.Millibottleneck) string {
	var sentences []string
	for _, e := range m.Evidence {
		sentences = append(sentences, e.Text)
	}
	return strings.Join(sentences, " ")
}

func harm(impact *proto.Impact) string {
	var parts []string
	for _, part := range []struct {
		count int64
		what  string
	}{{impact.LLR, "took 100 to 500 ms"}, {impact.VLRT, "took over 1 s"}, {impact.Failed, "got no reply"}} {
		if part.count > 0 {
			parts = append(parts, humanize.Comma(part.count)+" "+part.what)
		}
	}
	text := "It delayed " + Count(impact.Delayed, "request")
	if len(parts) > 0 {
		text += ": " + english.WordSeries(parts, "and")
	}
	return text + ". The worst took " + Milliseconds(impact.WorstMS) + "."
}

func recurrence(episode []proto.Millibottleneck) string {
	var starts []time.Time
	var delayed int64
	for _, m := range episode {
		starts, delayed = append(starts, m.Start), delayed+m.Impact.Delayed
	}
	slices.SortFunc(starts, time.Time.Compare)
	var gaps []time.Duration
	for i := 1; i < len(starts); i++ {
		gaps = append(gaps, starts[i].Sub(starts[i-1]))
	}
	slices.Sort(gaps)
	text := fmt.Sprintf("It is the worst of %d such stalls from %s to %s, about %s apart", len(episode),
		Clock(starts[0]), Clock(starts[len(starts)-1]), Milliseconds(proto.Milliseconds(gaps[len(gaps)/2])))
	if delayed > 0 {
		text += ", which delayed " + Count(delayed, "request") + " in all"
	}
	return text + "."
}
