package node

// maxOpenFiles bounds the descriptors that partitions hold.
const maxOpenFiles = 1024

// descriptorShares divides a process's descriptors, so that clients cannot take
// those that the disk needs.
type descriptorShares struct{ files, connections int32 }

// shareDescriptors leaves as many spare as it gives to files. They are for
// listeners, peers, and the files and directories that are in use at the moment.
func shareDescriptors(limit int32) descriptorShares {
	files := min(maxOpenFiles, limit/4)
	return descriptorShares{files: files, connections: limit - 2*files}
}
