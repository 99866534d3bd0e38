package config

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// UplinkPrefix begins every key of the uplink.
const UplinkPrefix = "minnow.uplink."

// The uplink's keys.
const (
	UplinkBootstrapServers      List   = "minnow.uplink.bootstrap.servers"
	UplinkClientConfig          String = "minnow.uplink.client.config"
	UplinkTopics                List   = "minnow.uplink.topics"
	UplinkTopicsExclude         List   = "minnow.uplink.topics.exclude"
	UplinkTopicPrefix           String = "minnow.uplink.topic.prefix"
	UplinkCreateTopics          Bool   = "minnow.uplink.create.topics.enable"
	UplinkDelivery              String = "minnow.uplink.delivery"
	UplinkPositionsTopic        String = "minnow.uplink.positions.topic"
	UplinkTransactionalIDPrefix String = "minnow.uplink.transactional.id.prefix"
	UplinkDeadLetterTopic       String = "minnow.uplink.dead.letter.topic"
	UplinkCompressionType       String = "minnow.uplink.compression.type"
	UplinkBytesPerSecond        Int64  = "minnow.uplink.bytes.per.second"
	UplinkLingerMs              Int32  = "minnow.uplink.linger.ms"
	UplinkBufferBytes           Int64  = "minnow.uplink.buffer.bytes"
)

// The values of UplinkDelivery.
const (
	ExactlyOnce = "exactly-once"
	AtLeastOnce = "at-least-once"
)

func uplinkKeys() []key {
	return []key{
		listKey(UplinkBootstrapServers, "").must(hostsAndPorts).
			honoured("The Kafka or Minnow to which records are forwarded. Empty turns the uplink off."),
		stringKey(UplinkClientConfig, null).must(nonEmptyPath).
			honoured("A Kafka client's properties file with the upstream's security.protocol, sasl.* and ssl.* keys. It is read for each connection."),
		listKey(UplinkTopics, ".*").must(regularExpressions).notEmpty().
			honoured("The topics to forward. An expression must match the whole name. Names that begin with two underscores are never forwarded."),
		listKey(UplinkTopicsExclude, "").must(regularExpressions).
			honoured("Topics not to forward, although minnow.uplink.topics matches them."),
		stringKey(UplinkTopicPrefix, "").must(namePrefix).
			honoured("What is put before a topic's name upstream, such as the name of the site and a dot."),
		boolKey(UplinkCreateTopics, "true").
			honoured("Whether the uplink creates the topics that it misses upstream."),
		stringKey(UplinkDelivery, ExactlyOnce).oneOf(ExactlyOnce, AtLeastOnce).
			honoured("How often a record may arrive. Exactly once needs transactions and a compacted topic upstream."),
		stringKey(UplinkPositionsTopic, "minnow-uplink-positions").must(topicNameOrEmpty).notEmpty().
			honoured("The compacted upstream topic that holds how far each partition has been forwarded. Sites may share it."),
		stringKey(UplinkTransactionalIDPrefix, "minnow-uplink-").must(namePrefix).
			honoured("The start of the uplink's transactional id, which goes on with the cluster id and the node id."),
		stringKey(UplinkDeadLetterTopic, "").must(topicNameOrEmpty).dynamic().
			honoured("The upstream topic for records that the upstream refuses. Without one, such a record stops its partition."),
		stringKey(UplinkCompressionType, "zstd").oneOf("none", "gzip", "snappy", "lz4", "zstd").
			honoured("How records are compressed on their way upstream. If the upstream refuses the codec, the uplink tries gzip and then none."),
		sizeKey(UplinkBytesPerSecond, "0").must(uplinkRate).dynamic().
			honoured("The most that this broker's uplink sends and receives, counted after compression and TLS."),
		intKey(UplinkLingerMs, "1000").between(0, 3_600_000).
			honoured("How long the uplink gathers new records once it has caught up. Longer costs less traffic."),
		sizeKey(UplinkBufferBytes, "16777216").atLeast(2 << 20).
			honoured("The memory of the uplink, compression included. Only a batch or a record above an eighth of it takes more."),
	}
}

// Uplink is the uplink's settings.
type Uplink struct {
	BootstrapServers                             []string
	ClientConfig, Delivery, Compression          string
	TopicPrefix, PositionsTopic, DeadLetterTopic string
	TransactionalIDPrefix                        string
	CreatesTopics                                bool
	BytesPerSecond, BufferBytes                  int64
	Linger                                       time.Duration
}

// HasUplink reports whether records are forwarded to an upstream.
func (s *Settings) HasUplink() bool { return len(UplinkBootstrapServers.Get(s)) > 0 }

// Uplink returns the uplink's settings.
func (s *Settings) Uplink() Uplink {
	return Uplink{
		BootstrapServers: UplinkBootstrapServers.Get(s), ClientConfig: UplinkClientConfig.Get(s),
		Delivery: UplinkDelivery.Get(s), Compression: UplinkCompressionType.Get(s),
		TopicPrefix: UplinkTopicPrefix.Get(s), PositionsTopic: UplinkPositionsTopic.Get(s), DeadLetterTopic: UplinkDeadLetterTopic.Get(s),
		TransactionalIDPrefix: UplinkTransactionalIDPrefix.Get(s), CreatesTopics: UplinkCreateTopics.Get(s),
		BytesPerSecond: UplinkBytesPerSecond.Get(s), BufferBytes: UplinkBufferBytes.Get(s), Linger: UplinkLingerMs.Duration(s),
	}
}

// Forwards reports whether the uplink covers a topic.
func (s *Settings) Forwards(topic string) bool { return s.forwarded.Matches(topic) }

// TopicFilter is the topics that an uplink covers. The zero value has none.
type TopicFilter struct {
	included, excluded []*regexp.Regexp
	positionsTopic     string
}

// NewTopicFilter takes the values of UplinkTopics, UplinkTopicsExclude and
// UplinkPositionsTopic. A list with a malformed expression matches nothing.
func NewTopicFilter(topics, exclude []string, positionsTopic string) TopicFilter {
	filter := TopicFilter{positionsTopic: positionsTopic}
	filter.included, _ = wholeNamePatterns(topics)
	filter.excluded, _ = wholeNamePatterns(exclude)
	return filter
}

// Matches reports whether a topic is forwarded.
func (f TopicFilter) Matches(topic string) bool {
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) }
	// A broker that is itself an upstream holds the positions of others, which mean nothing further up.
	if strings.HasPrefix(topic, "__") || topic == f.positionsTopic {
		return false
	}
	return slices.ContainsFunc(f.included, matches) && !slices.ContainsFunc(f.excluded, matches)
}

func (s *Settings) resolveUplink() error {
	if !s.HasUplink() {
		return nil
	}
	if UplinkDeadLetterTopic.Get(s) == UplinkPositionsTopic.Get(s) {
		return blame(UplinkDeadLetterTopic, "%s and %s name the same topic: give each its own", UplinkDeadLetterTopic, UplinkPositionsTopic)
	}
	// The keys' rules have checked the expressions.
	s.forwarded = NewTopicFilter(UplinkTopics.Get(s), UplinkTopicsExclude.Get(s), UplinkPositionsTopic.Get(s))
	return nil
}

// uplinkNotes names the uplink's keys that are set although it is off.
func (s *Settings) uplinkNotes() []string {
	var idle []string
	for name := range s.static {
		if strings.HasPrefix(name, UplinkPrefix) && name != string(UplinkBootstrapServers) {
			idle = append(idle, name)
		}
	}
	if len(idle) == 0 || s.HasUplink() {
		return nil
	}
	slices.Sort(idle)
	return []string{"these settings have no effect, because " + string(UplinkBootstrapServers) + " is empty: " + strings.Join(idle, ", ")}
}

func wholeNamePatterns(expressions []string) (patterns []*regexp.Regexp, ok bool) {
	for _, expression := range expressions {
		// Alone first, or an unbalanced expression could close the group around it.
		_, unbalanced := regexp.Compile(expression)
		pattern, err := regexp.Compile(`^(?:` + expression + `)$`)
		if unbalanced != nil || err != nil {
			return nil, false
		}
		patterns = append(patterns, pattern)
	}
	return patterns, true
}

func regularExpressions() rule {
	return rule{func(v value) bool { _, ok := wholeNamePatterns(v.items); return ok }, "regular expressions without commas (such as `sensors\\..*`)"}
}

func hostsAndPorts() rule {
	malformed := func(item string) bool {
		host, port, err := net.SplitHostPort(item)
		number, portErr := strconv.ParseUint(port, 10, 16)
		return err != nil || portErr != nil || number == 0 || host == ""
	}
	return rule{func(v value) bool { return !slices.ContainsFunc(v.items, malformed) }, "a list of HOST:PORT"}
}

func namePrefix() rule {
	return rule{
		func(v value) bool {
			return v.text == "" || len(v.text) <= 100 && consistsOf(v.text, letters+digits+"._-")
		},
		"up to 100 letters, digits, dots, underscores or dashes",
	}
}

func topicNameOrEmpty() rule {
	return rule{
		func(v value) bool {
			return v.text == "" || len(v.text) <= 249 && v.text != "." && v.text != ".." && consistsOf(v.text, letters+digits+"._-")
		},
		"a topic name",
	}
}

// uplinkRate has a floor because a TLS handshake must fit into the time that a connection gets.
func uplinkRate() rule {
	return rule{func(v value) bool { return v.integer == 0 || v.integer >= 2048 }, "at least 2048, or 0 for no limit"}
}
