package batch

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

type gzipReader struct {
	gzip.Reader
	input bytes.Reader
}

var gzipReaders = sync.Pool{New: func() any { return new(gzipReader) }}

func openGzipReader(data []byte) (decompressor, error) {
	r := gzipReaders.Get().(*gzipReader)
	r.input.Reset(data)
	if err := r.nextMember(); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (r *gzipReader) nextMember() error {
	err := r.Reset(&r.input)
	r.Multistream(false)
	return err
}

// Read reads concatenated gzip members. Like Java, it stops without an error at trailing bytes that
// are not a member.
func (r *gzipReader) Read(into []byte) (int, error) {
	n, err := r.Reader.Read(into)
	if errors.Is(err, io.EOF) && r.input.Len() > 0 && r.nextMember() == nil {
		return n, nil
	}
	return n, err
}

func (r *gzipReader) release() {
	r.input.Reset(nil)
	gzipReaders.Put(r)
}

type gzipWriter struct {
	*gzip.Writer
	level int
}

// gzipWriters has a pool for each level, since a writer's level is fixed.
var gzipWriters [gzip.BestCompression + 1]sync.Pool

func openGzipWriter(level int, out *sink) compressor {
	const zlibDefaultLevel = 6
	if level < gzip.BestSpeed || level > gzip.BestCompression {
		level = zlibDefaultLevel
	}
	if w, ok := gzipWriters[level].Get().(*gzipWriter); ok {
		w.Reset(out)
		return w
	}
	writer, err := gzip.NewWriterLevel(out, level)
	mustCompress(err)
	return &gzipWriter{Writer: writer, level: level}
}

func (w *gzipWriter) Close() error {
	defer gzipWriters[w.level].Put(w)
	return w.Writer.Close()
}
