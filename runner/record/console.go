package record

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"millisight/collector"
	"millisight/collector/render"
)

const (
	statusEvery   = time.Second
	slowestStatus = 5 * time.Second
	// Live analysis may take this share of the time; under heavy traffic the status slows down instead.
	statusTimeShare = 0.002

	eraseLine = "\r\x1b[K"
	makeRoom  = "\x1bD\x1b[A"
	// Save the cursor, set the last row that scrolls, write on a row, and restore the cursor.
	onLastRow = "\x1b7\x1b[1;%dr\x1b[%d;1H\x1b[K%s\x1b8"
)

// console prints messages and, on a terminal, keeps a status line below them.
type console struct {
	out      *os.File
	terminal bool
	// shared is set if a command writes to the terminal too. The status then
	// takes the last row, and the rows above it scroll.
	shared bool
	// asked is when the status in progress was begun, and next when another may be.
	asked, next time.Time

	lock   sync.Mutex
	status string
}

func newConsole(out *os.File) *console {
	return &console{out: out, terminal: term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb"}
}

func (c *console) println(text string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.status == "" || c.shared {
		fmt.Fprintln(c.out, text)
	} else {
		fmt.Fprint(c.out, eraseLine+text+"\n"+c.status)
	}
}

// statusDue reports whether it is time to work out a new status.
func (c *console) statusDue() bool {
	c.asked = time.Now()
	return c.terminal && c.asked.After(c.next)
}

// setStatus replaces the status line. An empty text removes it.
func (c *console) setStatus(text string) {
	c.next = c.asked.Add(max(statusEvery*9/10, min(slowestStatus, time.Duration(float64(time.Since(c.asked))/statusTimeShare))))
	columns, rows, _ := term.GetSize(int(c.out.Fd())) // 0 if unknown
	if columns > 0 {
		text = fmt.Sprintf("%.*s", columns-1, text)
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	switch {
	case c.status == "" && text == "":
	case !c.shared || rows < 2:
		fmt.Fprint(c.out, eraseLine+text)
	default:
		if c.status == "" {
			fmt.Fprint(c.out, makeRoom)
		}
		scrolling := rows - 1
		if text == "" {
			scrolling = rows
		}
		fmt.Fprintf(c.out, onLastRow, scrolling, rows, text)
	}
	c.status = text
}

func status(elapsed time.Duration, progress collector.Progress) string {
	text := fmt.Sprint(elapsed.Round(time.Second), "  ", render.Count(progress.Traffic.Requests, "request"))
	if progress.Traffic.Requests > 0 {
		text += "  p99.9 " + render.Milliseconds(progress.Traffic.P999MS)
	}
	text += "  " + render.Count(progress.Harmful, "stall")
	if m := progress.Latest; m != nil {
		text += fmt.Sprintf(", last: %s %s, %s", render.Subject(m), m.Cause, render.Milliseconds(m.DurationMS))
	}
	return text
}
