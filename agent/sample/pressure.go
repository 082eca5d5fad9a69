package sample

import (
	"io/fs"
	"path/filepath"
)

// pressureSource reads PSI files, whose first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=µs".
type pressureSource []pressureFile

type pressureFile struct {
	*file
	counter counter
}

func newPressureSource(table *Table, component string, path func(resource string) string) (s pressureSource) {
	for _, resource := range []string{"cpu", "io", "memory"} {
		if f := openOptional(path(resource)); f != nil {
			s = append(s, pressureFile{f, table.counter(component, resource+".pressure_pct", "", microsecondsToPercent)})
		}
	}
	return s
}

func openPressure(config Config, table *Table) (source, error) {
	s := newPressureSource(table, "", func(resource string) string { return filepath.Join(config.Proc, "pressure", resource) })
	if len(s) == 0 {
		return nil, fs.ErrNotExist
	}
	return s, nil
}

// sample leaves a gap for a file that cannot be read, as when PSI is off or a cgroup has gone.
func (s pressureSource) sample(tick Tick) error {
	for i := range s {
		content, _ := s[i].read()
		total, found := valueAfter(content, "total=")
		if found {
			s[i].counter.observe(tick, total)
		}
		s[i].counter.known = found
	}
	return nil
}

func (s pressureSource) close() {
	for _, f := range s {
		f.close()
	}
}
