package metrics

import (
	"context"
	"os"
	"runtime"
	"time"

	"github.com/minnow/minnow/broker/monitor/activity"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/platform/vfs"
)

func (s *scrape) process(version string, started time.Time) {
	cpuSeconds, memoryBytes := activity.ProcessUsage()
	s.emit(gauge("build_info", "Always 1.", "version"), 1, version)
	s.count(gauge("process_start_time_seconds", "When the process began to serve, in seconds since 1970."), started.Unix())
	s.emit(counter("process_cpu_seconds_total", "Processor time, user and system."), cpuSeconds)
	s.count(gauge("process_resident_memory_bytes", "Resident memory on Linux, and elsewhere what the Go runtime holds."), memoryBytes)
	s.count(gauge("process_goroutines", "Goroutines."), int64(runtime.NumGoroutine()))
	if open, err := os.ReadDir("/proc/self/fd"); err == nil {
		s.count(gauge("process_open_fds", "Open file descriptors."), int64(len(open)))
		s.count(gauge("process_max_fds", "The limit on file descriptors."), int64(vfs.DescriptorLimit()))
	}
}

// diskStall reports whether the node's disk has stopped answering.
func (s *scrape) diskStall(ctx context.Context, n *node.Node) bool {
	state := n.CheckDisk(ctx)
	s.flag(gauge("disk_stalled", "1 while the disk has not answered for 2 s or more."), state.Waited > 0)
	return state.Waited > 0
}

func (s *scrape) disk(n *node.Node) {
	syncs := gauge("fsync_duration_seconds", "Time to make a partition or the metadata log durable.", "log")
	s.histogram(syncs, &n.Recorder().MetadataSyncs, "metadata")
	state := n.DiskState()
	s.count(gauge("disk_size_bytes", "Size of the volume that holds the data directory."), state.VolumeTotalBytes)
	s.count(gauge("disk_free_bytes", "Free space on that volume."), state.VolumeFreeBytes)
	s.flag(gauge("disk_full", "1 while producers are refused for lack of space."), state.Full)
	if state.BudgetBytes > 0 {
		s.count(gauge("disk_budget_bytes", "The disk budget."), state.BudgetBytes)
		s.count(gauge("disk_budget_used_bytes", "What the data directory takes of the disk budget."), state.UsedBytes)
	}
	if !n.IsBroker() {
		return
	}
	s.histogram(syncs, &n.Recorder().Syncs, "partition")
	s.count(counter("disk_refused_batches_total", "Batches refused for lack of space."), state.RefusedBatches)
	drops := n.Evictor().Drops()
	dropped := counter("disk_dropped_records_total", "Records dropped to make room, by whether the uplink had forwarded them.", "forwarded")
	s.count(dropped, drops.Forwarded.Offsets, "true")
	s.count(dropped, drops.Unforwarded.Offsets, "false")
}
