package node

import (
	"errors"
	"fmt"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
)

// MetadataKeys returns the keys that encrypt the node's metadata, and so its backups.
func (n *Node) MetadataKeys() quorum.Keys { return n.storage.keys }

// ClockHistory returns the data clock as it is saved, for a backup.
func (n *Node) ClockHistory() []byte { return n.clock.History() }

func adviseOnMetadata(err error) error {
	if errors.Is(err, vfs.ErrCorrupt) {
		return fmt.Errorf("%w: %s", err, datadir.MetadataAdvice)
	}
	return err
}
