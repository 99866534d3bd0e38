package localcluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitAcquaintance waits until every broker tells its clients of all. A broker
// is ready once it has seen its own registration, which may be before another's.
func (c *Cluster) awaitAcquaintance(ctx context.Context) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for i, b := range c.brokers {
		for {
			known, err := brokersKnownTo(ctx, b.Addr())
			if err != nil && ctx.Err() == nil {
				return fmt.Errorf("broker %d does not answer: %w", i+1, err)
			}
			if known == len(c.brokers) {
				break
			}
			select {
			case <-poll.C:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// brokersKnownTo asks as a client does, without linking a client into the binary.
func brokersKnownTo(ctx context.Context, address string) (int, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return 0, err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()

	request := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}
	if _, err := connection.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
		return 0, err
	}
	// In version 1 the list of brokers comes first.
	var start struct{ Size, CorrelationID, Brokers int32 }
	if err := binary.Read(connection, binary.BigEndian, &start); err != nil {
		return 0, err
	}
	_, err = io.CopyN(io.Discard, connection, int64(start.Size)-8)
	return int(start.Brokers), err
}
