package node

import "github.com/minnow/minnow/internal/platform/vfs"

// maxOpenFiles bounds the descriptors that partitions hold.
const maxOpenFiles = 1024

// descriptorShares divides a process's descriptors, so that clients cannot take
// those that the disk needs.
type descriptorShares struct{ files, connections, http int32 }

// shareDescriptors leaves as many spare as it gives to files. Half of those are for HTTP
// connections, and the rest for listeners, peers, and the files and directories that
// are in use at the moment.
func shareDescriptors(limit int32) descriptorShares {
	files := min(maxOpenFiles, limit/4)
	return descriptorShares{files: files, connections: limit - 2*files, http: files / 2}
}

// HTTPDescriptors returns how many HTTP connections the process has descriptors for.
func HTTPDescriptors() int32 { return shareDescriptors(vfs.DescriptorLimit()).http }
