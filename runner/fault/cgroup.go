//go:build linux

package fault

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"millisight/runner/fault/process"
)

// Cgroup is a control group made by the caller, in each hierarchy that faults
// use: version 2, and the cpu and freezer controllers of version 1.
type Cgroup struct {
	// These are folders, empty where the hierarchy is not mounted.
	unified, cpuV1, freezerV1 string
}

// NewCgroup makes a cgroup at the top of the hierarchies. It needs root, and
// fails if the name is taken.
func NewCgroup(name string) (*Cgroup, error) {
	if name != filepath.Base(name) {
		return nil, fmt.Errorf("make cgroup %q: the name must not be a path", name)
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return nil, fmt.Errorf("make cgroup %s: %w", name, err)
	}
	c := &Cgroup{}
	for _, mount := range mounts {
		for _, folder := range c.foldersIn(mount) {
			path := filepath.Join(mount.MountPoint, name)
			if !slices.Contains(c.folders(), path) { // Controllers may share a mount.
				if err := os.Mkdir(path, 0o755); err != nil {
					return nil, errors.Join(fmt.Errorf("make cgroup: %w", err), c.Remove())
				}
			}
			*folder = path
		}
	}
	if len(c.folders()) == 0 {
		return nil, fmt.Errorf("make cgroup %s: no cgroup file system is mounted", name)
	}
	return c, nil
}

// foldersIn returns the fields, not yet set, that belong below mount.
func (c *Cgroup) foldersIn(mount *procfs.MountInfo) []*string {
	var folders []*string
	if mount.FSType == "cgroup2" && c.unified == "" {
		folders = append(folders, &c.unified)
	}
	for controller, folder := range map[string]*string{"cpu": &c.cpuV1, "freezer": &c.freezerV1} {
		if _, ok := mount.SuperOptions[controller]; ok && mount.FSType == "cgroup" && *folder == "" {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (c *Cgroup) folders() []string {
	folders := slices.DeleteFunc([]string{c.unified, c.cpuV1, c.freezerV1}, func(s string) bool { return s == "" })
	slices.Sort(folders)
	return slices.Compact(folders)
}

// Add moves a process that the caller started, and its descendants, into c.
func (c *Cgroup) Add(pid int) error {
	if pid == os.Getpid() {
		return errors.New("a process cannot put itself in a cgroup for faults")
	}
	// A process may fork while it is being moved, so look again until none is new.
	for moved := map[int]bool{}; ; {
		tree, err := process.Tree(pid)
		tree = slices.DeleteFunc(tree, func(member int) bool { return moved[member] })
		if err != nil || len(tree) == 0 {
			return err
		}
		for _, member := range tree {
			if err := c.move(member); err != nil {
				return err
			}
			moved[member] = true
		}
	}
}

func (c *Cgroup) move(pid int) error {
	for _, folder := range c.folders() {
		err := writeControl(filepath.Join(folder, "cgroup.procs"), strconv.Itoa(pid))
		if err != nil && !process.IsGone(err) {
			return fmt.Errorf("move process %d: %w", pid, err)
		}
	}
	return nil
}

// Remove removes c, whose processes must have exited.
func (c *Cgroup) Remove() (failures error) {
	for _, folder := range c.folders() {
		if err := os.Remove(folder); !errors.Is(err, os.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func readControl(path string) (string, error) {
	value, err := os.ReadFile(path)
	return strings.TrimSpace(string(value)), err
}

// writeControl writes a control file, and never creates one.
func writeControl(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
