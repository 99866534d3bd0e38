package admin

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
)

// MemoryLimits limits the memory that a Client inside a broker uses for records. It is needed because
// kgo decodes a whole fetch at once, and a batch of a few KB can decompress to hundreds of MB.
type MemoryLimits struct {
	// Account is charged for decompression.
	Account *budget.Account
	// PageBytes bounds the records of one page or fetch, unless there is only one.
	PageBytes int
	// RecordBytes bounds a single record.
	RecordBytes int
}

// LimitMemory sets the Client's memory limits. Call it before any other method.
func (c *Client) LimitMemory(memory MemoryLimits) { c.memory = &memory }

func (c *Client) pageBytes() int {
	if c.memory == nil {
		return MaxPageBytes
	}
	return c.memory.PageBytes
}

// excerpt decompresses the batches of a fetch, and keeps only the records from an offset on that fit one page.
func (m *MemoryLimits) excerpt(ctx context.Context, batches []byte, from int64) (kept []byte, err error) {
	workspace := batch.Workspace{Context: ctx, Account: m.Account, Lease: new(budget.Lease)}
	defer workspace.Release()
	keptBytes, recordBytes := 0, 0
	accept := func(record *batch.Record, size int) bool {
		headers, _ := binary.Varint(record.Headers)
		recordBytes = size + decodedEntryBytes*(1+int(min(headers, int64(m.RecordBytes/decodedEntryBytes))))
		if recordBytes > m.RecordBytes || keptBytes > 0 && keptBytes+recordBytes > m.PageBytes {
			return false
		}
		keptBytes += recordBytes
		return true
	}
	for b := range batch.All(batches) {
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
		case isCut && keptBytes == 0:
			return nil, errorf(Invalid, "the record at offset %d takes %d bytes of memory, and the broker allows %d: read it with a Kafka client",
				end, recordBytes, m.RecordBytes).withCode(kerr.MessageTooLarge.Message)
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

// decodedEntryBytes is the memory overhead of one decoded record or header.
const decodedEntryBytes = 200
