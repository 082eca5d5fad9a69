package sample

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"millisight/proto"
)

// deviceSource reads a file with a line of counters for each device. Devices
// may come and go, and one is left out until it first does something.
type deviceSource struct {
	*file
	table   *Table
	columns []deviceColumn
	// split returns a line's device and its numbers.
	split func(line []byte) (name, numbers []byte)
	// wanted is asked once for each device.
	wanted  func(name string) bool
	devices map[string]*device
	reads   int
}

type deviceColumn struct {
	index  int
	metric string
	unit   float64
}

type device struct {
	counters []counter
	active   bool
	lastRead int
}

// openDisks reads /proc/diskstats: major, minor, name, then the fields of the kernel's iostats.rst.
func openDisks(config Config, table *Table) (source, error) {
	const sector = 512
	f, err := openFile(config.Proc, "diskstats")
	return &deviceSource{
		file: f, table: table, devices: map[string]*device{},
		columns: []deviceColumn{
			{0, "disk.reads_per_s", 1}, {2, "disk.read_bytes_per_s", sector},
			{4, "disk.writes_per_s", 1}, {6, "disk.write_bytes_per_s", sector},
			{9, "disk.busy_pct", millisecondsToPercent}, {10, "disk.queue_length", 1e-3},
		},
		split: func(line []byte) (name, numbers []byte) {
			_, line = nextField(line)
			_, line = nextField(line)
			return nextField(line)
		},
		// A partition would count its disk's work twice.
		wanted: func(name string) bool {
			_, err := os.Stat(filepath.Join(config.Sys, "class/block", strings.ReplaceAll(name, "/", "!"), "partition"))
			return err != nil
		},
	}, err
}

// openNetwork reads /proc/net/dev: "name:", eight receive columns, then eight transmit ones.
func openNetwork(config Config, table *Table) (source, error) {
	f, err := openFile(config.Proc, "net/dev")
	return &deviceSource{
		file: f, table: table, devices: map[string]*device{},
		columns: []deviceColumn{
			{0, "net.received_bytes_per_s", 1}, {1, "net.received_packets_per_s", 1}, {3, "net.receive_drops_per_s", 1},
			{8, "net.sent_bytes_per_s", 1}, {9, "net.sent_packets_per_s", 1}, {11, "net.send_drops_per_s", 1},
		},
		split: func(line []byte) (name, numbers []byte) {
			name, numbers, _ = bytes.Cut(line, []byte{':'})
			return bytes.TrimSpace(name), numbers
		},
		wanted: func(string) bool { return true },
	}, err
}

func (s *deviceSource) sample(tick Tick) error {
	content, err := s.read()
	if err != nil {
		return err
	}
	s.reads++
	var storage [12]uint64
	numbers, present := storage[:s.columns[len(s.columns)-1].index+1], 0
	for len(content) > 0 {
		var line []byte
		line, content = nextLine(content)
		if name, rest := s.split(line); parseNumbers(numbers, rest) {
			s.observe(s.device(name), tick, numbers)
			present++
		}
	}
	if present < len(s.devices) {
		maps.DeleteFunc(s.devices, func(_ string, d *device) bool { return d.lastRead != s.reads })
	}
	return nil
}

func (s *deviceSource) observe(d *device, tick Tick, numbers []uint64) {
	d.lastRead = s.reads
	for i := range d.counters {
		d.active = d.active || d.counters[i].known && d.counters[i].last != numbers[s.columns[i].index]
	}
	if !d.active {
		tick = Tick{}
	}
	for i := range d.counters {
		d.counters[i].observe(tick, numbers[s.columns[i].index])
	}
}

func (s *deviceSource) device(name []byte) *device {
	d := s.devices[string(name)]
	if d == nil {
		d = &device{}
		if s.wanted(string(name)) {
			for _, column := range s.columns {
				d.counters = append(d.counters, s.table.counter("", column.metric, proto.Labels("device", string(name)), column.unit))
			}
		}
		s.devices[string(name)] = d
	}
	return d
}
