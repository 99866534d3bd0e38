package uplink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// A new topic is described up to maxCreationChecks times, at doubling delays, until it has leaders.
	maxCreationChecks = 8
	creationDelay     = 20 * time.Millisecond

	defaultReplicas = -1
	safeReplicas    = 3
)

// topicPlan says how to create a missing upstream topic. Managed services refuse some
// configs and counts, so it also has fallbacks to try.
type topicPlan struct {
	partitions int32
	// wantsThreeReplicas asks for three replicas if there are that many brokers, whatever
	// the upstream's default.
	wantsThreeReplicas bool
	// isCompacted is never relaxed, since retention would then delete the latest values.
	isCompacted bool
	// configs has the values to try for each config, best first. After the last, the
	// config is left to the upstream.
	configs map[string][]string
	// replicas has the replication factors to try, best first.
	replicas []int16
	// refusals has the upstream's reasons for the attempts so far.
	refusals []string
}

func positionsPlan() *topicPlan {
	// The whole positions topic is read after a restart, so keep it small: small segments,
	// because compaction skips the active one, and a short delete.retention.ms, which also
	// applies to markers. The second values are for Confluent Cloud, whose smallest segment is
	// 50 MiB.
	return &topicPlan{partitions: 1, wantsThreeReplicas: true, isCompacted: true, configs: map[string][]string{
		"segment.bytes": {"1048576", "52428800"}, "segment.ms": {"3600000", "14400000"},
		"min.cleanable.dirty.ratio": {"0.1"}, "delete.retention.ms": {"3600000"}, "message.timestamp.type": {"LogAppendTime"},
	}}
}

func deadLetterPlan() *topicPlan {
	return &topicPlan{partitions: 1, configs: map[string][]string{
		"cleanup.policy": {"delete"}, "max.message.bytes": messageLimitsFrom(8 << 20), "message.timestamp.type": {"LogAppendTime"},
	}}
}

// messageLimitsFrom returns a max.message.bytes, and the smaller ones at which services commonly stop.
func messageLimitsFrom(wanted int) []string {
	limits := []string{strconv.Itoa(wanted)}
	for _, limit := range []int{8 << 20, 2 << 20} {
		if limit < wanted {
			limits = append(limits, strconv.Itoa(limit))
		}
	}
	return limits
}

// planOf copies the local topic's partition count, cleanup policy and size limit. Retention
// is left to the upstream.
func (s *session) planOf(src *sourcePartition) *topicPlan {
	plan := &topicPlan{partitions: src.Key.Partition + 1, isCompacted: src.Config().Compact, configs: map[string][]string{"message.timestamp.type": {"CreateTime"}}}
	if !plan.isCompacted {
		plan.configs["cleanup.policy"] = []string{"delete"}
	}
	if topic := s.node.Image().TopicByID(src.Key.TopicID); topic != nil {
		plan.partitions = int32(len(topic.Partitions))
		if _, isSet := topic.Configs["max.message.bytes"]; isSet {
			plan.configs["max.message.bytes"] = messageLimitsFrom(int(src.Config().Batch.MaxBytes))
		}
	}
	return plan
}

func (p *topicPlan) request(name string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: p.partitions, ReplicationFactor: p.replicas[0]}
	if p.isCompacted {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "cleanup.policy", Value: new("compact")})
	}
	for _, key := range slices.Sorted(maps.Keys(p.configs)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(p.configs[key][0])})
	}
	return topic
}

// relax changes the plan after the upstream refused it, and reports whether there was
// anything to change. A policy's error messages have no standard form. So relax looks for
// config names in the message, and if it finds none it drops every optional config.
func (p *topicPlan) relax(code int16, message string) bool {
	if !slices.Contains([]int16{
		errcode.PolicyViolation, errcode.InvalidConfig, errcode.InvalidRequest, errcode.InvalidReplicationFactor, errcode.InvalidPartitions,
	}, code) {
		return false
	}
	message = strings.ToLower(message)
	isAboutReplicas := code == errcode.InvalidReplicationFactor || strings.Contains(message, "replica")
	switch {
	case p.relaxNamedConfigs(message):
	case isAboutReplicas:
		// Accept fewer replicas only if a policy demands it. Otherwise brokers are just down for now.
		return p.relaxReplicas(code == errcode.PolicyViolation)
	case (code == errcode.InvalidPartitions || strings.Contains(message, "partition")) && p.partitions > 1:
		p.partitions /= 2
	case len(p.configs) > 0:
		clear(p.configs)
	default:
		return p.relaxReplicas(false)
	}
	return true
}

func (p *topicPlan) relaxNamedConfigs(message string) (isNamed bool) {
	for key, values := range p.configs {
		if !strings.Contains(message, key) {
			continue
		}
		isNamed, p.configs[key] = true, values[1:]
		if len(values) == 1 {
			delete(p.configs, key)
		}
	}
	return isNamed
}

func (p *topicPlan) relaxReplicas(mayBeFew bool) bool {
	p.replicas = p.replicas[1:]
	return len(p.replicas) > 0 && (mayBeFew || p.replicas[0] == defaultReplicas || p.replicas[0] == safeReplicas)
}

// create makes topics, and waits a little for them to have leaders.
func (s *session) create(ctx context.Context, names []string, plans map[string]*topicPlan, brokers int) error {
	for _, name := range names {
		plans[name].replicas = []int16{defaultReplicas, safeReplicas, 2, 1}
		if plans[name].wantsThreeReplicas && brokers >= safeReplicas {
			plans[name].replicas = []int16{safeReplicas, defaultReplicas, 2, 1}
		}
	}
	var awaited []string
	for len(names) > 0 { // This ends, because each pass relaxes every remaining plan.
		created, retried, err := s.tryToCreate(ctx, names, plans)
		if err != nil {
			return err
		}
		awaited, names = append(awaited, created...), retried
	}
	delays := backoff.Backoff{Min: creationDelay, Max: upstreamWait}
	for check := 0; check < maxCreationChecks && len(awaited) > 0 && delays.Wait(ctx) == nil; check++ {
		if _, err := s.describe(ctx, awaited); err != nil {
			return err
		}
		awaited = slices.DeleteFunc(awaited, func(name string) bool {
			return s.destinations[name].err == nil && !slices.Contains(s.destinations[name].leaders, noLeader)
		})
	}
	return nil
}

// tryToCreate returns the topics that now exist, and the topics to retry with a relaxed plan.
func (s *session) tryToCreate(ctx context.Context, names []string, plans map[string]*topicPlan) (created, retried []string, err error) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = int32(upstreamWait.Milliseconds())
	for _, name := range names {
		request.Topics = append(request.Topics, plans[name].request(name))
	}
	response, err := link.Request[*kmsg.CreateTopicsResponse](ctx, s.timeout, s.client, request)
	if err != nil {
		return nil, nil, fmt.Errorf("creating %s upstream: %w", names[0], err)
	}
	for _, name := range names {
		i := slices.IndexFunc(response.Topics, func(topic kmsg.CreateTopicsResponseTopic) bool { return topic.Topic == name })
		if i < 0 {
			return nil, nil, errIncomplete
		}
		plan, code := plans[name], response.Topics[i].ErrorCode
		if code == errcode.None && len(plan.refusals) > 0 {
			s.noteEvent(EventAdapted, "", wholeTopic, fmt.Sprintf("the upstream topic %s was created with less than the uplink asked for, after %s",
				name, strings.Join(slices.Compact(plan.refusals), "; ")))
		}
		if code == errcode.None || code == errcode.TopicAlreadyExists {
			created = append(created, name)
			continue
		}
		reason := reasonOf(code, response.Topics[i].ErrorMessage)
		plan.refusals = append(plan.refusals, reason)
		if plan.relax(code, reason) {
			retried = append(retried, name)
		} else {
			// Do not wrap the code, or a denied creation would send the records to the dead-letter topic.
			s.destinations[name].err = fmt.Errorf("it does not exist and cannot be created: %s", reason)
		}
	}
	return created, retried, nil
}
