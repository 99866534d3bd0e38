package config

import (
	"slices"
	"strconv"
	"strings"
)

// TopicSpec is a topic to create at start-up.
type TopicSpec struct {
	Name       string
	Partitions int32 // -1 for num.partitions
	Replicas   int16 // -1 for default.replication.factor
	// CleanupPolicy is compact or delete, or empty for the broker's default.
	CleanupPolicy string
}

// Configs returns the topic's own configs, in a new map.
func (spec TopicSpec) Configs() map[string]string {
	configs := make(map[string]string)
	if spec.CleanupPolicy != "" {
		configs["cleanup.policy"] = spec.CleanupPolicy
	}
	return configs
}

func (s *Settings) resolveStartupTopics() error {
	for _, item := range Topics.Get(s) {
		spec, ok := parseTopicSpec(item)
		if !ok {
			return blame(Topics, "the topic %s is not NAME[:PARTITIONS[:REPLICAS]] with counts of at least 1, and then perhaps :compact", quote(item))
		}
		// The controller has the last word on names, but only after the data
		// directory has been opened, and a bad setting must touch nothing.
		if len(spec.Name) > 249 || spec.Name == "." || spec.Name == ".." || !consistsOf(spec.Name, letters+digits+"._-") {
			return blame(Topics, "%s is not a topic name: use up to 249 letters, digits, dots, underscores or dashes", quote(spec.Name))
		}
		switch i := slices.IndexFunc(s.startupTopics, func(other TopicSpec) bool { return other.Name == spec.Name }); {
		case i < 0:
			s.startupTopics = append(s.startupTopics, spec)
		case s.startupTopics[i] != spec:
			return blame(Topics, "the topic %s is given twice with different counts", spec.Name)
		}
	}
	return nil
}

func parseTopicSpec(item string) (TopicSpec, bool) {
	fields := strings.Split(item, ":")
	spec := TopicSpec{Name: fields[0], Partitions: -1, Replicas: -1}
	if len(fields) > 1 {
		partitions, err := strconv.ParseInt(fields[1], 10, 32)
		if err != nil || partitions < 1 {
			return spec, false
		}
		spec.Partitions = int32(partitions)
	}
	if len(fields) > 2 {
		replicas, err := strconv.ParseInt(fields[2], 10, 16)
		if err != nil || replicas < 1 {
			return spec, false
		}
		spec.Replicas = int16(replicas)
	}
	if len(fields) > 3 {
		spec.CleanupPolicy = fields[3]
		return spec, len(fields) == 4 && (fields[3] == "compact" || fields[3] == "delete")
	}
	return spec, true
}
