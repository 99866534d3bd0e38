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

// imagePublisher builds the committed image from the Raft log and publishes it. It is the
// quorum.Application.
type imagePublisher struct {
	service *Service
	image   atomic.Pointer[metadata.Image]

	// mu makes calling onCommit and storing the image one atomic step.
	mu       sync.Mutex
	onCommit func(*metadata.Image, metadata.Change)
}

func (p *imagePublisher) setOnCommit(onCommit func(*metadata.Image, metadata.Change)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onCommit = onCommit
}

// Restore replaces the image with a snapshot.
func (p *imagePublisher) Restore(snapshot []byte) error {
	image, err := metadata.DecodeImage(snapshot)
	if err != nil {
		return err
	}
	change := metadata.Change{All: true, BrokerConfigs: true}
	for topic := range image.Topics() {
		change.Topics = append(change.Topics, topic.ID)
	}
	for topic := range p.image.Load().Topics() {
		if image.TopicByID(topic.ID) == nil {
			change.Topics = append(change.Topics, topic.ID)
		}
	}
	p.publish(image, change)
	return nil
}

// Apply applies committed entries, and publishes one new image for all of them.
func (p *imagePublisher) Apply(term uint64, batches [][]byte) (extraBytes int, err error) {
	d := metadata.NewDelta(p.image.Load())
	for _, encoded := range batches {
		if err := d.ApplyBatch(encoded); err != nil {
			return 0, err
		}
	}
	image, change := d.Finish()
	p.publish(image, change)
	if current := p.service.terms.current.Load(); current != nil {
		current.commit(term, image.Offset())
	}
	return d.ReplayBytes, nil
}

func (p *imagePublisher) publish(image *metadata.Image, change metadata.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.onCommit != nil {
		p.onCommit(image, change)
	}
	p.image.Store(image)
}

// Snapshot encodes the committed image.
func (p *imagePublisher) Snapshot() ([]byte, error) {
	if image := p.image.Load(); image.Offset() > 0 {
		return image.Encode()
	}
	return nil, nil
}

// ClusterID is the stored id, or else the configured one.
func (p *imagePublisher) ClusterID() string {
	return cmp.Or(p.image.Load().ClusterID(), config.ClusterID.Get(p.service.options.Settings))
}

// Serve answers a call from another node.
func (p *imagePublisher) Serve(ctx context.Context, call *wire.Call) *wire.Answer {
	return p.service.serve(ctx, call)
}
