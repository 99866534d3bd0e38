package admin

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
)

// Memory bounds what a Client holds of records, for one that runs inside a broker. kgo decodes a
// fetch whole, and a batch of a few KB can decompress to hundreds of MB.
type Memory struct {
	// Account is charged for decompression.
	Account *budget.Account
	// PageBytes bounds the records of one page or fetch, unless there is only one.
	PageBytes int
	// RecordBytes bounds that one.
	RecordBytes int
}

// Bound sets the Client's bounds on memory. Call it before any other method.
func (c *Client) Bound(memory Memory) { c.memory = &memory }

func (c *Client) pageBytes() int {
	if c.memory == nil {
		return MaxPageBytes
	}
	return c.memory.PageBytes
}

// excerpt returns the batches of a fetch uncompressed, and cut down to a page's worth of records from an offset on.
func (m *Memory) excerpt(ctx context.Context, batches []byte, from int64) (kept []byte, err error) {
	workspace := batch.Workspace{Context: ctx, Account: m.Account, Lease: new(budget.Lease)}
	defer workspace.Release()
	keptWeight, weight := 0, 0
	accept := func(record *batch.Record, size int) bool {
		headers, _ := binary.Varint(record.Headers)
		weight = size + decodedEntryBytes*(1+int(min(headers, int64(m.RecordBytes/decodedEntryBytes))))
		if weight > m.RecordBytes || keptWeight > 0 && keptWeight+weight > m.PageBytes {
			return false
		}
		keptWeight += weight
		return true
	}
	for b, rest, cut := batch.Next(batches); cut == nil; b, rest, cut = batch.Next(rest) {
		if err := b.Verify(); err != nil {
			return nil, err
		}
		if b.Codec() != batch.Uncompressed {
			if err := workspace.Acquire(b, int64(m.RecordBytes)); err != nil {
				return nil, err
			}
		}
		var builder batch.Builder
		part, end, err := builder.Excerpt(b, from, m.RecordBytes, accept)
		isCut := end <= b.LastOffset()
		switch {
		case err != nil:
			return nil, err
		case isCut && keptWeight == 0:
			return nil, errorf(Invalid, "the record at offset %d takes %d bytes of memory, and the broker allows %d: read it with a Kafka client",
				end, weight, m.RecordBytes).withCode(kerr.MessageTooLarge.Message)
		case isCut && part.Count() == 0:
			return kept, nil
		case kept == nil:
			kept = part
		default:
			kept = append(kept, part...)
		}
		if isCut {
			break
		}
	}
	return kept, nil
}

// decodedEntryBytes is what a record or a header takes in memory beyond its content.
const decodedEntryBytes = 200
