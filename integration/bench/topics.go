//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// topic is one whose partitions all serve.
type topic struct {
	name string
	// led has the partitions of each broker's address.
	led map[string][]int32
}

// newTopic returns a topic in whose partitions one record has been written, so that every broker has made its files.
func (d *deployment) newTopic(partitions int32) topic {
	d.topics++
	name := fmt.Sprint("topic-", d.topics)
	d.create(partitions, name)
	created := d.awaitServing(partitions, name)[0]
	for address, led := range created.led {
		response, err := ask[*kmsg.ProduceResponse](address, produceRequest(name, batchOf(1, 1), led...))
		harness.Must(d.t, errors.Join(err, refusalIn(response)))
	}
	return created
}

func (d *deployment) create(partitions int32, names ...string) {
	request := &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 600_000}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: int16(len(d.addresses))})
	}
	response, err := ask[*kmsg.CreateTopicsResponse](d.addresses[0], request)
	for _, created := range response.Topics {
		err = errors.Join(err, kerr.ErrorForCode(created.ErrorCode))
	}
	harness.Must(d.t, err)
}

func (d *deployment) remove(gone topic) {
	response, err := ask[*kmsg.DeleteTopicsResponse](d.addresses[0], &kmsg.DeleteTopicsRequest{Version: 4, TimeoutMillis: 60_000, TopicNames: []string{gone.name}})
	for _, deleted := range response.Topics {
		err = errors.Join(err, kerr.ErrorForCode(deleted.ErrorCode))
	}
	harness.Must(d.t, err)
}

// awaitServing waits until each topic has so many partitions, and the leader of every one tells its end offset.
func (d *deployment) awaitServing(partitions int32, names ...string) (topics []topic) {
	d.await(func() (err error) {
		if topics, err = d.locate(partitions, names); err == nil {
			_, err = countRecords(topics...)
		}
		return err
	})
	return topics
}

func (d *deployment) locate(partitions int32, names []string) (topics []topic, err error) {
	metadata, err := askMetadata(d.addresses[0], names...)
	if err != nil {
		return nil, err
	}
	if len(metadata.Topics) != len(names) {
		return nil, fmt.Errorf("%d of %d topics are listed", len(metadata.Topics), len(names))
	}
	addresses := make(map[int32]string)
	for _, broker := range metadata.Brokers {
		addresses[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	for _, listed := range metadata.Topics {
		if err := kerr.ErrorForCode(listed.ErrorCode); err != nil {
			return nil, err
		}
		if len(listed.Partitions) != int(partitions) {
			return nil, fmt.Errorf("%s has %d of %d partitions", *listed.Topic, len(listed.Partitions), partitions)
		}
		found := topic{name: *listed.Topic, led: make(map[string][]int32)}
		for _, partition := range listed.Partitions {
			address, isLed := addresses[partition.Leader]
			if !isLed || len(partition.ISR) < len(d.addresses) {
				return nil, fmt.Errorf("%s-%d has leader %d and ISR %v", found.name, partition.Partition, partition.Leader, partition.ISR)
			}
			found.led[address] = append(found.led[address], partition.Partition)
		}
		topics = append(topics, found)
	}
	return topics, nil
}

// countRecords adds up the end offsets of some topics.
func countRecords(topics ...topic) (count int64, err error) {
	requests := make(map[string]*kmsg.ListOffsetsRequest)
	for _, t := range topics {
		for address, led := range t.led {
			if requests[address] == nil {
				requests[address] = &kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1}
			}
			asked := kmsg.ListOffsetsRequestTopic{Topic: t.name}
			for _, partition := range led {
				asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: -1})
			}
			requests[address].Topics = append(requests[address].Topics, asked)
		}
	}
	for address, request := range requests {
		response, err := ask[*kmsg.ListOffsetsResponse](address, request)
		if err != nil {
			return 0, err
		}
		for _, answered := range response.Topics {
			for _, partition := range answered.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
					return 0, err
				}
				count += partition.Offset
			}
		}
	}
	return count, nil
}

func refusalIn(response *kmsg.ProduceResponse) error {
	for i := range response.Topics {
		for j := range response.Topics[i].Partitions {
			if code := response.Topics[i].Partitions[j].ErrorCode; code != 0 {
				return kerr.ErrorForCode(code)
			}
		}
	}
	return nil
}
