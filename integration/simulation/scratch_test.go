//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
)

// scratchTopic is a topic of one partition that lives for one fault, which may do to it
// what the lasting topics are promised never to suffer.
type scratchTopic struct {
	*world
	name string
	id   [16]byte
	// holders has the replicas. The first leads, unless a fault has moved the leadership.
	holders []*machine
	sent    int
	// acknowledged has the key of each acknowledged record, by offset.
	acknowledged map[int64]string
}

// newScratchTopic returns a topic with a few records on each of the machines, or nil
// if the seed has failed.
func (w *world) newScratchTopic(holders []*machine) *scratchTopic {
	w.count("scratch topics", 1)
	s := &scratchTopic{world: w, name: fmt.Sprint("scratch", w.counted("scratch topics")), holders: holders, acknowledged: make(map[int64]string)}
	request, minISR := kmsg.NewPtrCreateTopicsRequest(), fmt.Sprint(len(holders))
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: s.name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: ids(holders)}},
		Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: &minISR}},
	}}
	w.eventually(s.name+" exists", func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, w.admin)
		if err != nil {
			return err
		}
		s.id = response.Topics[0].TopicID
		return kerr.ErrorForCode(response.Topics[0].ErrorCode)
	})
	for range 3 {
		if !w.eventually(s.name+" takes a record", s.write) {
			return nil
		}
	}
	return s
}

// write sends one record to the first holder, once.
func (s *scratchTopic) write(ctx context.Context) error {
	s.sent++
	key := fmt.Sprint(s.name, "-", s.sent)
	request := kmsg.NewPtrProduceRequest()
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: s.name, TopicID: s.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchOf(key)}},
	}}
	response, err := request.RequestWith(ctx, s.admin.SeedBrokers()[s.holders[0].id-1])
	if err != nil {
		return err
	}
	result := response.Topics[0].Partitions[0]
	if result.ErrorCode == 0 {
		if earlier, taken := s.acknowledged[result.BaseOffset]; taken {
			s.fail("%s and %s were both acknowledged at offset %d", earlier, key, result.BaseOffset)
		}
		s.acknowledged[result.BaseOffset] = key
	}
	return kerr.ErrorForCode(result.ErrorCode)
}

// checkRecords returns nil if some holder serves every acknowledged record. A wrong record fails the seed.
func (s *scratchTopic) checkRecords(ctx context.Context) error {
	var errs []error
	for _, m := range s.holders {
		fetched, err := fetch(ctx, s.admin.SeedBrokers()[m.id-1], fetchTarget{s.name, s.id, 0, anyEpoch}, 0, 1<<20)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		missing := maps.Clone(s.acknowledged)
		for _, b := range s.verifiedBatches(m.name()+" serves "+s.name, fetched.RecordBatches) {
			_ = batch.Scan(b, func(record *batch.Record) bool { // The batch has been verified.
				if missing[record.Offset] == string(record.Key) {
					delete(missing, record.Offset)
				}
				return true
			})
		}
		if len(missing) == 0 {
			return nil
		}
		errs = append(errs, fmt.Errorf("%s lacks %v", m.name(), missing))
	}
	return errors.Join(errs...)
}

func (s *scratchTopic) remove() {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &s.name}}
	s.eventually(s.name+" is deleted", func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, s.admin)
		if err != nil {
			return err
		}
		if code := response.Topics[0].ErrorCode; code != kerr.UnknownTopicOrPartition.Code {
			return kerr.ErrorForCode(code)
		}
		return nil
	})
}

// batchOf returns a batch of one record.
func batchOf(key string) []byte {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key), Value: valueFor(key)})
	return builder.Finish()
}
