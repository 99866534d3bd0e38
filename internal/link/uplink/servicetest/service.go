// Package servicetest is a proxy in front of a broker that imitates a managed Kafka
// service, by refusing what such services refuse. Only tests use it. A Service must not be
// changed while it relays.
package servicetest

import (
	"math"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Service says what to refuse. The zero value refuses nothing.
type Service struct {
	// MaxRequestBytes, unless zero, is the size above which a request closes the connection.
	MaxRequestBytes int
	// RefusedCodecs are answered with CodecError.
	RefusedCodecs []batch.Codec
	CodecError    int16
	// Policy returns the message of a POLICY_VIOLATION, or "". It may change the topic.
	Policy func(topic *kmsg.CreateTopicsRequestTopic) string
	// HidesConfigs denies DescribeConfigs.
	HidesConfigs bool
	// NamesNoRecords leaves out which records a batch was refused for, as Kafka did before 2.4.
	NamesNoRecords bool
}

// Relay serves a client's connection from a broker's, one request at a time, and closes both at the end.
func (s *Service) Relay(client, broker net.Conn) {
	defer client.Close()
	defer broker.Close()
	for {
		frame, err := protocol.ReadFrame(client, math.MaxInt32)
		if err != nil || s.MaxRequestBytes > 0 && len(frame) > s.MaxRequestBytes {
			return
		}
		frame, err = s.answer(frame, broker)
		if err != nil || protocol.WriteFrame(client, frame) != nil {
			return
		}
	}
}

func (s *Service) answer(frame []byte, broker net.Conn) ([]byte, error) {
	reader := kbin.Reader{Src: frame}
	request := kmsg.RequestForKey(reader.Int16())
	if !slices.Contains([]kmsg.Key{kmsg.Produce, kmsg.CreateTopics, kmsg.DescribeConfigs}, kmsg.Key(request.Key())) {
		return exchange(broker, frame)
	}
	request.SetVersion(reader.Int16())
	reader.Int32()          // the correlation id
	reader.NullableString() // the client id
	responseHeaderBytes := 4
	if request.IsFlexible() {
		kmsg.SkipTags(&reader)
		responseHeaderBytes++
	}
	if err := request.ReadFrom(reader.Src); err != nil {
		return nil, err
	}
	amend := s.filter(request)
	answered, err := exchange(broker, request.AppendTo(slices.Clone(frame[:len(frame)-len(reader.Src)])))
	if err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	if err := response.ReadFrom(answered[responseHeaderBytes:]); err != nil {
		return nil, err
	}
	amend(response)
	return response.AppendTo(slices.Clone(answered[:responseHeaderBytes])), nil
}

// filter removes the refused parts from a request. It returns a function that adds their
// errors to the response.
func (s *Service) filter(request kmsg.Request) (amend func(kmsg.Response)) {
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		return s.filterProduce(request)
	case *kmsg.CreateTopicsRequest:
		return s.filterCreateTopics(request)
	}
	return func(response kmsg.Response) {
		resources := response.(*kmsg.DescribeConfigsResponse).Resources
		for i := 0; s.HidesConfigs && i < len(resources); i++ {
			resources[i].ErrorCode, resources[i].Configs = errcode.TopicAuthorizationFailed, nil
		}
	}
}

func (s *Service) filterProduce(request *kmsg.ProduceRequest) func(kmsg.Response) {
	var refused []kmsg.ProduceResponseTopic
	for i := range request.Topics {
		topic := &request.Topics[i]
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(partition kmsg.ProduceRequestTopicPartition) bool {
			if !slices.Contains(s.RefusedCodecs, batch.Batch(partition.Records).Codec()) {
				return false
			}
			refused = append(refused, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{
				{Partition: partition.Partition, ErrorCode: s.CodecError, BaseOffset: -1, LogAppendTime: -1},
			}})
			return true
		})
	}
	return func(answered kmsg.Response) {
		response := answered.(*kmsg.ProduceResponse)
		response.Topics = append(response.Topics, refused...)
		for _, topic := range response.Topics {
			for i := 0; s.NamesNoRecords && i < len(topic.Partitions); i++ {
				topic.Partitions[i].ErrorRecords = nil
			}
		}
	}
}

func (s *Service) filterCreateTopics(request *kmsg.CreateTopicsRequest) func(kmsg.Response) {
	var allowed []kmsg.CreateTopicsRequestTopic
	var refused []kmsg.CreateTopicsResponseTopic
	for _, topic := range request.Topics {
		message := ""
		if s.Policy != nil {
			message = s.Policy(&topic)
		}
		if message == "" {
			allowed = append(allowed, topic)
		} else {
			refused = append(refused, kmsg.CreateTopicsResponseTopic{Topic: topic.Topic, ErrorCode: errcode.PolicyViolation, ErrorMessage: &message})
		}
	}
	request.Topics = allowed
	return func(answered kmsg.Response) {
		response := answered.(*kmsg.CreateTopicsResponse)
		response.Topics = append(response.Topics, refused...)
	}
}

func exchange(broker net.Conn, frame []byte) ([]byte, error) {
	if err := protocol.WriteFrame(broker, frame); err != nil {
		return nil, err
	}
	return protocol.ReadFrame(broker, math.MaxInt32)
}
