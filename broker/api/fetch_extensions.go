package api

// Minnow adds two things to a Fetch between brokers. Both use tagged fields (KIP-482), which
// protocol/extensions.go declares, and neither affects a consumer:
//
//   - a replica with damaged records can ask another replica for an intact copy;
//   - a leader sends its followers the progress of the uplink and of compaction.

import (
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/broker/replica/repair"
	"github.com/minnow/minnow/protocol"
)

// answerExtension answers the request if it is not an ordinary fetch, but asks for an intact copy of records.
func (f *fetch) answerExtension(ctx context.Context, w *protocol.Writer) (isAnswered bool, err error) {
	if !f.isFollower() || !repair.IsRequest(&f.request) {
		return false, nil
	}
	if err := w.Reserve(ctx, repair.ResponseBytes); err != nil {
		return true, err
	}
	return true, w.Write(f.call.correlationID, f.server.Replicas.ServeRepair(&f.request))
}

// readExtensions reads the uplink's progress for a follower. This happens before the reply, so that the
// fetch session can include a partition in which only that progress has changed.
func (f *fetch) readExtensions(part *fetchPart) {
	part.forwarded = f.server.Replicas.Uplink.EncodedMark(part.replica)
}

// writeExtensions adds Minnow's tagged fields to a partition in the response to a follower.
func (part *fetchPart) writeExtensions(tags *kmsg.Tags) {
	if part.forwarded != "" {
		forwarding.WriteTags(tags, part.forwarded)
	}
	if purged := part.replica.Log().Purged(); part.fetched.Records.Len() > 0 && (purged > 0 || part.replica.Config().Compact) {
		tags.Set(protocol.PurgedTag, binary.BigEndian.AppendUint64(nil, uint64(purged)))
	}
	if part.replica.Config().Compact {
		tags.Set(protocol.ReplicatedToAllTag, binary.BigEndian.AppendUint64(nil, uint64(part.replica.ReplicatedToAll())))
	}
}
