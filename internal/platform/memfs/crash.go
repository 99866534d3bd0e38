package memfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorBytes = 512

// Kill ends the process that uses m, and returns the file system as the next process finds it: every
// write is there, but unsynced writes are still unsynced, and locks are free. From now on every
// operation on m fails, except Kill and PowerCut. Calling those again gives another possible result of
// the same crash.
func (m *FS) Kill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crashed = true
	m.resumeAll()
	return m.clone()
}

// Copy returns a copy of the whole disk at this instant, as a snapshot of a virtual
// machine would hold it, and leaves m running. The copy is what Kill would return:
// call PowerCut on it for a snapshot of the block device alone.
func (m *FS) Copy() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.clone()
}

func (m *FS) clone() *FS {
	copies := clones{}
	next := &FS{root: copies.of(m.root), capacity: m.capacity}
	for _, operation := range m.unsynced {
		var copied directoryOp
		for _, l := range operation {
			copied = append(copied, link{entryName{copies.of(l.directory), l.name}, copies.of(l.target)})
		}
		next.unsynced = append(next.unsynced, copied)
	}
	return next
}

// PowerCut is Kill, after which rng decides which unsynced writes survive. With a nil rng none does.
func (m *FS) PowerCut(rng *rand.Rand) *FS {
	next := m.Kill()
	next.loseUnsynced(rng)
	return next
}

// loseUnsynced drops unsynced changes as a power cut would. The file system must not be in use yet.
func (m *FS) loseUnsynced(rng *rand.Rand) {
	if rng != nil {
		lost := map[entryName]bool{}
		keepInFour := rng.IntN(5)
		for _, operation := range m.unsynced {
			if operation.touches(lost) || rng.IntN(4) >= keepInFour {
				operation.addTo(lost)
			} else {
				operation.persist()
			}
		}
	}
	m.unsynced = nil
	m.root.reboot(rng)
}

// reboot replaces what a process would see with what the disk has.
func (n *inode) reboot(rng *rand.Rand) {
	if !n.isDirectory() {
		n.edits = survivors(n.edits, rng)
		n.syncData()
		n.data = slices.Clone(n.syncedData)
		return
	}
	n.children = maps.Clone(n.syncedChildren)
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		n.children[name].reboot(rng)
	}
}

// survivors returns the parts of a file's unsynced edits that reached the disk.
func survivors(edits []edit, rng *rand.Rand) []edit {
	if rng == nil || len(edits) == 0 {
		return nil
	}
	switch rng.IntN(5) {
	case 0:
		return nil
	case 1:
		return edits
	case 2:
		return edits[:rng.IntN(len(edits))]
	case 3:
		return tornPrefix(edits, rng)
	default:
		return someSectors(edits, rng)
	}
}

func tornPrefix(edits []edit, rng *rand.Rand) []edit {
	kept := edits[:1+rng.IntN(len(edits))]
	last := &kept[len(kept)-1]
	last.data = last.data[:rng.IntN(len(last.data)+1)]
	return kept
}

// someSectors models a disk that reorders writes, under a file system that may
// record a new size before the data.
func someSectors(edits []edit, rng *rand.Rand) []edit {
	var kept []edit
	for _, change := range edits {
		if change.truncate {
			if rng.IntN(2) == 0 {
				kept = append(kept, change)
			}
			continue
		}
		for offset, data := change.offset, change.data; len(data) > 0; {
			length := min(len(data), sectorBytes-offset%sectorBytes)
			if rng.IntN(2) == 0 {
				kept = append(kept, edit{offset: offset, data: data[:length]})
			}
			offset, data = offset+length, data[length:]
		}
		if rng.IntN(2) == 0 {
			kept = append(kept, edit{offset: change.offset + len(change.data)})
		}
	}
	return kept
}

// clones maps nodes to their deep copies.
type clones map[*inode]*inode

func (c clones) of(original *inode) *inode {
	if original == nil || c[original] != nil {
		return c[original]
	}
	copied := &inode{}
	c[original] = copied
	if original.isDirectory() {
		copied.children, copied.syncedChildren = c.ofAll(original.children), c.ofAll(original.syncedChildren)
	}
	copied.data, copied.syncedData = slices.Clone(original.data), slices.Clone(original.syncedData)
	copied.edits = slices.Clone(original.edits)
	return copied
}

func (c clones) ofAll(children map[string]*inode) map[string]*inode {
	copied := make(map[string]*inode, len(children))
	for name, child := range children {
		copied[name] = c.of(child)
	}
	return copied
}
