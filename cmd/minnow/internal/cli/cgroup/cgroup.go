// Package cgroup finds the memory limit that Linux has put on this process.
package cgroup

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// unlimited is the threshold above which a value means no limit. cgroup v1 uses a huge number for that.
const unlimited = 1 << 50

// MemoryLimit returns the lowest memory limit of the process's cgroup and its ancestors, or
// 0 if there is none. root is the root of the file system.
func MemoryLimit(root fs.FS) int64 {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // Other systems have no such file.
	lowest := int64(unlimited)
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			lowest = min(lowest, lowestAlong(root, "sys/fs/cgroup", fields[2], "memory.max", "memory.high"))
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			lowest = min(lowest, lowestAlong(root, "sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes"))
		}
	}
	return lowest % unlimited
}

// lowestAlong returns the lowest limit in a group and its ancestors. It includes the mount
// point itself, because in a container that is the process's group, whatever path the
// kernel reports.
func lowestAlong(root fs.FS, mount, group string, names ...string) int64 {
	lowest := int64(unlimited)
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		for _, name := range names {
			text, _ := fs.ReadFile(root, path.Join(mount, group, name))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				lowest = min(lowest, limit)
			}
		}
		if group == "/" {
			return lowest
		}
	}
}
