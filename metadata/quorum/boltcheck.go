package quorum

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
)

// bbolt trusts its own pages. Three kinds of corruption are caught by neither recover nor
// the envelopes' checksums: a bad meta page silently rolls back the last transaction, a
// cycle of pages overflows the stack, and a bad free list lets the next write overwrite
// live data. So this file checks the structure before bbolt opens it.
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

	// Byte offsets within a meta.
	metaRootAt        = 16
	metaFreeListAt    = 32
	metaPagesAt       = 40
	metaTransactionAt = 48
	// emptyFileTransaction is the id of the last transaction in a file that bbolt has just made.
	emptyFileTransaction = 1

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freeListPage = 0x10
	bucketFlag   = 0x01
	longFreeList = 0xFFFF
)

type boltFile struct {
	data  []byte
	pages uint64
	// claimed holds the pages visited so far. No page may be visited twice.
	claimed map[uint64]bool
	// values holds the values found so far, by bucket and key.
	values  map[[2]string][]byte
	buckets map[string]bool
}

func newBoltFile(data []byte, pages uint64) *boltFile {
	return &boltFile{data: data, pages: pages, claimed: make(map[uint64]bool), values: make(map[[2]string][]byte), buckets: make(map[string]bool)}
}

func (f *boltFile) value(bucket string, key []byte) []byte {
	return f.values[[2]string{bucket, string(key)}]
}

// check returns nil, nil for a file that bbolt can safely open. For a file with one corrupt
// meta page, it returns the state from which to write a new file.
func (b *boltStore) check(data []byte) (*State, error) {
	meta, areBothValid, err := newestMeta(data)
	if err != nil {
		return nil, err
	}
	if areBothValid {
		return nil, checkTransaction(data, meta)
	}
	state, err := b.salvage(data, meta)
	if err != nil {
		return nil, err
	}
	return &state, nil
}

// checkTransaction checks every page that is reachable from a meta page.
func checkTransaction(data, meta []byte) error {
	pages := uint64At(meta, metaPagesAt)
	if pages < 4 || pages > uint64(len(data)/pageBytes) {
		return corrupt("the file has %d bytes, too few for its %d pages", len(data), pages)
	}
	file := newBoltFile(data, pages)
	if _, err := file.checkTree(uint64At(meta, metaRootAt), ""); err != nil {
		return err
	}
	for _, name := range []string{stateBucket, snapshotBucket, logBucket} {
		if !file.buckets[name] {
			return corrupt("bucket %q is missing", name)
		}
	}
	return file.checkFreeList(uint64At(meta, metaFreeListAt))
}

// newestMeta returns the newest meta page that has a valid checksum.
func newestMeta(data []byte) (newest []byte, areBothValid bool, err error) {
	if len(data) < 2*pageBytes {
		return nil, false, corrupt("the file has only %d bytes", len(data))
	}
	areBothValid = true
	for id := range 2 {
		page := data[id*pageBytes:]
		meta := page[pageHeaderBytes:][:metaBytes]
		sum := fnv.New64a()
		sum.Write(meta[:metaBytes-8])
		if sum.Sum64() != uint64At(meta, metaBytes-8) || uint64At(page, 0) != uint64(id) || uint16At(page, 8) != metaPage {
			areBothValid = false
		} else if newest == nil || uint64At(meta, metaTransactionAt) > uint64At(newest, metaTransactionAt) {
			newest = meta
		}
	}
	if newest == nil {
		return nil, false, corrupt("both meta pages fail their checksums")
	}
	return newest, areBothValid, nil
}

func (f *boltFile) claim(id uint64) error {
	if id < 2 || id >= f.pages || f.claimed[id] {
		return corrupt("page %d is out of range or used twice", id)
	}
	f.claimed[id] = true
	return nil
}

// page marks a page and its overflow pages as visited, and returns their bytes.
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

// checkTree checks the pages of a bucket from id down, and returns their first key.
func (f *boltFile) checkTree(id uint64, bucket string) (firstKey []byte, err error) {
	page, err := f.page(id)
	if err != nil {
		return nil, err
	}
	return f.checkNode(page, bucket)
}

func (f *boltFile) checkNode(page []byte, bucket string) (firstKey []byte, err error) {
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
		key, err := check(element, bucket)
		if err != nil {
			return nil, err
		}
		if bytes.Compare(previous, key) >= 0 {
			return nil, corrupt("the keys of page %d are out of order", uint64At(page, 0))
		}
		previous = key
		if position == 0 {
			firstKey = key
		}
	}
	return firstKey, nil
}

func (f *boltFile) checkBranchElement(element []byte, bucket string) (key []byte, err error) {
	start, child := uint32At(element, 0), uint64At(element, 8)
	end := start + uint32At(element, 4)
	if key, err = f.checkTree(child, bucket); err != nil {
		return nil, err
	}
	if end > uint64(len(element)) || !bytes.Equal(element[start:end], key) {
		return nil, corrupt("page %d does not start with the key that its parent has for it", child)
	}
	return key, nil
}

func (f *boltFile) checkLeafElement(element []byte, bucket string) (key []byte, err error) {
	flags, start := uint32At(element, 0), uint32At(element, 4)
	middle := start + uint32At(element, 8)
	end := middle + uint32At(element, 12)
	if end > uint64(len(element)) || flags > bucketFlag {
		return nil, corrupt("a leaf has a bad element")
	}
	key, value := element[start:middle], element[middle:end]
	if flags != bucketFlag {
		f.values[[2]string{bucket, string(key)}] = value
		return key, nil
	}
	f.buckets[string(key)] = true
	switch {
	case len(value) >= bucketHeaderBytes && uint64At(value, 0) != 0:
		_, err = f.checkTree(uint64At(value, 0), string(key))
	case len(value) >= bucketHeaderBytes+pageHeaderBytes:
		_, err = f.checkNode(value[bucketHeaderBytes:], string(key))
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

// uint16At, uint32At and uint64At all return uint64, so that adding the narrower values cannot overflow.
func uint16At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint16(b[at:])) }
func uint32At(b []byte, at uint64) uint64 { return uint64(binary.NativeEndian.Uint32(b[at:])) }
func uint64At(b []byte, at uint64) uint64 { return binary.NativeEndian.Uint64(b[at:]) }
