package txn

import (
	"context"
	"fmt"
	"time"
)

// allocationTimeout bounds the wait for an id. Without a controller, a client
// must be told to try again well before it gives up on the connection.
const allocationTimeout = 5 * time.Second

// producerIDs hands out ids from blocks that the controller has committed. What
// is left of a block at a restart is never used, so no id is given twice.
type producerIDs struct {
	allocate func(ctx context.Context) (first int64, count int32, err error)
	// block holds the one current block. Taking it out is the turn to use it, and
	// unlike a mutex, a wait for that turn ends with its context.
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
