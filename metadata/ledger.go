package metadata

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/metadata/internal/wire"
)

// ledger is the quorum.Application: it builds the committed image.
type ledger struct {
	node  *Node
	image atomic.Pointer[Image]

	// mu makes announcing an image and publishing it one step.
	mu       sync.Mutex
	onCommit func(*Image, Change)
}

func newLedger(node *Node) *ledger {
	l := &ledger{node: node}
	l.image.Store(emptyImage())
	return l
}

func (l *ledger) announceTo(onCommit func(*Image, Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onCommit = onCommit
}

// Restore takes the image from a snapshot.
func (l *ledger) Restore(snapshot []byte) error {
	image, err := decodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	change := Change{All: true, BrokerConfigs: true}
	for topic := range image.Topics() {
		change.Topics = append(change.Topics, topic.ID)
	}
	for topic := range l.image.Load().Topics() {
		if image.TopicByID(topic.ID) == nil {
			change.Topics = append(change.Topics, topic.ID)
		}
	}
	l.publish(image, change)
	return nil
}

// Apply makes one new image of committed batches.
func (l *ledger) Apply(term uint64, batches [][]byte) (extraBytes int, err error) {
	d := newDraft(l.image.Load())
	for _, encoded := range batches {
		var batch record.Batch
		if err := proto.Unmarshal(encoded, &batch); err != nil {
			return 0, unusable("an entry of the metadata log", err)
		}
		for position, encodedRecord := range batch.GetRecords() {
			if err := d.applyEncoded(batch.GetOffset()+int64(position), encodedRecord); err != nil {
				return 0, err
			}
		}
	}
	image, change := d.finish()
	l.publish(image, change)
	if held := l.node.offices.current.Load(); held != nil {
		held.commit(term, image.offset)
	}
	return d.replayBytes, nil
}

func (l *ledger) publish(image *Image, change Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onCommit != nil {
		l.onCommit(image, change)
	}
	l.image.Store(image)
}

// Snapshot encodes the committed image.
func (l *ledger) Snapshot() ([]byte, error) {
	if image := l.image.Load(); image.offset > 0 {
		return encodeSnapshot(image)
	}
	return nil, nil
}

// ClusterID is the stored id, or else the configured one.
func (l *ledger) ClusterID() string {
	return cmp.Or(l.image.Load().ClusterID(), config.ClusterID.Get(l.node.options.Settings))
}

// Serve answers another node.
func (l *ledger) Serve(ctx context.Context, call *wire.Call) *wire.Answer {
	return l.node.serve(ctx, call)
}
