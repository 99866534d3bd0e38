package metadata

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka's features (KIP-584). They tell clients and tools what the cluster supports. They do
// not affect what Minnow stores, which depends only on the format level.
const (
	// EligibleLeadersFeature at level 1 enables eligible leader replicas (KIP-966).
	EligibleLeadersFeature = "eligible.leader.replicas.version"
	// GroupFeature at level 1 enables the consumer group protocol (KIP-848).
	GroupFeature = "group.version"
	// QuorumFeature at level 1 allows voters to be added and removed (KIP-853).
	QuorumFeature = "kraft.version"
	// MetadataFeature names the Kafka release that the cluster acts as.
	MetadataFeature = "metadata.version"
	// ShareFeature at level 1 enables share groups (KIP-932). Kafka's level 2 adds dead-letter
	// queues.
	ShareFeature = "share.version"
	// TransactionFeature at level 2 enables version 2 of the transaction protocol (KIP-890).
	TransactionFeature = "transaction.version"
)

// Feature is a feature's supported range of levels, and its level in a new cluster.
type Feature struct {
	Name                     string
	Lowest, Highest, Initial int16
	CanDowngrade             bool
}

// SupportedFeatures returns the features with the ranges of Kafka 4.4, sorted by name.
func SupportedFeatures() []Feature {
	return []Feature{
		{Name: EligibleLeadersFeature, Lowest: 0, Highest: 1, Initial: 1},
		{Name: GroupFeature, Lowest: 0, Highest: 1, Initial: 1, CanDowngrade: true},
		{Name: QuorumFeature, Lowest: 0, Highest: 1, Initial: 0},
		{Name: MetadataFeature, Lowest: 7, Highest: 33, Initial: 33},
		{Name: ShareFeature, Lowest: 0, Highest: 1, Initial: 1, CanDowngrade: true},
		{Name: TransactionFeature, Lowest: 0, Highest: 2, Initial: 2, CanDowngrade: true},
	}
}

// DescribeFeatures fills in the features of an ApiVersions response of the given version.
func (i *Image) DescribeFeatures(response *kmsg.ApiVersionsResponse, version int16) {
	response.FinalizedFeaturesEpoch = i.featuresEpoch
	for _, f := range SupportedFeatures() {
		// Clients that use a version below 4 fail on a range that starts at 0.
		if f.Lowest > 0 || version >= 4 {
			response.SupportedFeatures = append(response.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: f.Name, MinVersion: f.Lowest, MaxVersion: f.Highest})
		}
		if level := i.features[f.Name]; level > 0 {
			response.FinalizedFeatures = append(response.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: f.Name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
}
