// Package cgroup finds the memory limit that Linux has put on this process.
package cgroup

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// unlimited is below the huge number with which version 1 says "no limit".
const unlimited = 1 << 50

// MemoryLimit returns the lowest limit of the process's cgroup and those above
// it, or 0 if there is none. The root is that of the file system.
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

// lowestAlong goes up to the mount itself, which in a container is the group,
// whatever path the kernel gives for it.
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
