package sample

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millisight/agent/target"
	"millisight/proto"
)

// fixture stands in for /proc and /sys.
type fixture struct {
	t      *testing.T
	config Config
	table  *Table
}

func newFixture(t *testing.T) *fixture {
	return &fixture{t, Config{Proc: t.TempDir(), Sys: t.TempDir()}, newTable("h")}
}

func (f *fixture) write(root, name, content string) {
	f.t.Helper()
	path := filepath.Join(root, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		f.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		f.t.Fatal(err)
	}
}

// tick samples over half a second, and returns the values by "metric labels".
func (f *fixture) tick(s source) map[string]float64 {
	f.t.Helper()
	if err := s.sample(Tick{Start: 1, Interval: time.Second / 2, Elapsed: time.Second / 2}); err != nil {
		f.t.Fatal(err)
	}
	var batch proto.Batch
	f.table.Flush(&batch)
	values := map[string]float64{}
	for _, series := range batch.Series {
		values[strings.TrimSpace(series.Metric+" "+series.Labels)] = series.Points[0].Value
	}
	return values
}

func (f *fixture) open(open func(Config, *Table) (source, error)) source {
	f.t.Helper()
	s, err := open(f.config, f.table)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(s.close)
	return s
}

func expect(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for key, value := range want {
		if actual, found := got[key]; !found || actual != value {
			t.Errorf("%s is %v (present: %v), want %v", key, actual, found, value)
		}
	}
}

func TestHostSources(t *testing.T) {
	page := float64(os.Getpagesize())
	for name, test := range map[string]struct {
		open  func(Config, *Table) (source, error)
		files map[string]string // # is 0 at first, and then 10
		want  map[string]float64
	}{
		"cpu": {
			openCPU, map[string]string{"stat": "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 # 0 0 5 0 0 # # 0 0\ncpu17 0 0 0 # 0 0 0 0 0 0\nintr 5\n"},
			map[string]float64{"cpu.user_pct core=0": 20, "cpu.kernel_pct core=0": 20, "cpu.steal_pct core=0": 20, "cpu.busy_pct core=0": 60, "cpu.busy_pct core=17": 0},
		},
		"memory": {
			openMemory, map[string]string{"vmstat": strings.Repeat("nr_other 1\n", 900) + "nr_dirty #\nnr_dirty_threshold 7\npgsteal_anon #\npgsteal_file #\n"},
			map[string]float64{"memory.dirty_bytes": 10 * page, "memory.reclaimed_pages_per_s": 40},
		},
		"disks": {
			openDisks, map[string]string{"diskstats": " 254       0 vda # 0 # 0 0 0 0 0 0 #0 #0 0 0 0 0\n"},
			map[string]float64{"disk.reads_per_s device=vda": 20, "disk.read_bytes_per_s device=vda": 10240, "disk.busy_pct device=vda": 20, "disk.queue_length device=vda": 0.2},
		},
		"network": {
			openNetwork, map[string]string{"net/dev": "Inter-| Receive\n face |bytes\n  eth0:# 0 0 0 0 0 0 0 #0 0 0 # 0 0 0 0\n"},
			map[string]float64{"net.received_bytes_per_s device=eth0": 20, "net.sent_bytes_per_s device=eth0": 200, "net.send_drops_per_s device=eth0": 20},
		},
		"retransmits": {
			openRetransmits, map[string]string{"net/snmp": "Ip: A\nIp: 1\nTcp: MaxConn RetransSegs InErrs\nTcp: -1 # 3\n"},
			map[string]float64{"tcp.retransmits_per_s": 20},
		},
		"listen queues": {
			openListenDrops, map[string]string{"net/netstat": "TcpExt: ListenOverflows ListenDrops\nTcpExt: 4 #\n"},
			map[string]float64{"tcp.listen_drops_per_s": 20},
		},
		"pressure": {
			openPressure, map[string]string{"pressure/io": "some avg10=0.00 total=#0000\nfull avg10=0.00 total=0\n"},
			map[string]float64{"io.pressure_pct": 20},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			set := func(n string) {
				for name, content := range test.files {
					f.write(f.config.Proc, name, strings.ReplaceAll(content, "#", n))
				}
			}
			set("0")
			s := f.open(test.open)
			f.tick(s)
			set("10")
			expect(t, f.tick(s), test.want)
		})
	}
}

func TestFrequency(t *testing.T) {
	f := newFixture(t)
	f.write(f.config.Sys, "devices/system/cpu/cpu3/cpufreq/scaling_cur_freq", "1200000\n")
	expect(t, f.tick(f.open(openFrequency)), map[string]float64{"cpu.mhz core=3": 1200})
}

func TestDevicesComeAndGoAndCountersWrap(t *testing.T) {
	f := newFixture(t)
	f.write(f.config.Sys, "class/block/sda1/partition", "1")
	set := func(reads map[string]uint64) {
		var content strings.Builder
		for name, count := range reads {
			fmt.Fprintf(&content, "8 0 %s %d 0 0 0 0 0 0 0 0 0 0\n", name, count)
		}
		f.write(f.config.Proc, "diskstats", content.String())
	}
	set(nil)
	s := f.open(openDisks)
	for i, step := range []struct {
		reads map[string]uint64
		want  map[string]float64
	}{
		{map[string]uint64{"sda": 1<<32 - 3, "sda1": 1, "loop0": 0}, nil},
		{map[string]uint64{"sda": 2, "sda1": 9, "loop0": 0, "sdb": 500}, map[string]float64{"sda": 10}}, // sda wraps, sdb appears
		{map[string]uint64{"sda": 2, "sdb": 501}, map[string]float64{"sda": 0, "sdb": 2}},
		{map[string]uint64{"sdb": 7}, nil}, // sda goes, sdb is reset
		{map[string]uint64{"sda": 900, "sdb": 8}, map[string]float64{"sdb": 2}},
	} {
		set(step.reads)
		got := map[string]float64{}
		for key, value := range f.tick(s) {
			if device, found := strings.CutPrefix(key, "disk.reads_per_s device="); found {
				got[device] = value
			}
		}
		if !maps.Equal(got, step.want) {
			t.Errorf("step %d: got %v, want %v", i, got, step.want)
		}
	}
}

func TestCgroupsWithoutProbes(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"v1": {"cpu.stat": "nr_throttled 1\nthrottled_time #0000000\n", "memory.usage_in_bytes": "4096\n", "freezer.state": "FROZEN\n"},
		"v2": {"cpu.stat": "usage_usec 5\nthrottled_usec #0000\n", "memory.current": "4096\n", "cgroup.events": "populated 1\nfrozen 1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			dir := f.config.Sys
			set := func(n string) {
				for name, content := range files {
					f.write(dir, name, strings.ReplaceAll(content, "#", n))
				}
			}
			set("0")
			s := &Sampler{config: f.config, table: f.table}
			s.SetComponents([]target.Component{{Name: "db", PIDs: []int{1 << 22}, Cgroups: target.Cgroups{CPU: dir, Memory: dir, Freezer: dir, Unified: dir}}})
			defer s.Close()
			f.tick(s.components[0])
			set("10")
			expect(t, f.tick(s.components[0]), map[string]float64{"memory.cgroup_bytes": 4096, "cpu.frozen_pct": 100})

			// 100 ms of throttling, booked at its end, is the last two of three ticks spent waiting.
			waits := &s.components[0].threads.waits
			waits.releaseAll()
			var batch proto.Batch
			f.table.Flush(&batch)
			for i, runnable := range []time.Duration{0, 0, 3 * interval, 0} {
				if i == 3 {
					set("20")
				}
				tick := Tick{Start: proto.Time(i) * proto.Time(interval), Interval: interval, Elapsed: interval}
				waits.begin(tick)
				waits.add(runnable)
				waits.end(tick)
			}
			s.Finish()
			f.table.Flush(&batch)
			for metric, want := range map[string][]float64{metricRunQueue: {100, 0, 0, 0}, metricThrottled: {0, 100, 100, 0}} {
				if got := pointsOf(&batch, metric); !slices.EqualFunc(got, want, func(p proto.Point, v float64) bool { return p.Value == v }) {
					t.Errorf("%s is %v, want %v", metric, got, want)
				}
			}
		})
	}
}

func FuzzSources(f *testing.F) {
	f.Add("cpu0 1 2 3 4 5 6 7 8\nnr_dirty 4\nTcp: RetransSegs\nTcp: 4\n")
	f.Add("8 0 sda 1 2 3 4 5 6 7 8 9 10 11\neth0:1 2 3 4 5 6 7 8 9 10 11 12\n")
	f.Fuzz(func(t *testing.T, content string) {
		x := newFixture(t)
		for _, name := range []string{"stat", "vmstat", "diskstats", "net/dev", "net/snmp", "net/netstat"} {
			x.write(x.config.Proc, name, content)
		}
		for _, open := range []func(Config, *Table) (source, error){openCPU, openMemory, openDisks, openNetwork, openRetransmits, openListenDrops} {
			s := x.open(open)
			x.tick(s)
			for key, value := range x.tick(s) {
				if !(value >= 0) {
					t.Errorf("%s is %v", key, value)
				}
			}
		}
	})
}
