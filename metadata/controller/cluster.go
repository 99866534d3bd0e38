package controller

import (
	"encoding/binary"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol"
)

const (
	// producerIDBlock is how many producer ids one commit reserves, as in Kafka.
	producerIDBlock = 1000
)

// producerIDsWanted is answered with the first id of a new block.
type producerIDsWanted struct{}

// found writes the first records of a cluster that has none.
func (c *machine) found() outcome {
	if c.image.ClusterID() != "" {
		return outcome{}
	}
	id := config.ClusterID.Get(c.static)
	if id == "" {
		id = c.randomID().Base64()
	}
	return outcome{records: []*record.Record{
		metadata.FormatRecord(metadata.LatestFormatLevel), metadata.ClusterRecord(id, c.randomID()), metadata.FeaturesRecord(initialFeatures(c.static), c.image.Offset()), c.foundingConfigsRecord(),
	}}
}

// allNodesUpgraded tells the controller that every node understands formatLevel.
type allNodesUpgraded struct{}

// formatRaised is the effect of raising the format level.
type formatRaised struct{}

func (allNodesUpgraded) decide(c *machine) outcome {
	if c.image.FormatLevel() >= metadata.LatestFormatLevel {
		return outcome{}
	}
	return outcome{records: []*record.Record{metadata.FormatRecord(metadata.LatestFormatLevel)}, effects: []effect{formatRaised{}}}
}

func (producerIDsWanted) decide(c *machine) outcome {
	first := c.image.NextProducerID()
	return outcome{number: first, records: []*record.Record{metadata.ProducerIDsRecord(first + producerIDBlock)}}
}

// randomID returns an id for a cluster or a topic. Kafka reserves ids that
// start with eight zero bytes, and its tools take a leading dash for a flag.
func (c *machine) randomID() (id protocol.TopicID) {
	for {
		high := c.random.Uint64()
		binary.BigEndian.PutUint64(id[:], high)
		binary.BigEndian.PutUint64(id[8:], c.random.Uint64())
		if high != 0 && !strings.HasPrefix(id.Base64(), "-") && c.image.TopicByID(id) == nil {
			return id
		}
	}
}
