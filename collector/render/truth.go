package render

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"millisight/proto"
)

// Injected is a stall that was made on purpose.
type Injected struct {
	Component   string      `json:"component"`
	Cause       proto.Cause `json:"cause"`
	Start       time.Time   `json:"start"`
	DurationMS  float64     `json:"duration_ms"`
	Description string      `json:"description"`
}

// truth sets each injected stall beside the worst finding of the same time.
func (doc *Document) truth() string {
	if len(doc.Injected) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Injected\t\t\t\tFound")
	agreed := 0
	for _, stall := range doc.Injected {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t", Clock(stall.Start), Milliseconds(stall.DurationMS), stall.Component, stall.Cause)
		end := stall.Start.Add(time.Duration(stall.DurationMS * float64(time.Millisecond)))
		i := slices.IndexFunc(doc.Millibottlenecks, func(m proto.Millibottleneck) bool { return m.Start.Before(end) && m.End().After(stall.Start) })
		if i < 0 {
			fmt.Fprintln(table, "nothing")
			continue
		}
		m := &doc.Millibottlenecks[i]
		fmt.Fprintf(table, "%+d ms\t%s\t%s\t%s\n", m.Start.Sub(stall.Start).Round(time.Millisecond).Milliseconds(), Milliseconds(m.DurationMS), Subject(m), m.Cause)
		if m.Component == stall.Component && m.Cause == stall.Cause {
			agreed++
		}
	}
	table.Flush()
	fmt.Fprintf(&text, "The diagnosis never saw the schedule. It has the place and cause of %d of %d.\n", agreed, len(doc.Injected))
	return text.String()
}
