package perfml

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"gonum.org/v1/gonum/stat"

	"millisight/proto"
)

// describe turns a stall into a finding, which still lacks its id and episode.
func (s *scene) describe(found *stall) proto.Millibottleneck {
	best := found.hypotheses[0]
	m := proto.Millibottleneck{
		Start: found.from.UTC().Truncate(time.Microsecond), DurationMS: math.Round(proto.Milliseconds(found.length())*10) / 10,
		Location: found.location, Place: found.at.Place,
		Resource: best.Cause.Resource(), Cause: best.Cause, Mechanism: best.Mechanism, Culprit: best.Culprit,
		Impact: found.impact, Advice: advice(found),
		Evidence: []proto.Evidence{{Kind: "cause", Text: best.Evidence}}, Alternatives: []proto.Alternative{},
	}
	switch found.location {
	case proto.InNetwork, proto.InExternal:
		m.Component = found.peer
	case proto.InHost, proto.InClient:
		m.Component = ""
	}

	const plausible, gapPenalty = 0.2, 0.8
	m.Confidence = min(0.99, best.Score)
	for _, other := range found.hypotheses[1:] {
		if other.Score >= plausible {
			m.Confidence *= 1 - other.Score/5
			m.Alternatives = append(m.Alternatives, proto.Alternative{Cause: other.Cause, Confidence: round2(other.Score * (1 - best.Score/2) / 2)})
		}
	}
	add := func(kind, text string) {
		if text != "" {
			m.Evidence = append(m.Evidence, proto.Evidence{Kind: kind, Text: text})
		}
	}
	if m.Harmful() {
		add("queues", s.queueEvidence(found))
		add("drops", dropEvidence(found))
	}
	if found.signs.Gaps && found.location != proto.InHost {
		m.Confidence *= gapPenalty
		add("gap", "The agent missed ticks or events at the time.")
	}
	m.Confidence = round2(m.Confidence)
	return m
}

func round2(x float64) float64 { return math.Round(100*x) / 100 }

// queueEvidence follows the growth of queues from the stall out to the entry tier.
func (s *scene) queueEvidence(found *stall) string {
	type growth struct {
		hops int
		text string
		// lengths is the queue before and during the stall.
		lengths []float64
	}
	var grew []growth
	for _, st := range s.stations {
		hops, upstream := s.hops(st.Component, found.at.Component)
		before, during := st.queue(interval{found.from.Add(-time.Second), found.from.Add(-sameCauseGap)}), st.queue(interval{found.from, found.to + 1})
		if !upstream || len(during) == 0 {
			continue
		}
		slices.Sort(before)
		usual, peak := append(before, 0)[len(before)/2], slices.Max(during)
		if peak < 2*usual || peak < usual+2 {
			continue
		}
		full := ""
		if slices.ContainsFunc(found.overflows, func(o *overflow) bool { return o.full && o.at == st }) {
			full = ", full"
		}
		grew = append(grew, growth{hops, fmt.Sprintf("%s (%.0f -> %.0f%s)", st.Component, usual, peak, full), st.queue(interval{found.from.Add(-found.length()), found.to})})
	}
	if len(grew) == 0 {
		return ""
	}
	slices.SortStableFunc(grew, func(a, b growth) int { return cmp.Compare(a.hops, b.hops) })
	var texts []string
	for _, g := range grew {
		texts = append(texts, g.text)
	}
	text := english.PluralWord(len(grew), "The queue", "Queues") + " grew at " + strings.Join(texts, ", then at ")
	if first, last := grew[0].lengths, grew[len(grew)-1].lengths; found.impact.CTQO && len(grew) > 1 && len(first) == len(last) {
		text += fmt.Sprintf(", with a correlation of %.2f", stat.Correlation(first, last, nil))
	}
	return text + "."
}

func dropEvidence(found *stall) string {
	dropped := map[string]int{}
	var servers []string
	for _, o := range found.overflows {
		if dropped[o.server] == 0 {
			servers = append(servers, o.server)
		}
		dropped[o.server] += o.syns
	}
	var sentences []string
	for _, server := range servers {
		sentences = append(sentences, fmt.Sprintf("%s to %s %s dropped and sent again.",
			english.Plural(dropped[server], "SYN", ""), server, english.PluralWord(dropped[server], "was", "were")))
	}
	return strings.Join(sentences, " ")
}

func advice(found *stall) string {
	text := found.hypotheses[0].Advice
	i := slices.IndexFunc(found.overflows, func(o *overflow) bool { return o.full && o.recorded })
	if i < 0 {
		return text
	}
	// The queue must hold every connection that it turned away, beside those that it had.
	o := found.overflows[i]
	backlog := "an accept backlog above " + humanize.Comma(int64(o.limit)+int64(o.connections)) + " at " + o.server
	if text == "" {
		return backlog
	}
	return text + "; or " + backlog
}
