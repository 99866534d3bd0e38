package metadata

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The features that Minnow shares with Kafka. They tell clients and tools what
// to expect; what Minnow stores is governed by the format level instead.
const (
	// EligibleLeadersFeature is at 1 when replicas outside the ISR that have every committed record may lead.
	EligibleLeadersFeature = "eligible.leader.replicas.version"
	// GroupFeature is at 1 when consumer groups may leave assignment to the broker.
	GroupFeature = "group.version"
	// QuorumFeature is at 1 when voters are known by their directory ids, and can be added and removed.
	QuorumFeature = "kraft.version"
	// MetadataFeature names the Kafka release that the cluster acts as.
	MetadataFeature = "metadata.version"
	// ShareFeature is at 1 when share groups are served. Kafka's level 2 adds dead-letter queues.
	ShareFeature = "share.version"
	// TransactionFeature is at 2 when clients may use the newer transaction protocol.
	TransactionFeature = "transaction.version"
)

type Feature struct {
	Name                     string
	Lowest, Highest, Initial int16
	CanDowngrade             bool
}

// SupportedFeatures has the ranges of Kafka 4.4, in order of name.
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
		// Clients that ask below version 4 fail on a range that starts at 0.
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
