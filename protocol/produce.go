package protocol

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DecodeProduce decodes a Produce body of version 3 or later into request, whose version must be set.
// It reuses the slices and strings that request holds, so a connection that keeps producing to the
// same topics allocates nothing. Records alias body.
func DecodeProduce(request *kmsg.ProduceRequest, body []byte) error {
	d := produceDecoder{reader: kbin.Reader{Src: body}, flexible: request.IsFlexible()}
	if id, isNull := d.string(); isNull {
		request.TransactionID = nil
	} else if request.TransactionID == nil || *request.TransactionID != string(id) {
		request.TransactionID = new(string(id))
	}
	request.Acks = d.reader.Int16()
	request.TimeoutMillis = d.reader.Int32()
	request.Topics = resize(request.Topics, d.count())
	for i := range request.Topics {
		d.topic(&request.Topics[i], request.Version)
	}
	d.tags()
	if !d.reader.Ok() {
		return MalformedBody(request)
	}
	return nil
}

// ResetProduce prepares a request for the next DecodeProduce, and drops its references to the frame.
// Each topic's slot keeps its largest capacity, so a series of requests could accumulate far more
// memory than one needs. A request that holds more than maxBytes is therefore emptied.
func ResetProduce(request *kmsg.ProduceRequest, maxBytes int) {
	const topicBytes, partitionBytes = 64, 40
	heldBytes := 0
	for _, topic := range request.Topics[:cap(request.Topics)] {
		clear(topic.Partitions)
		heldBytes += topicBytes + len(topic.Topic) + partitionBytes*cap(topic.Partitions)
	}
	if heldBytes > maxBytes {
		request.Topics = nil
	}
}

type produceDecoder struct {
	reader   kbin.Reader
	flexible bool
}

func (d *produceDecoder) topic(topic *kmsg.ProduceRequestTopic, version int16) {
	if version >= 13 {
		topic.Topic, topic.TopicID = "", d.reader.Uuid()
	} else {
		name, isNull := d.string()
		if isNull {
			d.fail()
		}
		if topic.Topic != string(name) {
			topic.Topic = string(name)
		}
		topic.TopicID = TopicID{}
	}
	topic.Partitions = resize(topic.Partitions, d.count())
	for i := range topic.Partitions {
		partition := &topic.Partitions[i]
		partition.Partition = d.reader.Int32()
		// The schema allows null, but Kafka closes the connection on it, as on any
		// other negative length.
		partition.Records = d.reader.Span(d.length())
		d.tags()
	}
	d.tags()
}

func (d *produceDecoder) string() (text []byte, isNull bool) {
	var length int
	if d.flexible {
		length = d.length()
	} else {
		length = int(d.reader.Int16())
	}
	if length < 0 {
		return nil, true
	}
	if length > maxStringBytes {
		d.fail()
	}
	return d.reader.Span(length), false
}

// maxStringBytes is the longest string of the protocol, in any version.
const maxStringBytes = 1<<15 - 1

// length decodes the length of an array or of bytes, where a negative is null.
func (d *produceDecoder) length() int {
	if d.flexible {
		return int(int32(d.reader.Uvarint() - 1))
	}
	return int(d.reader.Int32())
}

// count decodes an array's length, or returns zero if the length is impossible.
func (d *produceDecoder) count() int {
	count := d.length()
	if count < 0 || count > len(d.reader.Src) {
		d.fail()
		return 0
	}
	return count
}

func (d *produceDecoder) tags() {
	if d.flexible {
		skipTags(&d.reader)
	}
}

// fail makes every further read fail.
func (d *produceDecoder) fail() { d.reader.Span(-1) }

// resize returns items with a new length. It keeps the elements within the old capacity, so they can be reused.
func resize[T any](items []T, length int) []T {
	return slices.Grow(items[:0], length)[:length]
}
