package controller

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/wire"
)

// ledger is the quorum.Application: it builds the committed image.
type ledger struct {
	node  *Service
	image atomic.Pointer[metadata.Image]

	// mu makes announcing an image and publishing it one step.
	mu       sync.Mutex
	onCommit func(*metadata.Image, metadata.Change)
}

func newLedger(node *Service) *ledger {
	l := &ledger{node: node}
	l.image.Store(metadata.EmptyImage())
	return l
}

func (l *ledger) announceTo(onCommit func(*metadata.Image, metadata.Change)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onCommit = onCommit
}

// Restore takes the image from a snapshot.
func (l *ledger) Restore(snapshot []byte) error {
	image, err := metadata.DecodeImage(snapshot)
	if err != nil {
		return err
	}
	change := metadata.Change{All: true, BrokerConfigs: true}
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
	d := metadata.NewDelta(l.image.Load())
	for _, encoded := range batches {
		if err := d.ApplyBatch(encoded); err != nil {
			return 0, err
		}
	}
	image, change := d.Finish()
	l.publish(image, change)
	if held := l.node.offices.current.Load(); held != nil {
		held.commit(term, image.Offset())
	}
	return d.ReplayBytes, nil
}

func (l *ledger) publish(image *metadata.Image, change metadata.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onCommit != nil {
		l.onCommit(image, change)
	}
	l.image.Store(image)
}

// Snapshot encodes the committed image.
func (l *ledger) Snapshot() ([]byte, error) {
	if image := l.image.Load(); image.Offset() > 0 {
		return image.Encode()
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
