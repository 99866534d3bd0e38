package datadir

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// formatVersion is the version of the format of every file in the directory. It only rises.
const formatVersion = 2

// identity is stored as checksummed JSON.
type identity struct {
	Format int   `json:"format"`
	NodeID int32 `json:"nodeId"`
	// ClusterID is empty unless one was configured at the first start. The id in the metadata takes
	// precedence.
	ClusterID   string `json:"clusterId,omitempty"`
	RaftID      uint64 `json:"raftId"`
	DirectoryID []byte `json:"directoryId"`
}

const directoryIDBytes = 16

func newIdentity(want OpenOptions) identity {
	directoryID := make([]byte, directoryIDBytes)
	_, _ = rand.Read(directoryID) // It never fails.
	return identity{
		Format:    formatVersion,
		NodeID:    want.NodeID,
		ClusterID: want.ClusterID,
		// Raft reserves zero and the highest ids.
		RaftID:      1 + mathrand.Uint64N(math.MaxInt64),
		DirectoryID: directoryID,
	}
}

func (i *identity) encode() []byte {
	payload, err := json.Marshal(i)
	if err != nil {
		panic(err) // Every field is of a type that JSON can hold.
	}
	return vfs.AddChecksum(payload)
}

// decodeIdentity returns errors that continue the words "data directory PATH".
func decodeIdentity(file []byte) (*identity, error) {
	payload, err := vfs.VerifyChecksum(file)
	if err != nil {
		return nil, unreadableIdentity(err)
	}
	// A newer format may have changed any field but this one.
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(payload, &version) == nil && version.Format > formatVersion {
		return nil, fmt.Errorf("has format %d, and this Minnow reads formats up to %d: run a newer Minnow", version.Format, formatVersion)
	}
	var i identity
	if json.Unmarshal(payload, &i) != nil || i.Format < 1 || i.RaftID == 0 || len(i.DirectoryID) != directoryIDBytes {
		return nil, unreadableIdentity(vfs.ErrCorrupt)
	}
	return &i, nil
}

func unreadableIdentity(cause error) error {
	return fmt.Errorf("has an unreadable %s (%w)", identityName, cause)
}

// check returns errors that continue the words "data directory PATH".
func (i *identity) check(want OpenOptions) error {
	if i.NodeID != want.NodeID {
		return fmt.Errorf("belongs to node %d, not node %d: set node.id=%d or pass another --data-dir", i.NodeID, want.NodeID, i.NodeID)
	}
	if i.ClusterID != "" && want.ClusterID != "" && i.ClusterID != want.ClusterID {
		return fmt.Errorf("belongs to cluster %q, not cluster %q: correct the cluster id or pass another --data-dir", i.ClusterID, want.ClusterID)
	}
	return nil
}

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
