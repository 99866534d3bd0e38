package datadir

import (
	"os"
	"path/filepath"
)

// NodeIDOf returns the node whose data directory is at path, without locking or
// changing it. It returns false if there is none that can be read.
func NodeIDOf(path string) (int32, bool) {
	file, err := os.ReadFile(filepath.Join(path, identityName))
	if err != nil {
		return 0, false
	}
	found, err := decodeIdentity(file)
	if err != nil {
		return 0, false
	}
	return found.NodeID, true
}
