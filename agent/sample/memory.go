package sample

import "os"

// memorySource reads /proc/vmstat, whose lines are "name count". It has what
// /proc/meminfo would add, in pages.
type memorySource struct {
	*file
	byName  map[string]*memoryMetric
	metrics []*memoryMetric
}

// memoryMetric is the sum of one or more lines.
type memoryMetric struct {
	counter
	level bool
	sum   uint64
}

func openMemory(config Config, table *Table) (source, error) {
	f, err := openFile(config.Proc, "vmstat")
	s := &memorySource{file: f, byName: map[string]*memoryMetric{}}
	add := func(metric string, level bool, unit int, lines ...string) {
		m := &memoryMetric{counter: table.counter("", metric, "", float64(unit)), level: level}
		s.metrics = append(s.metrics, m)
		for _, name := range lines {
			s.byName[name] = m
		}
	}
	page := os.Getpagesize()
	add("memory.free_bytes", true, page, "nr_free_pages")
	add("memory.used_bytes", true, page, "nr_anon_pages")
	add("memory.cached_bytes", true, page, "nr_file_pages")
	add("memory.dirty_bytes", true, page, "nr_dirty")
	add("memory.writeback_bytes", true, page, "nr_writeback")
	add("memory.faults_per_s", false, 1, "pgfault")
	add("memory.major_faults_per_s", false, 1, "pgmajfault")
	add("memory.reclaimed_pages_per_s", false, 1, "pgsteal_anon", "pgsteal_file")
	add("memory.swapped_pages_per_s", false, 1, "pswpin", "pswpout")
	return s, err
}

func (s *memorySource) sample(tick Tick) error {
	content, err := s.read()
	if err != nil {
		return err
	}
	for len(content) > 0 {
		var line []byte
		line, content = nextLine(content)
		name, count := nextField(line)
		if metric := s.byName[string(name)]; metric != nil && len(count) > 0 {
			metric.sum += parseNumber(count[1:])
		}
	}
	for _, metric := range s.metrics {
		if metric.level {
			metric.Add(tick, float64(metric.sum)*metric.unit)
		} else {
			metric.observe(tick, metric.sum)
		}
		metric.sum = 0
	}
	return nil
}
