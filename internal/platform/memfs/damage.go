package memfs

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
)

// Range is a part of a file.
type Range struct {
	Path           string
	Offset, Length int64
}

// FlipBit inverts one bit (0 to 7) of a file, both in memory and on the disk. Like all damage, it does
// not count as an operation: neither Intercept nor Hang sees it.
func (m *FS) FlipBit(path string, offset int64, bit int) error {
	return m.damage(path, offset, func(n *inode) { n.overwrite(int(offset), []byte{n.data[offset] ^ 1<<bit}) })
}

// TearSector fills the 512-byte sector that holds offset with random bytes, both
// in memory and on the disk. The file keeps its size.
func (m *FS) TearSector(path string, offset int64, rng *rand.Rand) error {
	return m.damage(path, offset, func(n *inode) { n.tearSector(int(offset), rng) })
}

// Contents returns a copy of a file's bytes, or nil if there is no such file. It does not
// open the file, so it never gets in the way of a running process's renames and removals.
func (m *FS) Contents(path string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if target, err := m.find(path); err == nil {
		return slices.Clone(target.data)
	}
	return nil
}

func (m *FS) damage(path string, offset int64, change func(*inode)) error {
	return m.locked("damage", path, func() error {
		target, err := m.find(path)
		if err != nil {
			return err
		}
		if offset < 0 || offset >= int64(len(target.data)) {
			return fs.ErrInvalid
		}
		change(target)
		return nil
	})
}

// TearingPowerCut is PowerCut on a disk that does not write a sector atomically,
// as many SD cards do not. In each file with unsynced writes, the sector where the
// first of them begins turns into random bytes, with whatever synced data it held.
// The ranges that were destroyed in this way are returned.
func (m *FS) TearingPowerCut(rng *rand.Rand) (*FS, []Range) {
	next := m.Kill()
	firstWrites := map[*inode]int{}
	next.root.walk("", func(_ string, n *inode) {
		if i := slices.IndexFunc(n.edits, func(e edit) bool { return len(e.data) > 0 }); i >= 0 {
			firstWrites[n] = n.edits[i].offset
		}
	})
	next.loseUnsynced(rng)
	var torn []Range
	next.root.walk("", func(path string, n *inode) {
		if offset, written := firstWrites[n]; written {
			if start, length := n.tearSector(offset, rng); length > 0 {
				torn = append(torn, Range{Path: path, Offset: int64(start), Length: int64(length)})
			}
		}
	})
	return next, torn
}

// GarblingPowerCut is PowerCut on the worst disk that writes in units of unitBytes. Any unit with an
// unsynced write may turn into random bytes, with whatever synced data it held. So may the unit in
// which an unsynced truncation ends. In half of the files, all such units do.
func (m *FS) GarblingPowerCut(rng *rand.Rand, unitBytes int) *FS {
	next := m.Kill()
	written := map[*inode][]int{}
	for _, n := range next.files() {
		written[n] = n.dirtyUnits(unitBytes)
	}
	next.loseUnsynced(rng)
	next.root.walk("", func(_ string, n *inode) {
		garblesAll := rng.IntN(2) == 0
		for _, start := range written[n] {
			if garblesAll || rng.IntN(2) == 0 {
				n.garble(start, unitBytes, rng)
			}
		}
	})
	return next
}

// files returns every file that a power cut may leave, in no order. Some have lost their names since
// the last sync.
func (m *FS) files() (files []*inode) {
	found := map[*inode]bool{}
	var visit func(*inode)
	visit = func(n *inode) {
		if n == nil || found[n] {
			return
		}
		found[n] = true
		if !n.isDirectory() {
			files = append(files, n)
		}
		for _, children := range []map[string]*inode{n.children, n.syncedChildren} {
			for _, child := range children {
				visit(child)
			}
		}
	}
	visit(m.root)
	for _, operation := range m.unsynced {
		for _, l := range operation {
			visit(l.target)
		}
	}
	return files
}

// walk visits the files under n in the order of their names.
func (n *inode) walk(path string, visit func(path string, file *inode)) {
	if !n.isDirectory() {
		visit(path, n)
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		n.children[name].walk(filepath.Join(path, name), visit)
	}
}

func (n *inode) tearSector(offset int, rng *rand.Rand) (start, length int) {
	start = offset - offset%sectorBytes
	return start, n.garble(start, sectorBytes, rng)
}

// garble fills a range with random bytes, as far as the file reaches, and returns how many that is.
func (n *inode) garble(start, length int, rng *rand.Rand) int {
	noise := make([]byte, max(0, min(length, len(n.data)-start)))
	for i := range noise {
		noise[i] = byte(rng.Uint32())
	}
	n.overwrite(start, noise)
	return len(noise)
}

// overwrite changes bytes without changing the file's size or what is synced.
func (n *inode) overwrite(offset int, data []byte) {
	for _, contents := range [][]byte{n.data, n.syncedData} {
		copy(contents[min(offset, len(contents)):], data)
	}
}
