package node

import (
	"context"
	"errors"
	"os"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir/space"
	"github.com/minnow/minnow/metadata/quorum"
)

// metadataStepBytes is how much of the reserve a transaction gets at a time.
const metadataStepBytes = 64 << 10

// guardedStore brings the metadata file, which bbolt writes by itself, under the
// guard of the data directory's space.
type guardedStore struct {
	quorum.Store
	guard *space.Limiter
	path  string
	// taken is the space that the file has been charged for.
	taken int64
}

func guardStore(store quorum.Store, guard *space.Limiter, path string) quorum.Store {
	s := &guardedStore{Store: store, guard: guard, path: path}
	s.taken = s.size()
	return s
}

func (s *guardedStore) Save(change quorum.State) error {
	err := s.Store.Save(change)
	for errors.Is(err, quorum.ErrNoSpace) && s.guard.UseLastReserve(metadataStepBytes) {
		err = s.Store.Save(change)
	}
	size := s.size()
	s.guard.Charge(size - s.taken)
	s.taken = size
	return err
}

func (s *guardedStore) size() int64 {
	info, err := os.Stat(s.path)
	if err != nil {
		return s.taken
	}
	return vfs.Blocks(info.Size())
}

// DiskReport is the report "disk": how full a broker's data directory is, and what it has dropped.
type DiskReport struct {
	space.State
	Dropped replica.Drops `json:"dropped"`
}

func (n *Node) reportDisk() {
	n.Report(report.DiskName, func(context.Context) (any, error) {
		return DiskReport{State: n.storage.guard.State(), Dropped: n.replicas.Drops()}, nil
	})
}
