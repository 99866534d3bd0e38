package quorum

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"os"
)

// bbolt trusts its own pages, and three kinds of damage get past both recover
// and the envelopes: a bad meta page silently takes back the last transaction,
// a cycle of pages exhausts the stack, and a bad free list lets the next write
// destroy live data. So the structure is checked before bbolt sees the file.
//
// Version 2 of bbolt's format, in the machine's byte order:
//
//	page      id (8) | kind (2) | count (2) | overflow pages (4) | body
//	meta      magic (4) | version (4) | page size (4) | flags (4) | root (8) | sequence (8) |
//	          free list (8) | pages in use (8) | transaction id (8) | FNV-1a of all that (8)
//	branch    count times: key position (4) | key size (4) | child (8)
//	leaf      count times: flags (4) | key position (4) | key size (4) | value size (4)
//	free list count times: page (8); a count of 0xFFFF means that the first is the count
//	bucket    root (8) | sequence (8) | a leaf page, if the root is 0
const (
	pageHeaderBytes   = 16
	metaBytes         = 64
	elementBytes      = 16
	bucketHeaderBytes = 16

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freeListPage = 0x10
	bucketFlag   = 0x01
	longFreeList = 0xFFFF
)

type boltFile struct {
	data []byte
	// claimed marks the pages that were met, each of which has one owner.
	claimed []bool
}

func checkBoltFile(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	meta, err := newestMeta(data)
	if err != nil {
		return err
	}
	root, freeList, pages := uint64At(meta, 16), uint64At(meta, 32), uint64At(meta, 40)
	if pages < 2 || pages > uint64(len(data)/pageBytes) {
		return corrupt("the file has %d bytes, too few for its %d pages", len(data), pages)
	}
	file := boltFile{data: data, claimed: make([]bool, pages)}
	if _, err := file.checkTree(root); err != nil {
		return err
	}
	return file.checkFreeList(freeList)
}

// newestMeta wants both meta pages sound. Each is written within one sector,
// which a power cut does not tear, and a bad one may have been the newer.
func newestMeta(data []byte) (newest []byte, err error) {
	if len(data) < 2*pageBytes {
		return nil, corrupt("the file has only %d bytes", len(data))
	}
	for id := range 2 {
		page := data[id*pageBytes:]
		meta := page[pageHeaderBytes:][:metaBytes]
		sum := fnv.New64a()
		sum.Write(meta[:metaBytes-8])
		if sum.Sum64() != uint64At(meta, metaBytes-8) || uint64At(page, 0) != uint64(id) || uint16At(page, 8) != metaPage {
			return nil, corrupt("meta page %d fails its checksum", id)
		}
		if newest == nil || uint64At(meta, 48) > uint64At(newest, 48) {
			newest = meta
		}
	}
	return newest, nil
}

func (f *boltFile) claim(id uint64) error {
	if id < 2 || id >= uint64(len(f.claimed)) || f.claimed[id] {
		return corrupt("page %d is out of range or used twice", id)
	}
	f.claimed[id] = true
	return nil
}

// page claims a page with its overflow, and returns their bytes.
func (f *boltFile) page(id uint64) ([]byte, error) {
	if err := f.claim(id); err != nil {
		return nil, err
	}
	page := f.data[id*pageBytes:]
	if uint64At(page, 0) != id {
		return nil, corrupt("page %d has the id of another", id)
	}
	overflow := uint32At(page, 12)
	for next := range overflow {
		if err := f.claim(id + 1 + next); err != nil {
			return nil, err
		}
	}
	return page[:(1+overflow)*pageBytes], nil
}

// checkTree checks the pages from id down, and returns their first key.
func (f *boltFile) checkTree(id uint64) (firstKey []byte, err error) {
	page, err := f.page(id)
	if err != nil {
		return nil, err
	}
	return f.checkNode(page)
}

func (f *boltFile) checkNode(page []byte) (firstKey []byte, err error) {
	kind, count := uint16At(page, 8), uint16At(page, 10)
	isNode := kind == leafPage || kind == branchPage && count > 0
	if !isNode || pageHeaderBytes+count*elementBytes > uint64(len(page)) {
		return nil, corrupt("page %d has a bad header", uint64At(page, 0))
	}
	var previous []byte
	for position := range count {
		element := page[pageHeaderBytes+position*elementBytes:]
		check := f.checkLeafElement
		if kind == branchPage {
			check = f.checkBranchElement
		}
		key, err := check(element)
		if err != nil {
			return nil, err
		}
		if bytes.Compare(previous, key) >= 0 {
			return nil, corrupt("the keys of page %d are out of order", uint64At(page, 0))
		}
		if previous = key; position == 0 {
			firstKey = key
		}
	}
	return firstKey, nil
}

func (f *boltFile) checkBranchElement(element []byte) (key []byte, err error) {
	start, child := uint32At(element, 0), uint64At(element, 8)
	end := start + uint32At(element, 4)
	if key, err = f.checkTree(child); err != nil {
		return nil, err
	}
	if end > uint64(len(element)) || !bytes.Equal(element[start:end], key) {
		return nil, corrupt("page %d does not start with the key that its parent has for it", child)
	}
	return key, nil
}

func (f *boltFile) checkLeafElement(element []byte) (key []byte, err error) {
	flags, start := uint32At(element, 0), uint32At(element, 4)
	middle := start + uint32At(element, 8)
	end := middle + uint32At(element, 12)
	if end > uint64(len(element)) || flags > bucketFlag {
		return nil, corrupt("a leaf has a bad element")
	}
	key, value := element[start:middle], element[middle:end]
	switch {
	case flags != bucketFlag:
	case len(value) >= bucketHeaderBytes && uint64At(value, 0) != 0:
		_, err = f.checkTree(uint64At(value, 0))
	case len(value) >= bucketHeaderBytes+pageHeaderBytes:
		_, err = f.checkNode(value[bucketHeaderBytes:])
	default:
		err = corrupt("bucket %q is cut short", key)
	}
	return key, err
}

func (f *boltFile) checkFreeList(id uint64) error {
	page, err := f.page(id)
	if err != nil {
		return err
	}
	count, free := uint16At(page, 10), page[pageHeaderBytes:]
	if count == longFreeList {
		count, free = uint64At(free, 0), free[8:]
	}
	if uint16At(page, 8) != freeListPage || count > uint64(len(free)/8) {
		return corrupt("the free list has a bad header")
	}
	for position := range count {
		if err := f.claim(uint64At(free, 8*position)); err != nil {
			return err
		}
	}
	return nil
}

// All three return uint64, in which sums of the narrower ones cannot overflow.
func uint16At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(b[at:])) }
func uint32At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(b[at:])) }
func uint64At(b []byte, at uint64) uint64 { return binary.NativeEndian.Uint64(b[at:]) }
