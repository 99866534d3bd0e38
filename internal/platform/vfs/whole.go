package vfs

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// TemporarySuffix ends the name of a file that ReplaceFile is still writing. A
// crash may leave one behind, and the next ReplaceFile overwrites it.
const TemporarySuffix = ".tmp"

// maxWholeFileBytes keeps a stray huge file from exhausting memory.
const maxWholeFileBytes = 1 << 30

// ReadFile returns the contents of a file of at most 1 GiB.
func ReadFile(fs FS, path string) (data []byte, err error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	if size > maxWholeFileBytes {
		return nil, fmt.Errorf("%w: %s has %d bytes, over the limit of %d", ErrCorrupt, path, size, maxWholeFileBytes)
	}
	data = make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}

// WriteFile creates a file and syncs its contents, though not its name.
func WriteFile(fs FS, path string, data []byte) (err error) {
	file, err := fs.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.WriteAt(data, 0); err != nil {
		return err
	}
	return file.Sync()
}

// ReplaceFile durably gives path new contents. A crash leaves either the old
// contents or the new.
func ReplaceFile(fs FS, path string, data []byte) error {
	temporary := path + TemporarySuffix
	if err := WriteFile(fs, temporary, data); err != nil {
		return err
	}
	if err := fs.Rename(temporary, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// CopyRange implements File.SendTo by copying through a buffer. It fails with io.ErrUnexpectedEOF if
// the file ends within the range.
func CopyRange(w io.Writer, file io.ReaderAt, offset, length int64) error {
	const maxBufferBytes = 64 << 10
	if length <= 0 {
		return nil
	}
	buffer := make([]byte, min(length, maxBufferBytes))
	for length > 0 {
		part := buffer[:min(length, maxBufferBytes)]
		if n, err := file.ReadAt(part, offset); n < len(part) {
			if errors.Is(err, io.EOF) {
				return io.ErrUnexpectedEOF
			}
			return err
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
		offset += int64(len(part))
		length -= int64(len(part))
	}
	return nil
}
