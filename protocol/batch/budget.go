package batch

import (
	"errors"
	"io"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// budgetBytes limits decompression in one request. Once that much has been decompressed, further
	// compressed batches are refused.
	budgetBytes = 512 << 20
	// readAheadBytes is the largest block of gzip, LZ4 or zstd. A decoder may have decoded that much
	// beyond the point where validation stopped. Snappy's blocks are larger, but its ratio is so low
	// that the request's size bounds the work.
	readAheadBytes = 4 << 20
)

// errBudgetSpent uses NOT_ENOUGH_REPLICAS, the only code that every producer both retries and takes to
// mean that nothing was written. The request's earlier batches were processed, so each retry is
// smaller.
var errBudgetSpent = errcode.New(errcode.NotEnoughReplicas,
	"the request's earlier batches decompress to %d MiB or more: send this one again", budgetBytes>>20)

// Budget limits the total bytes that are decompressed for one request. The zero Budget has spent nothing.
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
