package memfs

import "slices"

// inode is a file or a directory, both as a process sees it and as the disk has it.
type inode struct {
	children, syncedChildren map[string]*inode // nil in a file

	data, syncedData []byte
	edits            []edit // since the last sync, oldest first

	handles int
	locked  bool
}

func newDirectory() *inode {
	return &inode{children: map[string]*inode{}, syncedChildren: map[string]*inode{}}
}

func (n *inode) isDirectory() bool { return n.children != nil }

func (n *inode) inUse() bool {
	for _, child := range n.children {
		if child.inUse() {
			return true
		}
	}
	return n.handles > 0
}

func (n *inode) usedBytes() int64 {
	total := int64(len(n.data))
	for _, child := range n.children {
		total += child.usedBytes()
	}
	return total
}

// edit writes data at offset, or sets the file's size to offset. Its data is never changed.
type edit struct {
	offset   int
	data     []byte
	truncate bool
}

func (e edit) applyTo(contents []byte) []byte {
	end := e.offset + len(e.data)
	if end > len(contents) {
		contents = append(contents, make([]byte, end-len(contents))...)
	}
	if e.truncate {
		return contents[:end]
	}
	copy(contents[e.offset:], e.data)
	return contents
}

func (n *inode) edit(change edit) {
	n.data = change.applyTo(n.data)
	n.edits = append(n.edits, change)
}

// dirtyUnits returns, in order, where the units begin that the unsynced edits have changed.
func (n *inode) dirtyUnits(unitBytes int) (starts []int) {
	for _, change := range n.edits {
		for start := change.offset - change.offset%unitBytes; start < change.offset+len(change.data); start += unitBytes {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return slices.Compact(starts)
}

func (n *inode) syncData() {
	for _, change := range n.edits {
		n.syncedData = change.applyTo(n.syncedData)
	}
	n.edits = nil
}

// entryName identifies a directory entry.
type entryName struct {
	directory *inode
	name      string
}

// link is a directory entry with the node that it points to, or with nil if the entry is absent.
type link struct {
	entryName
	target *inode
}

func (l link) applyTo(children map[string]*inode) {
	if l.target == nil {
		delete(children, l.name)
	} else {
		children[l.name] = l.target
	}
}

// directoryOp is one directory operation, which reaches the disk whole or not at all.
type directoryOp []link

func (r directoryOp) touches(places map[entryName]bool) bool {
	return slices.ContainsFunc(r, func(l link) bool { return places[l.entryName] })
}

func (r directoryOp) addTo(places map[entryName]bool) {
	for _, l := range r {
		places[l.entryName] = true
	}
}

func (r directoryOp) persist() {
	for _, l := range r {
		l.applyTo(l.directory.syncedChildren)
	}
}

func (m *FS) relink(links ...link) {
	for _, l := range links {
		l.applyTo(l.directory.children)
	}
	m.unsynced = append(m.unsynced, links)
}

// syncNames persists the operations on directory, and those elsewhere that a
// rename into or out of it depends on.
func (m *FS) syncNames(directory *inode) {
	var due, others []directoryOp
	needed := map[entryName]bool{}
	for _, operation := range slices.Backward(m.unsynced) {
		if operation.touches(needed) || slices.ContainsFunc(operation, func(l link) bool { return l.directory == directory }) {
			operation.addTo(needed)
			due = append(due, operation)
		} else {
			others = append(others, operation)
		}
	}
	for _, operation := range slices.Backward(due) {
		operation.persist()
	}
	slices.Reverse(others)
	m.unsynced = others
}
