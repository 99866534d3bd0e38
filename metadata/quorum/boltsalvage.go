package quorum

import (
	"errors"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// bbolt commits by syncing a transaction's pages, and then writing a meta page that points to
// them. It alternates between two meta pages. If one is corrupt and the other belongs to
// transaction N, the corrupt one belonged to:
//
//   - transaction N-1, so nothing is lost; or
//   - transaction N+1, which was committed and may have been acknowledged; or
//   - transaction N+1, which a power cut interrupted before it was acknowledged.
//
// The other pages show which case applies. Every transaction writes a new root page, which
// contains the head and so the transaction's id. If there is a root for N+1, its pages were
// written, and its state is used. That is correct in both of the last two cases, because an
// unacknowledged transaction may be either kept or dropped. If there is no such root, the state
// of N is used only if the state of N-1 is still readable, because N+1 would have reused its
// pages. In any other case a committed transaction may have been lost, and the file is reported
// as corrupt.

// WasSalvaged reports whether OpenBolt rewrote the store's file because of a corrupt meta page.
func WasSalvaged(store Store) bool {
	opened, isBolt := store.(*boltStore)
	return isBolt && opened.wasSalvaged
}

// salvage returns the last state written to a file that has only one valid meta page.
func (b *boltStore) salvage(data, meta []byte) (State, error) {
	last := uint64At(meta, metaTransactionAt)
	roots, err := b.findRoots(data)
	if err != nil {
		return State{}, err
	}
	// Most corruption leaves this field of the corrupt page intact.
	garbledTransaction := uint64At(data, (last+1)%2*pageBytes+pageHeaderBytes+metaTransactionAt)
	switch next := roots[last+1]; {
	case len(next) == 1:
		if state, err := b.stateAt(data, next[0], last+1); err == nil {
			return state, nil
		}
	case len(next) == 0 && garbledTransaction != last+1 && b.isReadable(data, roots[last-1], last-1):
		return b.stateAt(data, uint64At(meta, metaRootAt), last)
	}
	return State{}, corrupt("a meta page fails its checksum, and transaction %d may have been committed and cannot be read", last+1)
}

// findRoots returns the root pages, in use or not, by the transaction that wrote them.
func (b *boltStore) findRoots(data []byte) (map[uint64][]uint64, error) {
	roots := make(map[uint64][]uint64)
	for id := uint64(2); id < uint64(len(data)/pageBytes); id++ {
		page := data[id*pageBytes:][:pageBytes]
		const buckets = 3
		if uint64At(page, 0) != id || uint16At(page, 8) != leafPage || uint16At(page, 10) != buckets {
			continue
		}
		// The state bucket is the last of the three, and is small enough to be stored inside
		// the root page. Read only that one, because the pages of the others may have been
		// reused.
		file := newBoltFile(data, uint64(len(data)/pageBytes))
		if _, err := file.checkLeafElement(page[pageHeaderBytes+(buckets-1)*elementBytes:], ""); err != nil {
			continue
		}
		switch writtenBy, _, err := b.decodeHead(file.value(stateBucket, []byte(headKey))); {
		case err == nil:
			roots[writtenBy] = append(roots[writtenBy], id)
		case !errors.Is(err, vfs.ErrCorrupt):
			return nil, err
		}
	}
	return roots, nil
}

func (b *boltStore) stateAt(data []byte, root, transaction uint64) (State, error) {
	file := newBoltFile(data, uint64(len(data)/pageBytes))
	if _, err := file.checkTree(root, ""); err != nil {
		return State{}, err
	}
	return b.readState(file.value, transaction)
}

// isReadable reports whether a transaction's state can be read from one of roots.
func (b *boltStore) isReadable(data []byte, roots []uint64, transaction uint64) bool {
	if transaction == emptyFileTransaction {
		// bbolt's own first root is an empty leaf, on the page that the next write would take.
		const root = 3
		page := data[root*pageBytes:]
		return uint64At(page, 0) == root && uint16At(page, 8) == leafPage && uint16At(page, 10) == 0
	}
	for _, root := range roots {
		if _, err := b.stateAt(data, root, transaction); err == nil {
			return true
		}
	}
	return false
}
