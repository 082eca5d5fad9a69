package sample

import (
	"bytes"
	"errors"
)

// tcpSource reads /proc/net/snmp and netstat, where a line of names precedes each line of values.
type tcpSource struct {
	snmp, netstat            *file
	retransmits, listenDrops counter
}

func openTCP(config Config, table *Table) (source, error) {
	snmp, err := openFile(config.Proc, "net/snmp")
	return &tcpSource{
		snmp: snmp, netstat: openOptional(config.Proc, "net/netstat"),
		retransmits: table.counter("", "tcp.retransmits_per_s", "", 1),
		listenDrops: table.counter("", "tcp.listen_drops_per_s", "", 1),
	}, err
}

func (s *tcpSource) sample(tick Tick) error {
	return errors.Join(
		observeNamed(&s.retransmits, tick, s.snmp, "Tcp: ", "RetransSegs"),
		observeNamed(&s.listenDrops, tick, s.netstat, "TcpExt: ", "ListenDrops"),
	)
}

func observeNamed(c *counter, tick Tick, f *file, section, wanted string) error {
	content, err := f.read()
	_, content, _ = bytes.Cut(content, []byte(section))
	names, content := nextLine(content)
	values, _ := nextLine(content)
	_, values = nextField(values)
	for len(names) > 0 {
		var name, value []byte
		name, names = nextField(names)
		if value, values = nextField(values); string(name) == wanted {
			c.observe(tick, parseNumber(value))
			break
		}
	}
	return err
}

func (s *tcpSource) close() {
	s.snmp.close()
	s.netstat.close()
}
