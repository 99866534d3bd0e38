package txn

import (
	"context"
	"fmt"
	"time"
)

// allocationTimeout bounds the wait for a producer id. While there is no controller, a client
// must get a retriable error well before its own request timeout.
const allocationTimeout = 5 * time.Second

// producerIDs hands out ids from blocks that the controller has committed (KIP-730). The rest
// of a block is discarded on a restart, so no id is handed out twice.
type producerIDs struct {
	allocate func(ctx context.Context) (first int64, count int32, err error)
	// block holds the current block, and also acts as its lock. Unlike with a mutex, the wait
	// for it can be cancelled.
	block chan idBlock
}

type idBlock struct{ next, end int64 }

func newProducerIDs(allocate func(context.Context) (int64, int32, error)) *producerIDs {
	ids := &producerIDs{allocate: allocate, block: make(chan idBlock, 1)}
	ids.block <- idBlock{}
	return ids
}

func (p *producerIDs) next(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, allocationTimeout)
	defer cancel()
	var block idBlock
	select {
	case block = <-p.block:
		defer func() { p.block <- block }()
	case <-ctx.Done():
		return noProducerID, ctx.Err()
	}
	if block.next == block.end {
		first, count, err := p.allocate(ctx)
		if err != nil {
			return noProducerID, fmt.Errorf("allocating producer ids: %w", err)
		}
		block = idBlock{next: first, end: first + int64(count)}
	}
	id := block.next
	block.next++
	return id, nil
}
