package localcluster

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// member is the state of a broker that is kept across restarts.
type member struct {
	id       int32
	settings *config.Settings
	ports    ports
	// disk holds an ephemeral broker's data, from its first start on.
	disk *node.Disk

	address atomic.Pointer[string]
	// current is nil while the broker is stopped.
	current atomic.Pointer[incarnation]
}

// incarnation is one run of a broker, from its start to its stop.
type incarnation struct {
	abandonStart context.CancelFunc
	// ready is closed once node or err is set.
	ready chan struct{}
	node  *node.Node
	err   error
}

func (i *incarnation) state() (running *node.Node, starting bool) {
	if i == nil {
		return nil, false
	}
	select {
	case <-i.ready:
		return i.node, false
	default:
		return nil, true
	}
}

// launch starts a stopped broker in the background.
func (c *Cluster) launch(ctx context.Context, m *member) *incarnation {
	started := &incarnation{ready: make(chan struct{})}
	ctx, started.abandonStart = context.WithCancel(ctx)
	m.current.Store(started)
	options := node.Options{
		Settings: m.settings, Logger: c.options.Logger, Attach: c.options.Attach, Clock: c.Clock(), Faults: c.faults,
		Listen: m.ports.reopen(c.options.Listen), Dial: c.links.dialerOf(m.id), NewSchemaRegistry: c.options.NewSchemaRegistry,
	}
	if len(c.members) > 1 {
		options.Logger = options.Logger.With("self", m.id)
	}
	c.tasks.Go(func() {
		options.Disk, started.err = m.openDisk()
		if started.err == nil {
			started.node, started.err = node.Start(ctx, options)
		}
		started.abandonStart()
		close(started.ready)
		if started.err != nil {
			return
		}
		<-started.node.Done()
		if m.current.Load() == started { // The node stopped by itself.
			c.finish()
		}
	})
	return started
}

// stop stops the broker in the given way, if it has been started.
func (m *member) stop(stop func(*node.Node) error) error {
	last := m.current.Swap(nil)
	if last == nil {
		return nil
	}
	last.abandonStart()
	<-last.ready
	if last.node == nil {
		return nil
	}
	return stop(last.node)
}

// openDisk returns nil for a broker that has a data directory.
func (m *member) openDisk() (*node.Disk, error) {
	if m.disk == nil && config.Ephemeral.Get(m.settings) {
		path, err := os.MkdirTemp("", "minnow-")
		if err != nil {
			return nil, fmt.Errorf("cannot make a temporary data directory: %w", err)
		}
		m.disk = &node.Disk{Files: vfs.WithoutSync(vfs.OS()), Path: path, Metadata: quorum.NewMemory()}
	}
	return m.disk, nil
}

// wipe removes the data of an ephemeral broker that is stopped.
func (m *member) wipe() error {
	if m.disk == nil {
		return nil
	}
	path := m.disk.Path
	m.disk = nil
	return os.RemoveAll(path)
}
