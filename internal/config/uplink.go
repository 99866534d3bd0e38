package config

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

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
	// If this broker is also an upstream, its positions topic is of no use to the next cluster.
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
		return keyErrorf(UplinkDeadLetterTopic, "%s and %s name the same topic: give each its own", UplinkDeadLetterTopic, UplinkPositionsTopic)
	}
	// The keys' rules have checked the expressions.
	s.forwarded = NewTopicFilter(UplinkTopics.Get(s), UplinkTopicsExclude.Get(s), UplinkPositionsTopic.Get(s))
	return nil
}

// uplinkNotes names the uplink's keys that are set although it is off.
func (s *Settings) uplinkNotes() []string {
	var unused []string
	for name := range s.static {
		if strings.HasPrefix(name, UplinkPrefix) && name != string(UplinkBootstrapServers) {
			unused = append(unused, name)
		}
	}
	if len(unused) == 0 || s.HasUplink() {
		return nil
	}
	slices.Sort(unused)
	return []string{"these settings have no effect, because " + string(UplinkBootstrapServers) + " is empty: " + strings.Join(unused, ", ")}
}

func wholeNamePatterns(expressions []string) (patterns []*regexp.Regexp, ok bool) {
	for _, expression := range expressions {
		// Compile it alone first: "a)|(b" would be valid inside the parentheses below.
		_, unbalanced := regexp.Compile(expression)
		pattern, err := regexp.Compile(`^(?:` + expression + `)$`)
		if unbalanced != nil || err != nil {
			return nil, false
		}
		patterns = append(patterns, pattern)
	}
	return patterns, true
}
