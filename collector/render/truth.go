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
	fmt.Fprintln(table, "Injected\t\t\t\t|\tFound\t\t\t\t")
	agreed := 0
	for _, stall := range doc.Injected {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t|\t", Clock(stall.Start), Milliseconds(stall.DurationMS), stall.Component, stall.Cause)
		end := stall.Start.Add(time.Duration(stall.DurationMS * float64(time.Millisecond)))
		i := slices.IndexFunc(doc.Millibottlenecks, func(m proto.Millibottleneck) bool { return m.Start.Before(end) && m.End().After(stall.Start) })
		if i < 0 {
			fmt.Fprintln(table, "nothing\t\t\t\t")
			continue
		}
		m := &doc.Millibottlenecks[i]
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t\n", Clock(m.Start), Milliseconds(m.DurationMS), Subject(m), m.Cause)
		if m.Component == stall.Component && m.Cause == stall.Cause {
			agreed++
		}
	}
	table.Flush()
	fmt.Fprintf(&text, "The diagnosis, which never saw the schedule, has the component and cause of %d of %d.\n", agreed, len(doc.Injected))
	return text.String()
}
