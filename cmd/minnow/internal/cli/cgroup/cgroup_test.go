package cgroup

import (
	"testing"
	"testing/fstest"
)

func TestTheLowestLimitAboveTheProcessCounts(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"not Linux": {nil, 0},
		"no limit":  {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, 0},
		"a systemd slice": {map[string]string{
			"proc/self/cgroup":                                   "0::/edge.slice/minnow.service\n",
			"sys/fs/cgroup/edge.slice/memory.max":                "100\n",
			"sys/fs/cgroup/edge.slice/minnow.service/memory.max": "200\n",
		}, 100},
		"throttled before it is killed": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "200\n", "sys/fs/cgroup/memory.high": "150\n",
		}, 150},
		"a version 1 container": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/abc\n0::/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "300\n",
		}, 300},
		"version 1 without a limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, 0},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := MemoryLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
