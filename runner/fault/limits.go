//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// Freeze freezes a cgroup, with version 2's freezer if there is one.
type Freeze struct {
	Cgroup *Cgroup
}

func (f Freeze) order() (order, error) {
	if c := f.Cgroup; c.unified != "" {
		return order{Settings: settings{{filepath.Join(c.unified, "cgroup.freeze"), "1"}}}, nil
	} else if c.freezerV1 != "" {
		return order{Settings: settings{{filepath.Join(c.freezerV1, "freezer.state"), "FROZEN"}}}, nil
	}
	return order{}, errors.New("no cgroup freezer is mounted")
}

// Quota lets a cgroup use Runtime of CPU time in each Period. The kernel takes
// a Runtime of 1 ms or more and a Period of up to 1 s; those extremes throttle
// a busy server within a few requests.
type Quota struct {
	Cgroup          *Cgroup
	Runtime, Period time.Duration
}

func (q Quota) order() (order, error) {
	runtime := strconv.FormatInt(q.Runtime.Microseconds(), 10)
	period := strconv.FormatInt(q.Period.Microseconds(), 10)
	if folder := q.Cgroup.cpuV1; folder != "" {
		return order{Settings: settings{
			{filepath.Join(folder, "cpu.cfs_period_us"), period},
			{filepath.Join(folder, "cpu.cfs_quota_us"), runtime},
		}}, nil
	}
	limit := filepath.Join(q.Cgroup.unified, "cpu.max")
	if _, err := os.Stat(limit); err != nil || q.Cgroup.unified == "" {
		return order{}, errors.New("the cpu controller is off: add it to the top cgroup.subtree_control")
	}
	return order{Settings: settings{{limit, runtime + " " + period}}}, nil
}

// settings are values for control files, written in order and restored in reverse.
type settings []struct{ Path, Value string }

func (s settings) hold(ctx context.Context, d time.Duration) (Interval, error) {
	before := slices.Clone(s)
	for i := range before {
		var err error
		if before[i].Value, err = readControl(before[i].Path); err != nil {
			return Interval{}, err
		}
	}
	slices.Reverse(before)
	return holdBetween(ctx, d, s.write, before.write)
}

func (s settings) write() (failures error) {
	for _, setting := range s {
		if err := writeControl(setting.Path, setting.Value); err != nil {
			failures = errors.Join(failures, fmt.Errorf("set %q: %w", setting.Value, err))
		}
	}
	return failures
}
