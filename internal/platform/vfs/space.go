package vfs

import (
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"slices"
)

// BlockBytes is the unit in which file systems are assumed to allocate space.
const BlockBytes = 4096

// Blocks rounds a file's size up to the space that it takes.
func Blocks(sizeBytes int64) int64 { return (sizeBytes + BlockBytes - 1) / BlockBytes * BlockBytes }

// IsNoSpace reports whether err says that the volume, or the user's quota, is full.
func IsNoSpace(err error) bool {
	return err != nil && slices.ContainsFunc(noSpaceErrors(), func(full error) bool { return errors.Is(err, full) })
}

// Allocator is a File that can reserve disk space without writing data, as fallocate does.
type Allocator interface {
	// Allocate makes the file cover a range, with unspecified contents.
	Allocate(offset, length int64) error
}

// Fill allocates a range by writing to it. The bytes are random, because a file system may compress.
func Fill(file io.WriterAt, offset, length int64) error {
	noise := make([]byte, min(length, 128<<10))
	_, _ = rand.Read(noise) // It never fails.
	for end := offset + length; offset < end; offset += int64(len(noise)) {
		if _, err := file.WriteAt(noise[:min(int64(len(noise)), end-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}

// TreeBytes returns the space that a directory and all below it take.
func TreeBytes(fs FS, path string) (int64, error) {
	entries, err := fs.List(path)
	total := int64(BlockBytes)
	for i := 0; i < len(entries) && err == nil; i++ {
		size := Blocks(entries[i].SizeBytes)
		if entries[i].IsDir {
			size, err = TreeBytes(fs, filepath.Join(path, entries[i].Name))
		}
		total += size
	}
	return total, err
}
