package uplink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// describeInterval is how often a topic in use is described again, to detect that it was
	// recreated. Its offsets usually show that sooner.
	describeInterval = 5 * time.Minute
	// maxTopicsPerRequest keeps a Metadata response small enough for a slow link.
	maxTopicsPerRequest = 50

	noLeader = -1
)

// errReplaced ends a session, whose sequence numbers belong to the old topic.
var errReplaced = errors.New("has been recreated or truncated upstream")

// destination is an upstream topic, as last described.
type destination struct {
	id      protocol.TopicID
	leaders []int32
	times   timeLimits
	// err is why the topic cannot be written to.
	err error
	// describedAt is zero if the description is known to be out of date.
	describedAt time.Time
}

func (s *session) positionsLeader() int32 {
	return s.destinations[s.settings.PositionsTopic].leaders[positionsPartition]
}

// openPositionsTopic finds or creates the positions topic, and notices if it is
// not the one of the last session.
func (s *session) openPositionsTopic(ctx context.Context) error {
	name := s.settings.PositionsTopic
	if err := s.resolve(ctx, map[string]*topicPlan{name: positionsPlan()}); err != nil {
		return err
	}
	topic := s.destinations[name]
	if topic.id == s.positionsTopicID && !topic.id.IsZero() {
		return nil
	}
	if err := s.checkCompacted(ctx, name); err != nil {
		return err
	}
	if !s.positionsTopicID.IsZero() {
		s.noteEvent(EventPositionsLost, name, wholeTopic, "the positions topic was recreated upstream, and is filled again from what this broker knows")
		s.reader = nil
		for _, src := range s.sources {
			src.commitOffset, src.mustStore = 0, src.committed.UpstreamTopic != ""
		}
	}
	s.positionsTopicID = topic.id
	return nil
}

// checkCompacted refuses a positions topic with cleanup.policy=delete, which would lose the
// position of an idle partition. If the upstream does not reveal the policy, it is assumed
// to be right.
func (s *session) checkCompacted(ctx context.Context, name string) error {
	configs, err := s.describeConfigs(ctx, s.client.Broker(int(s.positionsLeader())), []string{name}, "cleanup.policy")
	if policy := configs[name].values["cleanup.policy"]; strings.Contains(policy, "delete") {
		return fmt.Errorf("the upstream topic %s has cleanup.policy=%.40s, under which positions expire: set it to compact", name, policy)
	}
	return err
}

// updateDestinations describes the upstream topics of some sources, and the uplink's own
// topics, unless their descriptions are recent.
func (s *session) updateDestinations(ctx context.Context, sources []*sourcePartition) error {
	wanted := make(map[string]*topicPlan)
	want := func(name string, plan func() *topicPlan) {
		known := s.destinations[name]
		if _, found := wanted[name]; !found && (known == nil || known.err != nil || time.Since(known.describedAt) > describeInterval) {
			wanted[name] = plan()
		}
	}
	if s.isExactlyOnce() {
		want(s.settings.PositionsTopic, positionsPlan)
	}
	if s.settings.DeadLetterTopic != "" && s.settings.DeadLetterTopic != s.settings.PositionsTopic {
		want(s.settings.DeadLetterTopic, deadLetterPlan)
	}
	for _, src := range sources {
		if src.hasRecords() && !s.isOwnTopic(src.upstreamTopic) {
			want(src.upstreamTopic, func() *topicPlan { return s.planOf(src) })
		}
	}
	return s.resolve(ctx, wanted)
}

func (s *session) isOwnTopic(name string) bool {
	return name == s.settings.PositionsTopic || name == s.settings.DeadLetterTopic
}

// resolve describes topics, and creates the missing ones if allowed. An error for one topic
// is stored in its destination. Only an error for the positions topic is returned.
func (s *session) resolve(ctx context.Context, wanted map[string]*topicPlan) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(wanted)), maxTopicsPerRequest) {
		brokers, err := s.describe(ctx, names)
		if err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return errcode.Of(s.destinations[name].err) != errcode.UnknownTopicOrPartition })
		if !s.settings.CreatesTopics {
			for _, name := range missing {
				s.destinations[name].err = fmt.Errorf("it does not exist: create it, or set %s=true", config.UplinkCreateTopics)
			}
		} else if len(missing) > 0 {
			if err := s.create(ctx, missing, wanted, brokers); err != nil {
				return err
			}
		}
		if err := s.readTimeLimits(ctx, names, missing); err != nil {
			return err
		}
	}
	if _, isWanted := wanted[s.settings.PositionsTopic]; !isWanted {
		return nil
	}
	positions := s.destinations[s.settings.PositionsTopic]
	if positions.err == nil && positions.leaders[positionsPartition] == noLeader {
		positions.err = upstreamErrorOf(errcode.LeaderNotAvailable, nil)
	}
	if positions.err != nil {
		return fmt.Errorf("the upstream topic %s: %w", s.settings.PositionsTopic, positions.err)
	}
	return nil
}

// describe replaces the destinations of some topics, and returns the number of live brokers.
func (s *session) describe(ctx context.Context, names []string) (brokers int, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = make([]kmsg.MetadataRequestTopic, len(names)), false
	for i := range names {
		request.Topics[i].Topic = &names[i]
	}
	response, err := link.Request[*kmsg.MetadataResponse](ctx, s.timeout, s.client, request)
	if err != nil {
		return 0, fmt.Errorf("reaching %s: %w", strings.Join(s.settings.BootstrapServers, ","), err)
	}
	if err := s.checkNotSelf(response); err != nil {
		return 0, err
	}
	s.upstreamID = unnamedCluster
	if response.ClusterID != nil && *response.ClusterID != "" {
		s.upstreamID = *response.ClusterID
	}
	described := make(map[string]*destination)
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			described[*topic.Topic] = destinationOf(topic)
		}
	}
	for _, name := range names {
		previous, current := s.destinations[name], described[name]
		if current == nil {
			return 0, errIncomplete
		}
		if previous != nil && !previous.id.IsZero() && previous.id != current.id {
			return 0, fmt.Errorf("%s %w", name, errReplaced)
		}
		s.destinations[name] = current
	}
	return len(response.Brokers), nil
}

// checkNotSelf refuses to forward records to the cluster that they come from, which would never end.
func (s *session) checkNotSelf(response *kmsg.MetadataResponse) error {
	if response.ClusterID != nil && *response.ClusterID == s.clusterID {
		return fmt.Errorf("the upstream has this cluster's own id, %s, so forwarding would be a loop: correct %s, or give the two different ids", s.clusterID, config.UplinkBootstrapServers)
	}
	return nil
}

func destinationOf(topic kmsg.MetadataResponseTopic) *destination {
	d := &destination{err: upstreamErrorOf(topic.ErrorCode, nil), describedAt: time.Now()}
	if d.err == nil && len(topic.Partitions) == 0 {
		d.err = upstreamErrorOf(errcode.LeaderNotAvailable, nil)
	}
	if d.err != nil {
		return d
	}
	d.id, d.leaders = topic.TopicID, slices.Repeat([]int32{noLeader}, len(topic.Partitions))
	for _, partition := range topic.Partitions {
		if partition.Partition >= 0 && int(partition.Partition) < len(d.leaders) {
			d.leaders[partition.Partition] = max(partition.Leader, noLeader)
		}
	}
	return d
}

// topicConfigs is the DescribeConfigs result for one topic.
type topicConfigs struct {
	code   int16
	values map[string]string
}

// describeConfigs returns some configs of some topics. It is not an error if the upstream
// returns none, because an ACL or the API is missing.
func (s *session) describeConfigs(ctx context.Context, to kmsg.Requestor, topics []string, keys ...string) (map[string]topicConfigs, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: keys})
	}
	described := make(map[string]topicConfigs)
	response, err := link.Request[*kmsg.DescribeConfigsResponse](ctx, s.timeout, to, request)
	if link.IsMissingAPI(err) {
		return described, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the configs of %s: %w", topics[0], err)
	}
	for _, resource := range response.Resources {
		configs := topicConfigs{code: resource.ErrorCode, values: make(map[string]string)}
		for _, entry := range resource.Configs {
			if entry.Value != nil {
				configs.values[entry.Name] = *entry.Value
			}
		}
		described[resource.ResourceName] = configs
	}
	return described, nil
}
