package controller

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

// The upgrade types of UpdateFeatures.
const (
	upgrade         = 1
	safeDowngrade   = 2
	unsafeDowngrade = 3
)

func initialFeatures(settings *config.Settings) map[string]int16 {
	levels := make(map[string]int16)
	for _, f := range metadata.SupportedFeatures() {
		levels[f.Name] = f.Initial
	}
	// As in Kafka, the voters can be changed from the start only if controller.quorum.voters is
	// not set.
	if len(config.ControllerQuorumVoters.Get(settings)) == 0 {
		levels[metadata.QuorumFeature] = 1
	}
	return levels
}

// updateFeatures applies all the updates or none (KIP-584). If a feature is repeated, the last
// update wins.
func (c *machine) updateFeatures(request *kmsg.UpdateFeaturesRequest) outcome {
	updates := make(map[string]kmsg.UpdateFeaturesRequestFeatureUpdate)
	response := kmsg.NewPtrUpdateFeaturesResponse()
	for _, update := range request.FeatureUpdates {
		if request.Version == 0 {
			update.UpgradeType = upgrade // Kafka ignores AllowDowngrade.
		}
		updates[update.Feature] = update
		response.Results = append(response.Results,
			kmsg.UpdateFeaturesResponseResult{Feature: update.Feature, ErrorMessage: new(errcode.Name(errcode.None))})
	}
	current, _ := c.image.Features()
	levels, changed := maps.Clone(current), false
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		update := updates[name]
		if err := checkFeatureUpdate(update, levels[name]); err != nil {
			return outcome{err: err}
		}
		changed = changed || levels[name] != update.MaxVersionLevel
		levels[name] = update.MaxVersionLevel
	}
	if request.ValidateOnly || !changed {
		return outcome{response: response}
	}
	return outcome{response: response, records: []*record.Record{metadata.FeaturesRecord(levels, c.image.Offset())}}
}

func checkFeatureUpdate(update kmsg.UpdateFeaturesRequestFeatureUpdate, current int16) error {
	invalid := func(format string, args ...any) error {
		return errcode.New(errcode.InvalidUpdateVersion, "no feature was changed, because %q cannot go to level %d: "+format,
			append([]any{update.Feature, update.MaxVersionLevel}, args...)...)
	}
	features := metadata.SupportedFeatures()
	position := slices.IndexFunc(features, func(f metadata.Feature) bool { return f.Name == update.Feature })
	if position < 0 {
		return invalid("Minnow has no such feature")
	}
	switch f, level := features[position], update.MaxVersionLevel; {
	case update.UpgradeType < upgrade || update.UpgradeType > unsafeDowngrade:
		return invalid("upgrade type %d is unknown", update.UpgradeType)
	case level < f.Lowest || level > f.Highest:
		return invalid("its levels are %d to %d", f.Lowest, f.Highest)
	case level > current && update.UpgradeType != upgrade:
		return invalid("it is at %d, and a downgrade was asked for", current)
	case level < current && !f.CanDowngrade:
		return invalid("it is at %d, and cannot be lowered", current)
	case level < current && update.UpgradeType == upgrade:
		return invalid("it is at %d, so ask for a downgrade", current)
	}
	return nil
}
