package transcript

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	lengthEnd     = 12 // a batch's length counts the bytes after this position
	checksumStart = 21
	codecMask     = 7
)

// batches decodes record batches, with no help from the code under test.
func (n *Normaliser) batches(path string, data []byte) Field {
	node := Field{Value: Present}
	for index := 0; len(data) > 0; index++ {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(data) != nil {
			node.Children = append(node.Children, Field{Label: ".fragment", Value: fmt.Sprintf("%d bytes", len(data))})
			break
		}
		size := lengthEnd + int(batch.Length)
		child := n.batch(path, batch, data[:size])
		child.Label = "[" + strconv.Itoa(index) + "]"
		node.Children = append(node.Children, child)
		data = data[size:]
	}
	return node
}

func (n *Normaliser) batch(path string, batch kmsg.RecordBatch, encoded []byte) Field {
	node := n.structure(path, reflect.ValueOf(batch))
	codec := kgo.CompressionCodecType(batch.Attributes & codecMask)
	for i := range node.Children {
		switch field := &node.Children[i]; field.Label {
		case ".CRC": // covers producer ids and times, so only its truth can be compared
			sum := crc32.Checksum(encoded[checksumStart:], crc32.MakeTable(crc32.Castagnoli))
			field.Value = strconv.FormatBool(sum == uint32(batch.CRC))
		case ".Length":
			if codec != kgo.CodecNone {
				field.Value = "<compressed>" // two compressors agree on the content only
			}
		case ".Records":
			field.Value, field.Children = Present, n.records(path, batch, codec)
		}
	}
	return node
}

func (n *Normaliser) records(path string, batch kmsg.RecordBatch, codec kgo.CompressionCodecType) []Field {
	undecodable := Field{Label: ".rest", Value: "undecodable"}
	data, err := kgo.DefaultDecompressor().Decompress(batch.Records, codec)
	if err != nil {
		return []Field{undecodable}
	}
	var nodes []Field
	for len(data) > 0 {
		var record kmsg.Record
		length, width := binary.Varint(data)
		if width <= 0 || length < 0 || length > int64(len(data)-width) || record.ReadFrom(data[:width+int(length)]) != nil {
			return append(nodes, undecodable)
		}
		data = data[width+int(length):]
		node := n.structure(path+".Record", reflect.ValueOf(struct {
			OffsetDelta int32
			Timestamp   int64
			Attributes  int8
			Key, Data   []byte
			Headers     []kmsg.Header
		}{record.OffsetDelta, batch.FirstTimestamp + record.TimestampDelta64, record.Attributes, record.Key, record.Value, record.Headers}))
		node.Label = "[" + strconv.Itoa(len(nodes)) + "]"
		nodes = append(nodes, node)
	}
	return nodes
}

// markIdleAborts tells apart the aborted transactions that start after the
// records of a fetched partition, and so mean nothing to the consumer.
func markIdleAborts(partition Field, fetched kmsg.FetchResponseTopicPartition) {
	last := int64(-1)
	var batch kmsg.RecordBatch
	for data := fetched.RecordBatches; batch.ReadFrom(data) == nil; data = data[lengthEnd+batch.Length:] {
		last = batch.FirstOffset + int64(batch.LastOffsetDelta)
	}
	list, _ := partition.child(".AbortedTransactions")
	for i, aborted := range fetched.AbortedTransactions {
		if aborted.FirstOffset > last {
			list.Children[i].Label = fmt.Sprintf("[%d, after the records]", aborted.FirstOffset)
		}
	}
}
