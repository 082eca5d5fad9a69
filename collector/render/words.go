package render

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mitchellh/go-wordwrap"
)

// Text is wrapped to this many columns.
const width = 80

// Milliseconds words a time to about three digits: 0.42 ms, 310 ms, 1.26 s.
func Milliseconds(ms float64) string {
	switch {
	case ms >= 120_000:
		return (time.Duration(ms) * time.Millisecond).Round(time.Second).String()
	case ms >= 10_000:
		return fmt.Sprintf("%.1f s", ms/1000)
	case ms >= 999.5:
		return fmt.Sprintf("%.2f s", ms/1000)
	case ms >= 10:
		return fmt.Sprintf("%.0f ms", ms)
	case ms >= 1:
		return fmt.Sprintf("%.1f ms", ms)
	}
	return fmt.Sprintf("%.2f ms", ms)
}

// Count words a number of things: "1 request", "3,412 requests".
func Count[N int | int64](n N, thing string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), thing, "")
}

// Clock returns t's local time of day, to the millisecond.
func Clock(t time.Time) string { return t.Local().Format("15:04:05.000") }

// percent never rounds to all or none unless it is.
func percent(share float64) string {
	switch rounded := math.Round(100 * share); {
	case rounded == 0 && share > 0:
		return "<1%"
	case rounded == 100 && share < 1:
		return "99%"
	default:
		return fmt.Sprintf("%.0f%%", rounded)
	}
}

func paragraph(indent, text string) string {
	return indent + strings.ReplaceAll(wordwrap.WrapString(printable(text), uint(width-len(indent))), "\n", "\n"+indent) + "\n"
}
