package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/api"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/replica"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// node is a broker without its network: the parts, wired together.
type node struct {
	logger    *slog.Logger
	dataClock func() time.Time
	// settings has the dynamic configs of the latest image.
	settings atomic.Pointer[config.Settings]
	storage  *storage
	metadata *metadata.Node
	replicas *replica.Set
	server   *api.Server
	// failed takes the first error that the node cannot go on after.
	failed chan error
	// closers undo the start-up, last to first.
	closers []func() error

	// mu orders the loading and closing of the replicas with metadata commits.
	mu sync.Mutex
	// latest is the image of the last commit, or else of the load.
	latest    *metadata.Image
	following bool
}

func startNode(
	ctx context.Context, settings *config.Settings, endpoints []metadata.Endpoint, openStorage storageOpener, logger *slog.Logger,
) (*node, error) {
	n := &node{logger: logger, dataClock: time.Now, failed: make(chan error, 1)}
	n.settings.Store(settings)
	if err := n.start(ctx, endpoints, openStorage); err != nil {
		_ = n.close() // The first error is the one to explain.
		return nil, err
	}
	return n, nil
}

func (n *node) start(ctx context.Context, endpoints []metadata.Endpoint, openStorage storageOpener) (err error) {
	settings := n.settings.Load()
	if n.storage, err = openStorage(settings); err != nil {
		return err
	}
	n.closers = append(n.closers, n.storage.close)

	// The metadata node closes the store, even if it fails to start.
	n.metadata, err = metadata.Start(ctx, metadata.Options{
		Settings: settings, RaftID: n.storage.dir.RaftID(), Store: n.storage.store, Logger: n.logger, OnCommit: n.onCommit,
	})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, n.metadata.Close)

	n.replicas = replica.NewSet(replica.Options{
		NodeID: settings.NodeID(), FS: n.storage.files, Dir: n.storage.dir, DataClock: n.dataClock, Logger: n.logger,
	}, settings)
	n.closers = append(n.closers, n.replicas.Close)

	services := api.Services{
		Settings: n.settings.Load, DataClock: n.dataClock, Logger: n.logger, Metadata: n.metadata, Replicas: n.replicas,
	}
	services.Groups = n.startGroups()
	services.Transactions = n.startTransactions()
	n.server = api.NewServer(services)

	// Registering raises the leader epochs, so it comes before any partition serves.
	self := metadata.Broker{ID: settings.NodeID(), Rack: config.BrokerRack.Get(settings), Endpoints: endpoints}
	if _, err := n.metadata.Register(ctx, self, false); err != nil {
		return fmt.Errorf("registering the broker: %w", err)
	}
	if err := n.load(); err != nil {
		return err
	}
	return n.createStartupTopics(ctx)
}

// load opens the replicas, which from then on follow the metadata.
func (n *node) load() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.latest == nil {
		n.latest = n.metadata.Image()
	}
	image := n.latest
	n.adoptSettings(image)
	n.following = true
	return n.replicas.Load(image, n.settings.Load())
}

func (n *node) onCommit(image *metadata.Image, change metadata.Change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	previous := n.latest
	if n.latest = image; !n.following {
		return
	}
	if change.BrokerConfigs {
		n.adoptSettings(image)
	}
	n.replicas.Reconcile(image, change, n.settings.Load())
	n.dropOffsets(previous, image, change)
}

func (n *node) adoptSettings(image *metadata.Image) {
	settings := n.settings.Load()
	n.settings.Store(settings.WithDynamic(image.BrokerConfigs(metadata.ClusterWide), image.BrokerConfigs(settings.NodeID())))
}

// createStartupTopics creates those topics of the settings that are missing.
func (n *node) createStartupTopics(ctx context.Context) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Version = request.MaxVersion()
	for _, spec := range n.settings.Load().StartupTopics() {
		if existing := n.metadata.Image().Topic(spec.Name); existing == nil {
			request.Topics = append(request.Topics,
				kmsg.CreateTopicsRequestTopic{Topic: spec.Name, NumPartitions: spec.Partitions, ReplicationFactor: spec.Replicas})
		} else if spec.Partitions > 0 && int(spec.Partitions) != len(existing.Partitions) {
			n.logger.Warn("a start-up topic already exists with another number of partitions, and is left as it is",
				"topic", spec.Name, "partitions", len(existing.Partitions))
		}
	}
	if len(request.Topics) == 0 {
		return nil
	}
	response, err := n.metadata.Do(ctx, request)
	created, ok := response.(*kmsg.CreateTopicsResponse)
	if !ok {
		return fmt.Errorf("creating the start-up topics: %w", err)
	}
	for _, topic := range created.Topics {
		if topic.ErrorCode != errcode.None {
			reason := errcode.Name(topic.ErrorCode)
			if topic.ErrorMessage != nil {
				reason = *topic.ErrorMessage
			}
			return fmt.Errorf("cannot create the topic %q: %s", topic.Topic, reason)
		}
	}
	return nil
}

func (n *node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// await returns nil when ctx ends, or before that the failure that ends the node.
func (n *node) await(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-n.metadata.Failed():
		return err
	case err := <-n.failed:
		return err
	}
}

func (n *node) close() (err error) {
	n.mu.Lock()
	n.following = false
	n.mu.Unlock()
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
