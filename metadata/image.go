// Package metadata holds the cluster's metadata: its id, features, brokers, topics,
// partition leaders, configs, credentials and producer ids. It is internal to Minnow and may
// change in any release.
//
// As in KRaft (KIP-500), every change is a record in a Raft log, and an [Image] is the result
// of applying the records up to some offset. A [Delta] builds the next image from the
// previous one, in time proportional to the change. Package controller decides which records
// to write, and package quorum replicates them.
//
// An Image is immutable, so any goroutine may read it without a lock. A Delta belongs to one
// goroutine.
package metadata

import (
	"cmp"
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/protocol"
)

const (
	// NoLeader is the leader of a partition that has none.
	NoLeader int32 = -1
	// ClusterWide is the broker id of the configs that apply to every broker.
	ClusterWide int32 = -1
	// MaxClusterPartitions bounds the memory of an image, and so of every broker.
	MaxClusterPartitions = 1_000_000
)

// Image is the cluster's metadata at one offset of the log, like Kafka's MetadataImage. Nothing
// reachable from it ever changes, and callers must not modify it.
type Image struct {
	// offset is the number of records applied.
	offset      int64
	formatLevel uint32
	clusterID   string
	secret      [16]byte

	features      map[string]int16
	featuresEpoch int64

	// brokers is in order of id.
	brokers       []*Broker
	brokerConfigs map[int32]map[string]string

	topics *iradix.Tree[*Topic]
	// names maps a topic id to its name, so changing a topic updates only the topics tree.
	names          *iradix.Tree[string]
	partitionCount int
	deletions      deletions

	groupConfigs *iradix.Tree[map[string]string]

	scramUsers *iradix.Tree[scramUser]
	acls       acl.Set
	quotas     quota.Table

	nextProducerID int64
}

// Broker is a broker's latest registration.
type Broker struct {
	ID int32
	// Epoch rises with every registration.
	Epoch int64
	// DirectoryID identifies the broker's data directory. It changes when the directory is
	// wiped.
	DirectoryID [16]byte
	Rack        string
	// Fenced means that the controller considers the broker dead (KIP-631).
	Fenced       bool
	ShuttingDown bool
	Endpoints    []Endpoint
	// Nonce is random for each process. It makes a retried registration harmless, like Kafka's
	// incarnation id.
	Nonce uint64
}

// IsActive reports whether a broker may become a leader or join an ISR. It is false for nil.
func (b *Broker) IsActive() bool { return b != nil && !b.Fenced && !b.ShuttingDown }

// Endpoint is the advertised address of one of a broker's listeners.
type Endpoint struct {
	Listener, Host string
	Port           int32
}

// Topic is a topic and the state of its partitions, of which it has at least one.
type Topic struct {
	Name string
	ID   protocol.TopicID
	// Configs holds the topic's overrides only.
	Configs    map[string]string
	Partitions []Partition
	// RequestedReplicas is the requested replication factor if the topic got fewer replicas,
	// and otherwise 0.
	RequestedReplicas int
}

// HasPartition reports whether the topic has a partition. It is false for a nil topic.
func (t *Topic) HasPartition(index int32) bool {
	return t != nil && index >= 0 && int(index) < len(t.Partitions)
}

// Change says how an image differs from the one before it.
type Change struct {
	// Topics lists, once each, the topics that were created, altered or deleted.
	Topics        []protocol.TopicID
	BrokerConfigs bool
	// All means that the image came from a snapshot. The other fields are filled in even then.
	All bool
}

// EmptyImage returns the image of a log that has no records.
func EmptyImage() *Image {
	return &Image{
		topics: iradix.New[*Topic](), names: iradix.New[string](), groupConfigs: iradix.New[map[string]string](),
		scramUsers: iradix.New[scramUser](),
	}
}

// Offset returns the number of records applied to the image.
func (i *Image) Offset() int64 { return i.offset }

// FormatLevel returns the version of the record format in use. Every node of the cluster
// supports it.
func (i *Image) FormatLevel() uint32 { return i.formatLevel }

// ClusterID returns the id that the cluster was created with.
func (i *Image) ClusterID() string { return i.clusterID }

// Secret returns a random value that is shared by all nodes and never sent to clients.
func (i *Image) Secret() [16]byte { return i.secret }

// Brokers returns the registered brokers, fenced ones too, in order of id.
func (i *Image) Brokers() []*Broker { return i.brokers }

// Broker returns a registered broker, or nil.
func (i *Image) Broker(id int32) *Broker {
	if position, found := i.findBroker(id); found {
		return i.brokers[position]
	}
	return nil
}

func (i *Image) findBroker(id int32) (position int, found bool) {
	return slices.BinarySearchFunc(i.brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) })
}

// BrokerConfigs returns the dynamic configs of one broker, or the ClusterWide ones.
func (i *Image) BrokerConfigs(id int32) map[string]string { return i.brokerConfigs[id] }

// Features returns the finalized features above level 0 (KIP-584), and an epoch that increases
// whenever they change.
func (i *Image) Features() (levels map[string]int16, epoch int64) {
	return i.features, i.featuresEpoch
}

// FeatureLevel returns the finalized level of a feature.
func (i *Image) FeatureLevel(name string) int16 { return i.features[name] }

// PartitionCount returns the number of partitions of all topics together.
func (i *Image) PartitionCount() int { return i.partitionCount }

// Topic returns the topic of that name, or nil.
func (i *Image) Topic(name string) *Topic {
	topic, _ := i.topics.Get([]byte(name))
	return topic
}

// TopicByID returns the topic with that id, or nil.
func (i *Image) TopicByID(id protocol.TopicID) *Topic {
	if name, found := i.names.Get(id[:]); found {
		return i.Topic(name)
	}
	return nil
}

// Topics yields every topic, in order of name.
func (i *Image) Topics() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		i.topics.Root().Walk(func(_ []byte, topic *Topic) bool { return !yield(topic) })
	}
}

// SharesUsers is a constant-time check that two images have the same SCRAM users. It can be
// false for images whose users are equal.
func (i *Image) SharesUsers(other *Image) bool { return i.scramUsers == other.scramUsers }

// SharesGroupConfigs is like SharesUsers, for the configs of groups.
func (i *Image) SharesGroupConfigs(other *Image) bool { return i.groupConfigs == other.groupConfigs }

// WasDeleted reports whether the image remembers the deletion of a topic. A broker removes a
// topic's files only if it does. Old deletions are forgotten, so false does not mean that the
// topic exists.
func (i *Image) WasDeleted(topicID protocol.TopicID) bool { return i.deletions.contains(topicID) }

// MinISRConfig must have the same value on every broker, or brokers would disagree about which
// records are committed. So, as in Kafka, it is stored as a cluster-wide config when the
// cluster is created (KIP-966).
const MinISRConfig = "min.insync.replicas"

// DeletedTopics returns the ids for which WasDeleted is true, oldest first.
func (i *Image) DeletedTopics() []protocol.TopicID { return i.deletions.oldestFirst() }

// GroupConfigs returns a group's config overrides. They can be set before the group exists, and
// remain after it is deleted.
func (i *Image) GroupConfigs(id string) map[string]string {
	configs, _ := i.groupConfigs.Get([]byte(id))
	return configs
}

// ConfiguredGroups yields the ids of the groups that have overrides, in order.
func (i *Image) ConfiguredGroups() iter.Seq[string] {
	return func(yield func(string) bool) {
		i.groupConfigs.Root().Walk(func(id []byte, _ map[string]string) bool { return !yield(string(id)) })
	}
}

// ConfiguredGroupCount returns the number of groups that have overrides.
func (i *Image) ConfiguredGroupCount() int { return i.groupConfigs.Len() }
