package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// changingTopics is how many names the topic changer uses, again and again.
const changingTopics = 4

// topicChanger creates, fills, grows, configures and deletes topics. Before it changes one, it demands that the broker
// still has it as it was left. A change that an outage interrupts is made again, and may then find itself done.
type topicChanger struct {
	options []kgo.Opt
	admin   *kadm.Client
	topics  map[string]*topicModel
	usedIDs map[kadm.TopicID]bool
	steps   int
}

type topicModel struct {
	id         kadm.TopicID // zero until the broker has told it
	partitions int
	retention  string
	records    int64 // in partition 0
}

func newTopicChanger(s *fixture) *topicChanger {
	return &topicChanger{
		options: s.ClientOptions(producerOptions()...),
		admin:   s.Admin(s.t),
		topics:  map[string]*topicModel{},
		usedIDs: map[kadm.TopicID]bool{},
	}
}

func changingTopic(number int) string { return fmt.Sprint("changing-", number%changingTopics) }

func (c *topicChanger) step(ctx context.Context) error {
	c.steps++
	name := changingTopic(c.steps)
	if err := retry(ctx, func() error { return c.verify(ctx, name) }); err != nil {
		return err
	}
	model := c.topics[name]
	retention := strconv.Itoa(1_000_000_000 + c.steps)

	switch choice := rand.IntN(4); {
	case model == nil:
		c.topics[name] = &topicModel{partitions: 1, retention: retention}
		return change(ctx, kerr.TopicAlreadyExists, func() error {
			_, err := c.admin.CreateTopic(ctx, 1, 1, map[string]*string{"retention.ms": &retention}, name)
			return err
		})
	case choice == 0:
		model.records++
		return c.produce(ctx, name)
	case choice == 1:
		model.partitions++
		return change(ctx, kerr.InvalidPartitions, func() error {
			responses, err := c.admin.UpdatePartitions(ctx, model.partitions, name)
			return errors.Join(err, responses.Error())
		})
	case choice == 2:
		model.retention = retention
		return change(ctx, nil, func() error {
			responses, err := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: &retention}}, name)
			if err != nil {
				return err
			}
			return responses[0].Err
		})
	default:
		delete(c.topics, name)
		return change(ctx, kerr.UnknownTopicOrPartition, func() error {
			_, err := c.admin.DeleteTopic(ctx, name)
			return err
		})
	}
}

// change retries attempt until it succeeds, or returns alreadyDone.
func change(ctx context.Context, alreadyDone error, attempt func() error) error {
	return retry(ctx, func() error {
		if err := attempt(); !errors.Is(err, alreadyDone) {
			return err
		}
		return nil
	})
}

// produce uses a new client, since franz-go does not follow a name from one topic id to the next.
func (c *topicChanger) produce(ctx context.Context, name string) error {
	client, err := kgo.NewClient(c.options...)
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	return client.ProduceSync(ctx, &kgo.Record{Topic: name, Value: []byte(name)}).FirstErr()
}

func (c *topicChanger) verifyAll(ctx context.Context) (err error) {
	for number := range changingTopics {
		err = errors.Join(err, retry(ctx, func() error { return c.verify(ctx, changingTopic(number)) }))
	}
	return err
}

func (c *topicChanger) verify(ctx context.Context, name string) error {
	// A new client has nothing cached.
	client, err := kgo.NewClient(c.options...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)

	details, err := admin.ListTopics(ctx, name)
	if err != nil {
		return err
	}
	model := c.topics[name]
	if exists := details.Has(name); exists != (model != nil) {
		return fmt.Errorf("topic %s is %+v, want %+v", name, details[name], model)
	} else if !exists {
		return nil
	}

	configs, err := admin.DescribeTopicConfigs(ctx, name)
	if err != nil {
		return err
	}
	ends, err := admin.ListEndOffsets(ctx, name)
	if err = errors.Join(err, ends.Error(), configs[0].Err); err != nil {
		return err
	}
	got := topicModel{id: details[name].ID, partitions: len(details[name].Partitions), records: ends[name][0].Offset}
	for _, config := range configs[0].Configs {
		if config.Key == "retention.ms" {
			got.retention = config.MaybeValue()
		}
	}

	if model.id == (kadm.TopicID{}) {
		if c.usedIDs[got.id] {
			return fmt.Errorf("topic id %v was given out twice", got.id)
		}
		model.id, c.usedIDs[got.id] = got.id, true
	}
	if got != *model {
		return fmt.Errorf("topic %s is %+v, want %+v", name, got, *model)
	}
	return nil
}
