package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func testPolicy() Policy {
	return Policy{
		MaxTimeout:           15 * time.Minute,
		IDExpiration:         24 * time.Hour,
		TimeoutSweepInterval: 10 * time.Second,
		ExpirySweepInterval:  time.Hour,
		OffsetsPartitions:    50,
	}
}

// world is all that surrounds a Service: its journal, the metadata, the
// controller and the partitions. It notes what the Service does to them.
type world struct {
	mu     sync.Mutex
	events []string

	records []coord.Record
	refusal int16
	// While stalled, commits wait in awaiting.
	stalled  bool
	awaiting []func(error)

	topics         map[string]int
	protocol       int16
	nextID         int64
	controllerDown bool
	markerCodes    map[protocol.TopicPartition]int16
	clockSkew      time.Duration
}

func newWorld() *world {
	return &world{
		topics:      map[string]int{"a": 2, "b": 1, metadata.TransactionsTopic: 1, metadata.OffsetsTopic: 3},
		protocol:    protocolEpochBump,
		nextID:      100,
		markerCodes: map[protocol.TopicPartition]int16{},
	}
}

func (w *world) newService() *Service {
	return New(Config{Cluster: w, Policy: testPolicy(), WriteMarkers: w.writeMarkers, DataClock: dataclock.New(dataclock.Options{Wall: w.now})})
}

func (w *world) lock() (unlock func()) {
	w.mu.Lock()
	return w.mu.Unlock
}

func (w *world) now() time.Time {
	defer w.lock()()
	return time.Now().Add(w.clockSkew)
}

func (w *world) PartitionCount(topic string) int {
	defer w.lock()()
	return w.topics[topic]
}

func (w *world) TransactionVersion() int16 {
	defer w.lock()()
	return w.protocol
}

func (w *world) AllocateProducerIDs(context.Context) (int64, int32, error) {
	const blockSize = 3
	defer w.lock()()
	if w.controllerDown {
		return 0, 0, errors.New("no controller")
	}
	w.nextID += blockSize
	return w.nextID - blockSize, blockSize, nil
}

func (w *world) Replay(apply func(coord.Record) error) (int64, error) {
	defer w.lock()()
	for _, record := range w.records {
		if err := apply(record); err != nil {
			return 0, err
		}
	}
	return int64(len(w.records)), nil
}

func (w *world) Append(records []coord.Record, _ time.Time) (int64, error) {
	defer w.lock()()
	if w.refusal != errcode.None {
		return 0, &errcode.Error{Code: w.refusal}
	}
	for _, record := range records {
		w.events = append(w.events, "record "+formatRecord(record))
	}
	w.records = append(w.records, records...)
	return int64(len(w.records)), nil
}

func (w *world) Await(_ int64, done func(error)) {
	w.mu.Lock()
	stalled := w.stalled
	if stalled {
		w.awaiting = append(w.awaiting, done)
	}
	w.mu.Unlock()
	if !stalled {
		done(nil)
	}
}

func (w *world) writeMarkers(_ context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	defer w.lock()()
	marker := request.Markers[0]
	var answer kmsg.WriteTxnMarkersResponseMarker
	var written []protocol.TopicPartition
	for _, topic := range marker.Topics {
		answered := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
		for _, p := range appendPartitions(nil, topic.Topic, topic.Partitions) {
			answered.Partitions = append(answered.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: p.Partition, ErrorCode: w.markerCodes[p]})
			if w.markerCodes[p] == errcode.None {
				written = append(written, p)
			}
		}
		answer.Topics = append(answer.Topics, answered)
	}
	if len(written) > 0 {
		w.events = append(w.events, fmt.Sprintf("marker %s %d/%d protocol=%d coordinator=%d%s", map[bool]string{true: "commit", false: "abort"}[marker.Committed],
			marker.ProducerID, marker.ProducerEpoch, marker.TransactionVersion, marker.CoordinatorEpoch, formatPartitions(written)))
	}
	return &kmsg.WriteTxnMarkersResponse{Markers: []kmsg.WriteTxnMarkersResponseMarker{answer}}
}

func formatRecord(record coord.Record) string {
	id, keyErr := decodeKey(record.Key)
	if record.Value == nil {
		return id + " deleted"
	}
	t, valueErr := decodeValue(record.Value)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return err.Error()
	}
	text := fmt.Sprintf("%s %s %d/%d%s", id, t.state, t.producer.id, t.producer.epoch, formatPartitions(t.partitions))
	if t.nextID != noProducerID {
		text += fmt.Sprintf(" next=%d", t.nextID)
	}
	return text
}

func formatPartitions(partitions []protocol.TopicPartition) string {
	var text strings.Builder
	for _, p := range slices.SortedFunc(slices.Values(partitions), protocol.TopicPartition.Compare) {
		fmt.Fprintf(&text, " %s-%d", p.Topic, p.Partition)
	}
	return text.String()
}
