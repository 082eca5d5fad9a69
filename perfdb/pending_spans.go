package perfdb

import (
	"slices"
	"time"

	"millisight/proto"
)

// spansPerGroup bounds a row group of spans, and what is held before a seal.
const spansPerGroup = 16 << 10

// pendingSpans holds the spans since the last seal, as they arrived.
type pendingSpans []spanRow

func (p *pendingSpans) add(spans []proto.Span) {
	*p = slices.Grow(*p, len(spans))
	for i := range spans {
		row := spanRowOf(&spans[i])
		mendText(&row.Host, &row.Component, &row.Peer)
		*p = append(*p, row)
	}
}

// write gives the spans that started long before the rest row groups of their
// own. A replay hands over a row group when its first span is due, so one long
// poll would otherwise bring thousands of other spans forward by minutes.
func (p pendingSpans) write(e encoder) error {
	fence := p.fence()
	if err := p.writeWhere(e, func(start int64) bool { return start < fence }); err != nil {
		return err
	}
	return p.writeWhere(e, func(start int64) bool { return start >= fence })
}

// fence returns Tukey's lower fence for the starts, judged from a few of them, less a second.
func (p pendingSpans) fence() int64 {
	var starts [32]int64
	for i := range starts {
		starts[i] = p[i*len(p)/len(starts)].Time
	}
	slices.Sort(starts[:])
	lower, upper := starts[len(starts)/4], starts[len(starts)*3/4]
	return lower - 3*(upper-lower) - int64(time.Second)
}

func (p pendingSpans) writeWhere(e encoder, wanted func(start int64) bool) error {
	room := spansPerGroup
	for start := 0; start < len(p); {
		end := start
		for end < len(p) && end-start < room && wanted(p[end].Time) {
			end++
		}
		if end == start {
			start++
			continue
		}
		if err := writeRows(e, p[start:end]); err != nil {
			return err
		}
		if room -= end - start; room == 0 {
			if err := e.Flush(); err != nil {
				return err
			}
			room = spansPerGroup
		}
		start = end
	}
	return e.Flush()
}
