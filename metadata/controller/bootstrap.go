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

// allocateProducerIDs is answered with the first id of a new block of producer ids.
type allocateProducerIDs struct{}

// bootstrap writes the first records of a new cluster.
func (c *machine) bootstrap() outcome {
	if c.image.ClusterID() != "" {
		return outcome{}
	}
	id := config.ClusterID.Get(c.static)
	if id == "" {
		id = c.randomID().Base64()
	}
	return outcome{records: []*record.Record{
		metadata.FormatRecord(metadata.LatestFormatLevel), metadata.ClusterRecord(id, c.randomID()), metadata.FeaturesRecord(initialFeatures(c.static), c.image.Offset()), c.initialConfigsRecord(),
	}}
}

// allNodesUpgraded reports that every node supports metadata.LatestFormatLevel, so the
// controller can raise the format level.
type allNodesUpgraded struct{}

// formatRaised is the effect of raising the format level.
type formatRaised struct{}

func (allNodesUpgraded) decide(c *machine) outcome {
	if c.image.FormatLevel() >= metadata.LatestFormatLevel {
		return outcome{}
	}
	return outcome{records: []*record.Record{metadata.FormatRecord(metadata.LatestFormatLevel)}, effects: []effect{formatRaised{}}}
}

func (allocateProducerIDs) decide(c *machine) outcome {
	first := c.image.NextProducerID()
	return outcome{number: first, records: []*record.Record{metadata.ProducerIDsRecord(first + producerIDBlock)}}
}

// randomID returns an id for a cluster or a topic. It avoids ids that start with eight zero
// bytes, which Kafka reserves, and ids whose text starts with a dash, which Kafka's tools would
// parse as a flag.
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
