package batch

import (
	"errors"
	"io"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// budgetBytes is how much a request may have decompressed and still begin
	// another compressed batch.
	budgetBytes = 512 << 20
	// readAheadBytes is the largest block of gzip, LZ4 or zstd, and so what one of
	// them may have decoded beyond the place where a check gave up. Snappy's
	// blocks are larger, but its ratio is so low that a request's size bounds it.
	readAheadBytes = 4 << 20
)

// errBudgetSpent has the one code that every producer retries and takes for "not
// written". The batches before it had their turn, so each retry is shorter.
var errBudgetSpent = errcode.New(errcode.NotEnoughReplicas,
	"the request's earlier batches decompress to %d MiB or more: send this one again", budgetBytes>>20)

// Budget bounds the decompression that all the batches of one request cause. The
// zero Budget is that of a new request.
type Budget struct {
	Workspace
	spentBytes int64
}

func (b *Budget) isSpent() bool { return b.spentBytes >= budgetBytes }

// charge counts what a scanner has decompressed.
func (b *Budget) charge(s *scanner) {
	b.spentBytes += s.decompressedBytes
	if s.source != nil && !errors.Is(s.sourceErr, io.EOF) {
		b.spentBytes += readAheadBytes
	}
}
