package metadata

import (
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/internal/record"
)

const (
	topicIDBytes = 16
	// producerIDBlock is how many producer ids one commit reserves, as in Kafka.
	producerIDBlock = 1000
)

// producerIDsWanted is answered with the first id of a new block.
type producerIDsWanted struct{}

// found writes the first records of a cluster that has none.
func (c *controller) found() outcome {
	if c.image.clusterID != "" {
		return outcome{}
	}
	id := config.ClusterID.Get(c.static)
	if id == "" {
		id = formatID(c.randomID())
	}
	return outcome{records: []*record.Record{
		formatRecord(formatLevel), clusterRecord(id, c.randomID()), featuresRecord(initialFeatures(c.static), c.image.offset), c.foundingConfigsRecord(),
	}}
}

// allNodesUpgraded tells the controller that every node understands formatLevel.
type allNodesUpgraded struct{}

// formatRaised is the effect of raising the format level.
type formatRaised struct{}

func (c *controller) raiseFormatLevel() outcome {
	if c.image.formatLevel >= formatLevel {
		return outcome{}
	}
	return outcome{records: []*record.Record{formatRecord(formatLevel)}, effects: []any{formatRaised{}}}
}

func (c *controller) reserveProducerIDs() outcome {
	first := c.image.nextProducerID
	return outcome{response: first, records: []*record.Record{producerIDsRecord(first + producerIDBlock)}}
}

// randomID returns an id for a cluster or a topic. Kafka reserves ids that
// start with eight zero bytes, and its tools take a leading dash for a flag.
func (c *controller) randomID() (id [16]byte) {
	for {
		high := c.random.Uint64()
		binary.BigEndian.PutUint64(id[:], high)
		binary.BigEndian.PutUint64(id[8:], c.random.Uint64())
		if high != 0 && !strings.HasPrefix(formatID(id), "-") && c.image.TopicByID(id) == nil {
			return id
		}
	}
}

// formatID spells an id as Kafka's tools do.
func formatID(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }
