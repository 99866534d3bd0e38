package quorum

import (
	"errors"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// bbolt commits by syncing a transaction's pages, and then writing the meta page
// that points to them. It takes turns between two meta pages. If one of the two is
// garbled, and the other is that of transaction N, the garbled one was either:
//
//   - that of N-1, and nothing is lost;
//   - that of N+1, which was committed and may have been acknowledged; or
//   - that of N+1, torn by a power cut, so that nobody was told of it.
//
// The other pages tell which. Every transaction writes a new root page,
// which holds the head and so the transaction's id. A root of N+1 means that its
// pages were written, and its state is taken: that is right in the last two cases
// alike, since a transaction that was never acknowledged may be whole or absent.
// Without such a root, the state of N is taken only if that of N-1 is still whole,
// because N+1 would have reused its pages. Anything else may have lost a committed
// transaction, and is refused.

// WasSalvaged reports whether OpenBolt had to write a store's file again for a garbled meta page.
func WasSalvaged(store Store) bool {
	opened, isBolt := store.(*boltStore)
	return isBolt && opened.wasSalvaged
}

// salvage returns the last state that was written to a file with one sound meta page.
func (b *boltStore) salvage(data, meta []byte) (State, error) {
	last := uint64At(meta, metaTransactionAt)
	roots, err := b.findRoots(data)
	if err != nil {
		return State{}, err
	}
	// Most damage leaves this field of the garbled page as it was.
	garbledTransaction := uint64At(data, (last+1)%2*pageBytes+pageHeaderBytes+metaTransactionAt)
	switch next := roots[last+1]; {
	case len(next) == 1:
		if state, err := b.stateAt(data, next[0], last+1); err == nil {
			return state, nil
		}
	case len(next) == 0 && garbledTransaction != last+1 && b.isWhole(data, roots[last-1], last-1):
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
		// The state bucket is the last, and is small enough to lie within the root page.
		// Only that is read, since the pages of the others may have been reused.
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

// isWhole reports whether a transaction's state can be read from one of roots.
func (b *boltStore) isWhole(data []byte, roots []uint64, transaction uint64) bool {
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
