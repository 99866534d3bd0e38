package uplink

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// Partition 0 of the positions topic holds two kinds of record, with JSON values:
//
//	CLUSTER-ID/TOPIC-ID/PARTITION   a position
//	CLUSTER-ID/node/NODE-ID         a broker that may write positions, and so has to be fenced
const (
	positionsPartition = 0
	positionVersion    = 1
	nodeKeyWord        = "node"
	nodeValue          = `{"version":1}`

	noEpoch     = -1
	noOffset    = -1
	noPartition = -1
)

// position is how far a partition has been forwarded, and where to.
type position struct {
	Version int    `json:"version"`
	Topic   string `json:"topic"`
	// Next is the first offset that has not been forwarded or skipped. LeaderEpoch is the epoch
	// of the offset before it.
	Next        int64 `json:"nextOffset"`
	LeaderEpoch int32 `json:"leaderEpoch"`
	// LastOffset and LastChecksum identify the last record that was sent.
	LastOffset   int64  `json:"lastOffset"`
	LastChecksum uint32 `json:"lastChecksum"`
	// Lost counts the offsets that left the log before they were forwarded.
	Lost int64 `json:"lostRecords"`

	// The upstream partition does not change when the topic gains partitions, which keeps records in order.
	UpstreamTopic     string `json:"upstreamTopic"`
	UpstreamTopicID   string `json:"upstreamTopicId"`
	UpstreamPartition int32  `json:"upstreamPartition"`
}

// positionAtMark returns the position in the local forwarding mark, which may lag the upstream's.
func (u *uplink) positionAtMark(led forwarding.Leader) position {
	mark := u.marks.Mark(led.Partition)
	return position{
		Version: positionVersion, Topic: led.Topic, Next: min(mark.Next, led.Log().Offsets().End), LeaderEpoch: mark.LeaderEpoch,
		LastOffset: noOffset, Lost: mark.Lost, UpstreamPartition: noPartition,
	}
}

func (p position) hasDestinationOf(other position) bool {
	// An upstream from before Kafka 2.8 has no topic ids.
	return p.UpstreamTopic == other.UpstreamTopic && (p.UpstreamTopicID == other.UpstreamTopicID || p.UpstreamTopicID == "" || other.UpstreamTopicID == "")
}

func (p position) encode() []byte {
	value, err := json.Marshal(p)
	if err != nil {
		panic(err) // Every field is of a type that JSON can hold.
	}
	return value
}

func decodePosition(value []byte) (position, error) {
	var p position
	switch err := json.Unmarshal(value, &p); {
	case p.Version > positionVersion:
		return p, fmt.Errorf("has version %d, and this Minnow reads versions up to %d: run a newer Minnow", p.Version, positionVersion)
	case err != nil || p.Version < 1 || p.Next < 0 || p.Lost < 0:
		return p, fmt.Errorf("is %.100q, which is no position: write a tombstone over it", value)
	}
	return p, nil
}

// checksumOf covers the parts of a record that compaction and recompression do not change.
func checksumOf(record *batch.Record) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Update(uint32(record.Timestamp), table, record.Key), table, record.Value)
}

// topicIDText formats a topic id as Kafka's tools do, or returns "" for the zero id.
func topicIDText(id protocol.TopicID) string {
	if id.IsZero() {
		return ""
	}
	return id.Base64()
}

func positionKey(clusterID string, key protocol.TopicIDPartition) []byte {
	return fmt.Appendf(nil, "%s/%s/%d", clusterID, topicIDText(key.TopicID), key.Partition)
}

func nodeKey(clusterID string, nodeID int32) []byte {
	return fmt.Appendf(nil, "%s/%s/%d", clusterID, nodeKeyWord, nodeID)
}

// positionsKey is a parsed key of the positions topic.
type positionsKey struct {
	isNode    bool
	nodeID    int32
	partition protocol.TopicIDPartition
}

// parseKey reports false for a key of another cluster, or of a kind that is not known.
func parseKey(clusterID string, key []byte) (positionsKey, bool) {
	rest, isOurs := strings.CutPrefix(string(key), clusterID+"/")
	word, digits, _ := strings.Cut(rest, "/")
	number, err := strconv.ParseInt(digits, 10, 32)
	if !isOurs || err != nil {
		return positionsKey{}, false
	}
	if word == nodeKeyWord {
		return positionsKey{isNode: true, nodeID: int32(number)}, true
	}
	id, err := base64.RawURLEncoding.DecodeString(word)
	if err != nil || len(id) != 16 {
		return positionsKey{}, false
	}
	return positionsKey{partition: protocol.TopicIDPartition{TopicID: protocol.TopicID(id), Partition: int32(number)}}, true
}
