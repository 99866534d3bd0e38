package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	leaderRate       = "leader.replication.throttled.rate"
	followerRate     = "follower.replication.throttled.rate"
	leaderReplicas   = "leader.replication.throttled.replicas"
	followerReplicas = "follower.replication.throttled.replicas"
)

// throttle limits the copying for some moves. Even after an error, restore puts
// back the values that were there.
func (c *Client) throttle(ctx context.Context, moves []Move, bytesPerSecond int64) (restore func(context.Context) error, err error) {
	var oldBrokers, oldTopics configChanges
	restore = func(ctx context.Context) error { return c.setThrottles(ctx, oldBrokers, oldTopics) }
	running, _, err := c.throttleResources(ctx)
	if err != nil {
		return restore, err
	}
	brokers, topics, rate := configChanges{}, configChanges{}, strconv.FormatInt(bytesPerSecond, 10)
	for _, broker := range running {
		brokers[broker] = map[string]*string{leaderRate: &rate, followerRate: &rate}
	}
	for _, move := range moves {
		if len(move.added()) > 0 {
			topics.listReplicas(move, leaderReplicas, move.From)
			topics.listReplicas(move, followerReplicas, move.added())
		}
	}
	if oldBrokers, oldTopics, err = c.throttles(ctx, running, slices.Collect(maps.Keys(topics))); err != nil {
		return restore, err
	}
	return restore, c.setThrottles(ctx, brokers, topics)
}

// listReplicas adds replicas of a moving partition to one of its topic's lists.
func (c configChanges) listReplicas(move Move, key string, brokers []int32) {
	if c[move.Topic] == nil {
		c[move.Topic] = make(map[string]*string)
	}
	for _, broker := range brokers {
		if entry, listed := fmt.Sprintf("%d:%d", move.Partition, broker), c[move.Topic][key]; listed == nil {
			c[move.Topic][key] = &entry
		} else {
			*listed += "," + entry
		}
	}
}

// throttleResources names the running brokers and all topics.
func (c *Client) throttleResources(ctx context.Context) (brokers, topics []string, err error) {
	metadata, err := c.metadata(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	for _, broker := range metadata.Brokers {
		brokers = append(brokers, strconv.Itoa(int(broker.NodeID)))
	}
	for _, topic := range metadata.Topics {
		topics = append(topics, text(topic.Topic))
	}
	return brokers, topics, nil
}

// throttles returns the throttles that are set on some brokers and topics
// themselves, with nil for those that are not.
func (c *Client) throttles(ctx context.Context, brokers, topics []string) (ofBrokers, ofTopics configChanges, err error) {
	read := func(kind kmsg.ConfigResourceType, resources []string, source string, keys ...string) (configChanges, error) {
		described, err := c.describeConfigs(ctx, kind, resources, keys...)
		values := configChanges{}
		for _, resource := range resources {
			values[resource] = map[string]*string{keys[0]: nil, keys[1]: nil}
			for _, config := range described[resource] {
				if config.Source == source {
					values[resource][config.Name] = config.Value
				}
			}
		}
		return values, err
	}
	if ofBrokers, err = read(kmsg.ConfigResourceTypeBroker, brokers, SourceBroker, leaderRate, followerRate); err != nil {
		return nil, nil, err
	}
	if ofTopics, err = read(kmsg.ConfigResourceTypeTopic, topics, SourceTopic, leaderReplicas, followerReplicas); err != nil {
		return nil, nil, err
	}
	return ofBrokers, ofTopics, nil
}

func (c *Client) setThrottles(ctx context.Context, brokers, topics configChanges) error {
	topicsErr := c.alterConfigs(ctx, kmsg.ConfigResourceTypeTopic, topics, false)
	if KindOf(topicsErr) == NotFound {
		topicsErr = nil // A deleted topic has no throttle.
	}
	return errors.Join(topicsErr, c.alterConfigs(ctx, kmsg.ConfigResourceTypeBroker, brokers, false))
}

func (c *Client) removeThrottles(ctx context.Context) error {
	brokers, topics, err := c.throttleResources(ctx)
	if err != nil {
		return err
	}
	ofBrokers, ofTopics, err := c.throttles(ctx, brokers, topics)
	if err != nil {
		return err
	}
	for _, values := range slices.Concat(slices.Collect(maps.Values(ofBrokers)), slices.Collect(maps.Values(ofTopics))) {
		maps.DeleteFunc(values, func(_ string, value *string) bool { return value == nil })
		for key := range values {
			values[key] = nil
		}
	}
	return c.setThrottles(ctx, ofBrokers, ofTopics)
}
