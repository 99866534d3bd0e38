package replica

import (
	"slices"
	"strings"

	"github.com/minnow/minnow/broker/monitor"
)

// Traffic returns the counters that the partition shares with the rest of its topic.
// They last as long as this broker has a replica of the topic.
func (p *Partition) Traffic() *monitor.Traffic { return &p.topic.traffic }

// HostedTopic is a topic of which this broker has a replica.
type HostedTopic struct {
	Name    string
	Traffic *monitor.Traffic
}

// HostedTopics returns this broker's topics, by name.
func (s *Set) HostedTopics() []HostedTopic {
	s.mu.RLock()
	hosted := make([]HostedTopic, 0, len(s.topics))
	for _, t := range s.topics {
		hosted = append(hosted, HostedTopic{t.name, &t.traffic})
	}
	s.mu.RUnlock()
	slices.SortFunc(hosted, func(a, b HostedTopic) int { return strings.Compare(a.Name, b.Name) })
	return hosted
}
