package metadata

import (
	"strings"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// OffsetsTopic holds groups and their offsets.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of transactions.
	TransactionsTopic = "__transaction_state"
	// ShareStateTopic holds the delivery state of share groups.
	ShareStateTopic = "__share_group_state"
	// SchemasTopic holds the schema registry. It is not _schemas, which Confluent's registry may own.
	SchemasTopic = "__minnow_schemas"
	// LogTopic is the name that Kafka's tools use for the metadata log. It is not a real topic.
	LogTopic = "__cluster_metadata"

	maxTopicNameBytes = 249
)

// IsInternal reports whether a topic belongs to a coordinator.
func IsInternal(name string) bool {
	return name == OffsetsTopic || name == TransactionsTopic || name == ShareStateTopic || name == SchemasTopic
}

// ValidateTopicName returns INVALID_TOPIC_EXCEPTION for a name that Kafka does not allow.
func ValidateTopicName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return errcode.New(errcode.InvalidTopicException, "%q cannot be the name of a topic", name)
	case len(name) > maxTopicNameBytes:
		return errcode.New(errcode.InvalidTopicException,
			"a topic's name has at most %d characters, and this one has %d", maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, isForbiddenInName):
		return errcode.New(errcode.InvalidTopicException,
			"topic name %q has characters other than ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func isForbiddenInName(r rune) bool {
	isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !isAlphanumeric && r != '.' && r != '_' && r != '-'
}

// CollidingTopic returns a topic whose name equals name if '.' and '_' are treated as
// the same character, or nil. Kafka forbids such pairs, because their metric names collide.
func (i *Image) CollidingTopic(name string) *Topic { return i.findCollision("", name) }

// findCollision looks for a topic named prefix+rest, trying both '.' and '_' at each such
// character of rest. It abandons a spelling as soon as no topic starts with it, so the search
// is not exponential and needs no extra index.
func (i *Image) findCollision(prefix, rest string) *Topic {
	at := strings.IndexAny(rest, "._")
	if at < 0 {
		return i.Topic(prefix + rest)
	}
	for _, separator := range []string{".", "_"} {
		longer := prefix + rest[:at] + separator
		if !i.hasTopicWithPrefix(longer) {
			continue
		}
		if topic := i.findCollision(longer, rest[at+1:]); topic != nil {
			return topic
		}
	}
	return nil
}

func (i *Image) hasTopicWithPrefix(prefix string) (found bool) {
	i.topics.Root().WalkPrefix([]byte(prefix), func([]byte, *Topic) bool {
		found = true
		return true
	})
	return found
}
