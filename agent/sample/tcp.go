package sample

import (
	"bytes"
	"time"

	"millisight/proto"
)

const metricRetransmits = "tcp.retransmits_per_s"

// netstat is the dearest file of all, and its drops are nearly always zero. With
// eBPF seeing the components' own, it is read at leisure until it shows one.
const (
	restingPace = 250 * time.Millisecond
	alertFor    = time.Minute
)

// snmpSource reads one counter of /proc/net/snmp or netstat, where a line of names precedes each line of values.
type snmpSource struct {
	*file
	section, name string
	counter       counter
	mayRest       bool
	changed       proto.Time
}

func openRetransmits(config Config, table *Table) (source, error) {
	f, err := openFile(config.Proc, "net/snmp")
	return &snmpSource{file: f, section: "Tcp: ", name: "RetransSegs", counter: table.counter("", metricRetransmits, "", 1)}, err
}

func openListenDrops(config Config, table *Table) (source, error) {
	f, err := openFile(config.Proc, "net/netstat")
	return &snmpSource{
		file: f, section: "TcpExt: ", name: "ListenDrops", counter: table.counter("", "tcp.listen_drops_per_s", "", 1), mayRest: config.Probes != nil,
	}, err
}

func (s *snmpSource) sample(tick Tick) error {
	content, err := s.read()
	_, content, _ = bytes.Cut(content, []byte(s.section))
	names, content := nextLine(content)
	values, _ := nextLine(content)
	_, values = nextField(values)
	for len(names) > 0 {
		var name, value []byte
		name, names = nextField(names)
		if value, values = nextField(values); string(name) == s.name {
			if parseNumber(value) != s.counter.last {
				s.changed = tick.End()
			}
			s.counter.observe(tick, parseNumber(value))
			break
		}
	}
	return err
}

func (s *snmpSource) rest(now proto.Time) time.Duration {
	if s.mayRest && now.Sub(s.changed) > alertFor {
		return restingPace
	}
	return 0
}
