package target

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// Cgroups holds the directories of a component's cgroups. One is empty if the
// component has none of its own for that purpose.
type Cgroups struct {
	CPU, Memory, Freezer string
	// Unified is the cgroup v2 directory, whichever controllers it has.
	Unified string
}

// cgroupMounts lists the mounted hierarchies, v1 and v2.
type cgroupMounts []*procfs.MountInfo

func findCgroupMounts(self procfs.Proc) cgroupMounts {
	mounts, _ := self.MountInfo() // with none, components simply have no cgroups
	return slices.DeleteFunc(mounts, func(m *procfs.MountInfo) bool { return m.FSType != "cgroup" && m.FSType != "cgroup2" })
}

// relative turns a cgroup's directory, or its path however written, into the form of /proc/PID/cgroup.
func (m cgroupMounts) relative(path string) string {
	path = filepath.Join("/", path)
	relative, longest := path, 0
	for _, mount := range m {
		if rest, found := strings.CutPrefix(path+"/", mount.MountPoint+"/"); found && len(mount.MountPoint) > longest {
			relative, longest = filepath.Join(mount.Root, rest), len(mount.MountPoint)
		}
	}
	return relative
}

// directory returns where a process's cgroup for a controller is, or with "" its v2 one.
func (m cgroupMounts) directory(cgroups []procfs.Cgroup, controller string) string {
	i := slices.IndexFunc(cgroups, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, controller) })
	if i < 0 {
		controller, i = "", slices.IndexFunc(cgroups, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	}
	if i < 0 {
		return ""
	}
	for _, mount := range m {
		_, hasController := mount.SuperOptions[controller]
		rest, inside := strings.CutPrefix(cgroups[i].Path+"/", strings.TrimSuffix(mount.Root, "/")+"/")
		if inside && (hasController || controller == "" && mount.FSType == "cgroup2") {
			return filepath.Join(mount.MountPoint, rest)
		}
	}
	return ""
}

// own returns a process's cgroups, less those that it shares with the agent:
// their totals are not its alone. A shared quota still throttles it.
func (m cgroupMounts) own(process, agent []procfs.Cgroup) Cgroups {
	own := func(controller string) string {
		dir := m.directory(process, controller)
		if dir == m.directory(agent, controller) || slices.ContainsFunc(m, func(mount *procfs.MountInfo) bool { return mount.MountPoint == dir }) {
			return ""
		}
		return dir
	}
	return Cgroups{CPU: m.directory(process, "cpu"), Memory: own("memory"), Freezer: own("freezer"), Unified: own("")}
}
