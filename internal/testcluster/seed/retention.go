package seed

import (
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// keepsForEver is the retention of a topic that deletes no record for its timestamp.
const keepsForEver = -1

// RetentionOf returns the age in milliseconds at which a topic deletes a record with a
// producer's timestamp, or a negative number for never.
func RetentionOf(topic *config.Topic) int64 {
	if !topic.Delete || topic.Batch.LogAppendTime {
		return keepsForEver
	}
	return topic.RetentionMillis
}

// CheckRetention refuses a timestamp that is already older than the retention. A broker
// would acknowledge such a record and delete it at its next check, so every tool that
// writes records for a user calls this. override tells the user how to write the record
// anyway.
func CheckRetention(timestampMillis, retentionMillis int64, now time.Time, override string) error {
	if retentionMillis < 0 || timestampMillis < 0 || now.UnixMilli()-timestampMillis <= retentionMillis {
		return nil
	}
	remedy := "raise retention.ms (-1 keeps everything)"
	if looksLikeSeconds(timestampMillis) {
		remedy = fmt.Sprintf("it looks like seconds where milliseconds are needed, so write %d000", timestampMillis)
	}
	return fmt.Errorf("the timestamp %d (%s) is already past the topic's retention.ms of %d, and the record would be deleted: %s, or %s to write it anyway",
		timestampMillis, time.UnixMilli(timestampMillis).UTC().Format(time.RFC3339), retentionMillis, remedy, override)
}

// looksLikeSeconds reports whether a number is a time from 2001 to 2286 in seconds.
func looksLikeSeconds(timestamp int64) bool { return timestamp >= 1e9 && timestamp < 1e10 }

// CheckNewTopics refuses expired records for the topics that do not exist yet. Call it
// before they are created, because a corrected file could not change their configs
// afterwards. Load does not check this, because a broker must still start with a file whose
// records have since expired.
func (s *Seed) CheckNewTopics(image *metadata.Image, settings *config.Settings, now time.Time) error {
	for _, topic := range s.Topics {
		if image.Topic(topic.Name) != nil {
			continue
		}
		retention := RetentionOf(settings.Topic(topic.Configs))
		for index := range topic.Partitions {
			if err := topic.checkRetention(topic.records[index], retention, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Topic) checkRetention(records []record, retentionMillis int64, now time.Time) error {
	for _, r := range records {
		if !r.hasTimestamp || t.allowsExpired {
			continue
		}
		if err := CheckRetention(r.Timestamp, retentionMillis, now, "give the topic allowExpired: true"); err != nil {
			return fmt.Errorf("cannot seed the topic %s, line %d of the seed file: %w", t.Name, r.line, err)
		}
	}
	return nil
}
