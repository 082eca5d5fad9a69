package sample

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"strings"

	"millisight/proto"
)

// cpuSource reads /proc/stat, whose lines are
//
//	cpu0 user nice system idle iowait irq softirq steal guest guest_nice
//
// in steps of 10 ms. That is coarse for one tick, so with eBPF the scheduler gives the busy time.
type cpuSource struct {
	*file
	table     *Table
	givesBusy bool
	cores     map[string]*coreCounters
}

type coreCounters struct{ busy, user, kernel, steal counter }

func openCPU(config Config, table *Table) (source, error) {
	f, err := openFile(config.Proc, "stat")
	return &cpuSource{f, table, config.Probes == nil, map[string]*coreCounters{}}, err
}

func (s *cpuSource) sample(tick Tick) error {
	content, err := s.read()
	for bytes.HasPrefix(content, []byte("cpu")) {
		var line []byte
		line, content = nextLine(content)
		name, line := nextField(line)
		var times [8]uint64
		if len(name) == len("cpu") || !parseNumbers(times[:], line) {
			continue
		}
		core := s.core(name[len("cpu"):])
		user, kernel, steal := times[0]+times[1], times[2]+times[5]+times[6], times[7]
		core.user.observe(tick, user)
		core.kernel.observe(tick, kernel)
		core.steal.observe(tick, steal)
		if s.givesBusy {
			core.busy.observe(tick, user+kernel+steal)
		}
	}
	return err
}

func (s *cpuSource) core(number []byte) *coreCounters {
	core := s.cores[string(number)]
	if core == nil {
		share := func(metric string) counter {
			c := s.table.counter("", metric, proto.Labels("core", string(number)), jiffiesToPercent)
			c.ceiling = 100
			return c
		}
		core = &coreCounters{share("cpu.busy_pct"), share("cpu.user_pct"), share("cpu.kernel_pct"), share("cpu.steal_pct")}
		s.cores[string(number)] = core
	}
	return core
}

// frequencySource reads each core's cpufreq, which is in kHz.
type frequencySource []coreFrequency

type coreFrequency struct {
	*file
	mhz *Series
}

func openFrequency(config Config, table *Table) (source, error) {
	cores, _ := filepath.Glob(filepath.Join(config.Sys, "devices/system/cpu/cpu[0-9]*")) // the pattern is valid
	var s frequencySource
	for _, dir := range cores {
		if f := openOptional(dir, "cpufreq/scaling_cur_freq"); f != nil {
			s = append(s, coreFrequency{f, table.Series("", "cpu.mhz", proto.Labels("core", strings.TrimPrefix(filepath.Base(dir), "cpu")))})
		}
	}
	if len(s) == 0 {
		return nil, fs.ErrNotExist
	}
	return s, nil
}

func (s frequencySource) sample(tick Tick) error {
	for _, core := range s {
		if kHz, online := core.number(); online && kHz > 0 {
			core.mhz.Add(tick, float64(kHz/1000))
		}
	}
	return nil
}

func (s frequencySource) close() {
	for _, core := range s {
		core.close()
	}
}
