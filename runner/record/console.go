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
	statusEvery = time.Second
	// Live analysis may take this share of the time; under heavy traffic the status slows down instead.
	statusTimeShare = 0.002
	eraseLine       = "\r\x1b[K"
)

// console prints messages and, on a terminal, keeps a status line below them.
type console struct {
	out      *os.File
	terminal bool

	// asked is when the status in progress was begun, and next when another may be.
	asked, next time.Time

	lock   sync.Mutex
	status string
}

func newConsole(out *os.File) *console {
	return &console{out: out, terminal: isTerminal(out) && os.Getenv("TERM") != "dumb"}
}

func (c *console) println(text string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.status != "" {
		fmt.Fprint(c.out, eraseLine)
	}
	fmt.Fprintln(c.out, text)
	c.draw()
}

// statusDue reports whether it is time to work out a new status.
func (c *console) statusDue() bool {
	c.asked = time.Now()
	return c.terminal && c.asked.After(c.next)
}

func (c *console) setStatus(text string) {
	c.next = c.asked.Add(max(statusEvery*9/10, time.Duration(float64(time.Since(c.asked))/statusTimeShare)))
	if width, _, err := term.GetSize(int(c.out.Fd())); err == nil && width > 1 && len(text) >= width {
		text = text[:width-1]
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	c.status = text
	c.draw()
}

func (c *console) draw() {
	if c.status != "" {
		fmt.Fprint(c.out, eraseLine+c.status)
	}
}

func (c *console) clearStatus() {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.status != "" {
		c.status = ""
		fmt.Fprint(c.out, eraseLine)
	}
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
