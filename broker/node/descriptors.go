package node

import "github.com/minnow/minnow/internal/platform/vfs"

// maxOpenFiles limits the file descriptors that the logs keep open.
const maxOpenFiles = 1024

// descriptorShares divides the file descriptors of the process, so that client connections cannot take
// those that the logs need.
type descriptorShares struct{ files, connections, http int32 }

// shareDescriptors gives the logs their share, and keeps as many again away from Kafka clients. Half
// of that reserve is for HTTP connections. The rest is for listeners, peers, and files that are open
// only briefly.
func shareDescriptors(limit int32) descriptorShares {
	files := min(maxOpenFiles, limit/4)
	return descriptorShares{files: files, connections: limit - 2*files, http: files / 2}
}

// HTTPDescriptors returns how many HTTP connections the process has descriptors for.
func HTTPDescriptors() int32 { return shareDescriptors(vfs.DescriptorLimit()).http }
