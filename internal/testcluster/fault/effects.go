package fault

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

// Effects holds the faults that apply to one request.
type Effects struct{ faults []*Fault }

// Delay waits out the delays. It returns an error if the connection must then be closed without
// handling the request.
func (e *Effects) Delay(ctx context.Context) error {
	began := time.Now()
	for _, f := range e.faults {
		if f.DelayMillis == 0 {
			continue
		}
		select {
		case <-time.After(time.Duration(f.DelayMillis)*time.Millisecond - time.Since(began)):
		case <-f.cleared:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if slices.ContainsFunc(e.faults, func(f *Fault) bool { return f.Disconnect }) {
		return ErrDisconnect
	}
	return nil
}

// LosesResponse reports whether the connection must be closed instead of sending the response.
func (e *Effects) LosesResponse() bool {
	return slices.ContainsFunc(e.faults, func(f *Fault) bool { return f.LoseAck && f.code == errcode.None })
}

// Code returns the error that a topic or partition gets instead of being handled, or None.
func (e *Effects) Code(target protocol.TopicPartition) int16 { return e.code(target, false) }

// CodeAfterAppend returns the error that a partition gets although its records were appended, or None.
func (e *Effects) CodeAfterAppend(target protocol.TopicPartition) int16 { return e.code(target, true) }

func (e *Effects) code(target protocol.TopicPartition, late bool) int16 {
	index := slices.IndexFunc(e.faults, func(f *Fault) bool { return f.covers(target) })
	if index < 0 || e.faults[index].LoseAck != late {
		return errcode.None
	}
	return e.faults[index].code
}

// Targets returns the topics or partitions of a request that faults can match. It is not enough
// for a Fetch, whose session has partitions that the request does not name.
func Targets(request kmsg.Request, place reject.Place, image *metadata.Image) []protocol.TopicPartition {
	targets := reject.Parts(request, place, namesIn(image))
	wanted, isMetadata := request.(*kmsg.MetadataRequest)
	if !isMetadata {
		return targets
	}
	// A Metadata request names only topics, but its response describes each of their partitions.
	if wanted.Topics == nil || wanted.Version == 0 && len(wanted.Topics) == 0 {
		for topic := range image.Topics() {
			targets = append(targets, protocol.TopicPartition{Topic: topic.Name, Partition: reject.NoPartition})
		}
	}
	for _, target := range slices.Clone(targets) {
		if topic := image.Topic(target.Topic); topic != nil {
			for index := range topic.Partitions {
				targets = append(targets, protocol.TopicPartition{Topic: target.Topic, Partition: int32(index)})
			}
		}
	}
	return targets
}

func namesIn(image *metadata.Image) reject.TopicNames {
	return func(id protocol.TopicID) string {
		if topic := image.TopicByID(id); topic != nil {
			return topic.Name
		}
		return ""
	}
}

// Respond returns the response to a request with the injected errors in it. It removes the parts
// that get an error from the request, and calls handle for what is left.
func (e *Effects) Respond(request kmsg.Request, place reject.Place, image *metadata.Image, handle func() kmsg.Response) kmsg.Response {
	if !slices.ContainsFunc(e.faults, func(f *Fault) bool { return f.code != errcode.None }) {
		return handle()
	}
	if !place.HasTopics() {
		return reject.All(request, place, e.Code(protocol.TopicPartition{Partition: reject.NoPartition}))
	}
	if request.Key() == kmsg.Metadata.Int16() {
		response := handle()
		if described, ok := response.(*kmsg.MetadataResponse); ok {
			e.injectIntoMetadata(described)
		}
		return response
	}
	rejected := reject.Remove(request, place, namesIn(image), e.Code)
	if len(Targets(request, place, image)) == 0 {
		return rejected
	}
	response := handle()
	if response != nil {
		reject.Merge(response, rejected)
	}
	return response
}

func (e *Effects) injectIntoMetadata(response *kmsg.MetadataResponse) {
	for i := range response.Topics {
		topic := &response.Topics[i]
		if topic.Topic == nil {
			continue
		}
		if code := e.Code(protocol.TopicPartition{Topic: *topic.Topic, Partition: reject.NoPartition}); code != errcode.None {
			topic.ErrorCode, topic.Partitions = code, nil
		}
		for j := range topic.Partitions {
			partition := &topic.Partitions[j]
			if code := e.Code(protocol.TopicPartition{Topic: *topic.Topic, Partition: partition.Partition}); code != errcode.None {
				partition.ErrorCode, partition.Leader = code, metadata.NoLeader
			}
		}
	}
}
