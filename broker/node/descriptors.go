package node

import "github.com/minnow/minnow/internal/platform/vfs"

const (
	// maxOpenFiles limits the file descriptors that the logs keep open. A file that has unsynced writes
	// must be synced before it is closed, so this is far above the number of busy partitions.
	maxOpenFiles = 1 << 16
	// maxOtherDescriptors limits those that are kept for all but the logs and Kafka clients.
	maxOtherDescriptors = 1024
)

// descriptorShares divides the file descriptors of the process, so that client connections cannot take
// those that the logs need.
type descriptorShares struct{ files, connections, http int32 }

// shareDescriptors gives the logs their share, and keeps some more away from Kafka clients. Half
// of that reserve is for HTTP connections. The rest is for listeners, peers, and files that are open
// only briefly.
func shareDescriptors(limit int32) descriptorShares {
	files := min(maxOpenFiles, limit/4)
	other := min(maxOtherDescriptors, files)
	return descriptorShares{files: files, connections: limit - files - other, http: other / 2}
}

// HTTPDescriptors returns how many HTTP connections the process has descriptors for.
func HTTPDescriptors() int32 { return shareDescriptors(vfs.DescriptorLimit()).http }
