package rebuild

import (
	"maps"
	"math"
	"strconv"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// HeldTopic is a topic that deletes nothing until an operator sets its configs again.
type HeldTopic struct {
	Topic string `json:"topic"`
	// BackupConfigs has the backup's value of each config that was replaced, or null
	// where the backup left it at its default.
	BackupConfigs map[string]*string `json:"backupConfigs"`
}

// holdDeletion returns new configs for a backup's topics that have records on disk, with
// retention, compaction and dropping turned off. The configs may have changed since the
// backup, and the old ones could delete records that the new ones kept.
func holdDeletion(image *metadata.Image, surveys []*Survey, settings *config.Settings) (configs map[ID]map[string]string, held []HeldTopic) {
	hasRecords := make(map[ID]bool)
	for _, survey := range surveys {
		for _, replica := range survey.Replicas {
			hasRecords[replica.TopicID] = hasRecords[replica.TopicID] || replica.EndOffset > replica.StartOffset
		}
	}
	settings = settings.WithDynamic(image.BrokerConfigs(metadata.ClusterWide), image.BrokerConfigs(settings.NodeID()))
	configs = make(map[ID]map[string]string)
	for topic := range image.Topics() {
		if !hasRecords[ID(topic.ID)] || metadata.IsInternal(topic.Name) {
			continue
		}
		changed, replaced := keepingConfigs(settings.Topic(topic.Configs)), make(map[string]*string)
		for key, value := range changed {
			if old, isSet := topic.Configs[key]; !isSet {
				replaced[key] = nil
			} else if old != value {
				replaced[key] = &old
			}
		}
		if len(replaced) > 0 {
			configs[ID(topic.ID)] = make(map[string]string)
			maps.Copy(configs[ID(topic.ID)], topic.Configs)
			maps.Copy(configs[ID(topic.ID)], changed)
			held = append(held, HeldTopic{Topic: topic.Name, BackupConfigs: replaced})
		}
	}
	return configs, held
}

// keepingConfigs returns the configs that make a topic keep every record. They leave
// cleanup.policy as it is, which clients such as Kafka Connect check.
func keepingConfigs(topic *config.Topic) map[string]string {
	configs := make(map[string]string)
	if topic.Delete {
		configs["retention.ms"], configs["retention.bytes"] = "-1", "-1"
	}
	if topic.Compact {
		never := strconv.FormatInt(math.MaxInt64, 10)
		configs["min.compaction.lag.ms"], configs["max.compaction.lag.ms"] = never, never
	}
	if topic.Drop == config.DropOldest {
		configs["minnow.drop"] = config.DropNever
	}
	return configs
}
