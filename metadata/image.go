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

// Image is the cluster's metadata at one point of the log. Nothing that can be
// reached from it changes, or may be changed by a caller.
type Image struct {
	// offset counts the records that made this image.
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
	// names leads from id to name, so that altering a topic touches one tree.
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
	// DirectoryID tells a broker that has its data from one that was wiped.
	DirectoryID [16]byte
	Rack        string
	// Fenced means that the controller takes the broker for dead.
	Fenced       bool
	ShuttingDown bool
	Endpoints    []Endpoint
	// Nonce is random for each process, so that a registration can be sent twice.
	Nonce uint64
}

// IsActive reports whether a broker, which may be nil, may become a leader or join an ISR.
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
	// RequestedReplicas is the replication factor that was asked for if it was capped, and otherwise 0.
	RequestedReplicas int
}

// Change says how an image differs from the one before it.
type Change struct {
	// Topics were created, altered or deleted. Each is listed once.
	Topics        []protocol.TopicID
	BrokerConfigs bool
	// All means that a snapshot was installed. The other fields are still complete.
	All bool
}

func EmptyImage() *Image {
	return &Image{
		topics: iradix.New[*Topic](), names: iradix.New[string](), groupConfigs: iradix.New[map[string]string](),
		scramUsers: iradix.New[scramUser](),
	}
}

// Offset returns how many records made the image.
func (i *Image) Offset() int64 { return i.offset }

// FormatLevel returns the level of the metadata's records. Every node of the cluster understands it.
func (i *Image) FormatLevel() uint32 { return i.formatLevel }

// ClusterID returns the id that the cluster was founded with.
func (i *Image) ClusterID() string { return i.clusterID }

// Secret returns a random value that every node knows and no client does.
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

// Features returns the finalized features above level 0, and a number that
// rises whenever they change.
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

// SharesUsers is true only if two images have the same SCRAM users, and costs nothing.
func (i *Image) SharesUsers(other *Image) bool { return i.scramUsers == other.scramUsers }

// SharesGroupConfigs is SharesUsers for the configs of groups.
func (i *Image) SharesGroupConfigs(other *Image) bool { return i.groupConfigs == other.groupConfigs }

// WasDeleted reports whether the deletion of a topic is on record, which alone
// allows its data to be removed. Old deletions are forgotten, so false proves nothing.
func (i *Image) WasDeleted(topicID protocol.TopicID) bool { return i.deletions.contains(topicID) }

// MinISRConfig must be the same on every broker, or they would disagree on what
// is committed. So Kafka keeps it cluster-wide from a cluster's first day.
const MinISRConfig = "min.insync.replicas"

// DeletedTopics returns the ids for which WasDeleted is true, oldest first.
func (i *Image) DeletedTopics() []protocol.TopicID { return i.deletions.oldestFirst() }
