package sample

import (
	"io/fs"
	"path/filepath"
)

// totalsSource reads one growing total from each of some files.
type totalsSource []fileTotal

type fileTotal struct {
	*file
	// key precedes the total.
	key     string
	counter counter
}

// pressureTotals reads PSI files, whose first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=µs".
func pressureTotals(table *Table, component string, path func(resource string) string) (s totalsSource) {
	for _, resource := range []string{"cpu", "io", "memory"} {
		s = s.with(openOptional(path(resource)), "total=", table.counter(component, resource+".pressure_pct", "", microsecondsToPercent))
	}
	return s
}

func openPressure(config Config, table *Table) (source, error) {
	s := pressureTotals(table, "", func(resource string) string { return filepath.Join(config.Proc, "pressure", resource) })
	if len(s) == 0 {
		return nil, fs.ErrNotExist
	}
	return s, nil
}

// with adds f, if it exists and has the total.
func (s totalsSource) with(f *file, key string, c counter) totalsSource {
	content, _ := f.read()
	if _, found := valueAfter(content, key); !found {
		f.close()
		return s
	}
	return append(s, fileTotal{f, key, c})
}

// sample leaves a gap for a file that has gone, as a removed cgroup's has.
func (s totalsSource) sample(tick Tick) error {
	for i := range s {
		content, _ := s[i].read()
		total, found := valueAfter(content, s[i].key)
		if found {
			s[i].counter.observe(tick, total)
		}
		s[i].counter.known = found
	}
	return nil
}

func (s totalsSource) close() {
	for _, total := range s {
		total.close()
	}
}
