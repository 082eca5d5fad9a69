package perfml

import (
	"slices"
	"sort"

	"millisight/proto"
)

// wait is the stretch in which an exchange should have moved, and did not.
type wait struct {
	interval
	span *proto.Span
	norm *norm
	// unread is set if bytes lay unread; otherwise the exchange was being served.
	unread bool
	// slight is set if it took longer than is typical, but no longer than its like sometimes do.
	slight bool
}

// collectWaits picks out, from the station's slow exchanges, those that exceed their norm.
func (st *station) collectWaits() {
	for span := range st.slow(allTime) {
		n := st.normOf(span)
		if span.ResentSYNs > 0 {
			st.resent = append(st.resent, span)
		}
		if span.Kind.Inbound() {
			st.collectInbound(span, n)
		} else {
			st.collectOutbound(span, n)
		}
	}
	slices.SortStableFunc(st.waits, byEnd)

	// A delayed handshake stands for the request that wanted it, unless that request is here itself.
	// A pool may instead have given the request another connection.
	counted := map[uint64]bool{}
	for _, w := range st.delayed {
		if w.span.Kind == proto.Request && w.span.Connecting > 0 {
			counted[w.span.ID] = true
		}
	}
	st.delayed = slices.DeleteFunc(st.delayed, func(w wait) bool {
		repeated := w.span.Kind == proto.Handshake && counted[w.span.ID]
		if w.span.Kind == proto.Handshake {
			counted[w.span.ID] = true
		}
		return repeated
	})
	slices.SortStableFunc(st.delayed, byEnd)
}

// overdue returns the part of an exchange's service that is beyond what is typical.
func overdue(span *proto.Span, n *norm) interval {
	service := serviceOf(span)
	if n.typical >= proto.NoticeableWait {
		service.from = service.from.Add(n.typical)
	}
	return service
}

func (st *station) collectInbound(span *proto.Span, n *norm) {
	unread, stuck := span.Unread >= n.unreadLimit, span.Service() >= n.stalledAfter()
	w := wait{interval: unreadOf(span), span: span, norm: n, unread: unread}
	switch {
	case unread && stuck && span.Uploading < proto.NoticeableWait:
		w.to = span.End()
	case stuck:
		w.interval, w.unread = overdue(span, n), false
	}
	if unread || stuck {
		st.waits = append(st.waits, w)
	}

	// Harm is judged more loosely: the stall is the corroboration.
	held := span.Connecting+span.Unread >= n.unreadLimit
	if !st.entry || !held && span.Service() < n.typical+proto.NoticeableWait {
		return
	}
	w.interval, w.unread, w.slight = interval{span.Start, span.End()}, held, !held && span.Service() < n.limit
	if !held {
		w.from = overdue(span, n).from
	} else if span.Service() < n.limit {
		w.to = unreadOf(span).to
	}
	st.delayed = append(st.delayed, w)
}

func (st *station) collectOutbound(span *proto.Span, n *norm) {
	// A client that serves nothing may read its replies whenever it likes.
	if span.Unread >= n.unreadLimit && st.served > 0 && span.Parent != 0 {
		st.waits = append(st.waits, wait{interval: unreadOf(span), span: span, norm: n, unread: true})
	}
	w := wait{interval: overdue(span, n), span: span, norm: n}
	stuck := span.Service() >= n.stalledAfter()
	if span.Connecting >= proto.NoticeableWait {
		if w.from = span.Start; !stuck {
			w.to = span.Start.Add(span.Connecting)
		}
	} else if !stuck {
		return
	}
	st.calls[span.Peer] = append(st.calls[span.Peer], w)
}

// endingAfter returns those of waits, which are sorted by their end, that end after t.
func endingAfter(waits []wait, t proto.Time) []wait {
	return waits[sort.Search(len(waits), func(i int) bool { return waits[i].to > t }):]
}

func overlapping(waits []wait, i interval) []wait {
	var found []wait
	for _, w := range waits {
		if w.overlap(i) > 0 {
			found = append(found, w)
		}
	}
	return found
}

func intervalsOf(waits []wait) []interval {
	intervals := make([]interval, len(waits))
	for i, w := range waits {
		intervals[i] = w.interval
	}
	return intervals
}

func countIf(waits []wait, test func(wait) bool) (n int) {
	for _, w := range waits {
		if test(w) {
			n++
		}
	}
	return n
}

func isUnread(w wait) bool { return w.unread }
