package batch

import "encoding/binary"

// Marker ends a transaction in one partition. It is the only record of a control batch:
//
//	key:   version int16 | type int16, 0 for abort and 1 for commit
//	value: version int16 | coordinator epoch int32
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// MarkerAttempt identifies one attempt of a coordinator to have a marker written,
// so that a partition can refuse an attempt that a later one has replaced. It is
// not stored. A marker from an operator has the zero value.
type MarkerAttempt struct {
	// Number is above zero, and rises with every attempt in one coordinator epoch.
	Number uint64
	// LeaderEpoch is the partition's leader epoch in the coordinator's metadata.
	LeaderEpoch int32
}

const (
	markerKeySize   = 4
	markerValueSize = 6
	commitType      = 1
)

// NewMarker returns the control batch that ends a producer's transaction.
func NewMarker(producerID int64, epoch int16, marker Marker, timestamp int64) Batch {
	var key [markerKeySize]byte
	if marker.Commit {
		binary.BigEndian.PutUint16(key[2:], commitType)
	}
	var value [markerValueSize]byte
	binary.BigEndian.PutUint32(value[2:], uint32(marker.CoordinatorEpoch))

	var builder Builder
	builder.Reset(Header{ProducerID: producerID, ProducerEpoch: epoch, BaseSequence: -1, Transactional: true})
	header := Batch(builder.out)
	header.setAttributes(header.attributes() | controlFlag)
	builder.Add(Record{Timestamp: timestamp, Key: key[:], Value: value[:]})
	return builder.Finish()
}

// Marker decodes a whole control batch. One that compaction has emptied has a
// Count of 0 and no marker, which is an error here.
func (b Batch) Marker() (Marker, error) {
	if !b.IsControl() {
		return Marker{}, malformed("it is not a control batch")
	}
	var marker Marker
	found := false
	err := Scan(b, func(record *Record) bool {
		// Later versions may add fields, so only a lower bound holds for the sizes.
		if len(record.Key) >= markerKeySize && len(record.Value) >= markerValueSize {
			kind := binary.BigEndian.Uint16(record.Key[2:])
			marker = Marker{Commit: kind == commitType, CoordinatorEpoch: int32(binary.BigEndian.Uint32(record.Value[2:]))}
			found = kind <= commitType
		}
		return false
	})
	if err == nil && !found {
		return Marker{}, malformed("the control batch holds no transaction marker")
	}
	return marker, err
}
