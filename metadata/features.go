package metadata

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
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

// The upgrade types of UpdateFeatures.
const (
	upgrade         = 1
	safeDowngrade   = 2
	unsafeDowngrade = 3
)

type feature struct {
	name                     string
	lowest, highest, initial int16
	canDowngrade             bool
}

// supportedFeatures has the ranges of Kafka 4.4, in order of name.
func supportedFeatures() []feature {
	return []feature{
		{name: EligibleLeadersFeature, lowest: 0, highest: 1, initial: 1},
		{name: GroupFeature, lowest: 0, highest: 1, initial: 1, canDowngrade: true},
		{name: QuorumFeature, lowest: 0, highest: 1, initial: 0},
		{name: MetadataFeature, lowest: 7, highest: 33, initial: 33},
		{name: ShareFeature, lowest: 0, highest: 1, initial: 1, canDowngrade: true},
		{name: TransactionFeature, lowest: 0, highest: 2, initial: 2, canDowngrade: true},
	}
}

func initialFeatures(settings *config.Settings) map[string]int16 {
	levels := make(map[string]int16)
	for _, f := range supportedFeatures() {
		levels[f.name] = f.initial
	}
	// As in Kafka, only a quorum that the settings do not list can change its voters from the start.
	if len(config.ControllerQuorumVoters.Get(settings)) == 0 {
		levels[QuorumFeature] = 1
	}
	return levels
}

// DescribeFeatures fills in the features of an ApiVersions response of the given version.
func (i *Image) DescribeFeatures(response *kmsg.ApiVersionsResponse, version int16) {
	response.FinalizedFeaturesEpoch = i.featuresEpoch
	for _, f := range supportedFeatures() {
		// Clients that ask below version 4 fail on a range that starts at 0.
		if f.lowest > 0 || version >= 4 {
			response.SupportedFeatures = append(response.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MinVersion: f.lowest, MaxVersion: f.highest})
		}
		if level := i.features[f.name]; level > 0 {
			response.FinalizedFeatures = append(response.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
}

// updateFeatures makes all the updates or none. Of two for one feature the last counts.
func (c *controller) updateFeatures(request *kmsg.UpdateFeaturesRequest) outcome {
	updates := make(map[string]kmsg.UpdateFeaturesRequestFeatureUpdate)
	response := kmsg.NewPtrUpdateFeaturesResponse()
	for _, update := range request.FeatureUpdates {
		if request.Version == 0 {
			update.UpgradeType = upgrade // Kafka pays no heed to AllowDowngrade.
		}
		updates[update.Feature] = update
		response.Results = append(response.Results,
			kmsg.UpdateFeaturesResponseResult{Feature: update.Feature, ErrorMessage: new(errcode.Name(errcode.None))})
	}
	levels, changed := maps.Clone(c.image.features), false
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		update := updates[name]
		if err := checkFeatureUpdate(update, levels[name]); err != nil {
			return outcome{response: err}
		}
		changed = changed || levels[name] != update.MaxVersionLevel
		levels[name] = update.MaxVersionLevel
	}
	if request.ValidateOnly || !changed {
		return outcome{response: response}
	}
	return outcome{response: response, records: []*record.Record{featuresRecord(levels, c.image.offset)}}
}

func checkFeatureUpdate(update kmsg.UpdateFeaturesRequestFeatureUpdate, current int16) error {
	invalid := func(format string, args ...any) error {
		return errcode.New(errcode.InvalidUpdateVersion, "no feature was changed, because %q cannot go to level %d: "+format,
			append([]any{update.Feature, update.MaxVersionLevel}, args...)...)
	}
	features := supportedFeatures()
	position := slices.IndexFunc(features, func(f feature) bool { return f.name == update.Feature })
	if position < 0 {
		return invalid("Minnow has no such feature")
	}
	switch f, level := features[position], update.MaxVersionLevel; {
	case update.UpgradeType < upgrade || update.UpgradeType > unsafeDowngrade:
		return invalid("upgrade type %d is unknown", update.UpgradeType)
	case level < f.lowest || level > f.highest:
		return invalid("its levels are %d to %d", f.lowest, f.highest)
	case level > current && update.UpgradeType != upgrade:
		return invalid("it is at %d, and a downgrade was asked for", current)
	case level < current && !f.canDowngrade:
		return invalid("it is at %d, and cannot be lowered", current)
	case level < current && update.UpgradeType == upgrade:
		return invalid("it is at %d, so ask for a downgrade", current)
	}
	return nil
}
