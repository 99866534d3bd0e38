package batch

import (
	"fmt"
	"math"
)

// findings is the result of inspecting a batch's records.
type findings struct {
	minTimestamp, maxTimestamp int64
	// misnumbered is set when the offset deltas are not 0, 1, 2 and so on.
	misnumbered bool
}

// inspection holds the state while the records of a produced batch are checked.
type inspection struct {
	findings
	check         recordCheck
	baseTimestamp int64
	maxRecordSize int
	index, count  int32
	// largeRecordBytes is the size of the largest record that fastPath left to next.
	largeRecordBytes int
}

// inspect checks every record in bounded memory, and without allocating.
func inspect(b Batch, rules *Rules, nowMillis int64, budget *Budget) (findings, error) {
	s, err := openScanner(b)
	if err != nil {
		return findings{}, wireError(err)
	}
	defer s.close()
	defer budget.charge(s)

	in := inspection{
		findings: findings{maxTimestamp: noTimestamp}, check: newRecordCheck(b, rules, nowMillis),
		baseTimestamp: b.BaseTimestamp(), maxRecordSize: math.MaxInt, count: b.Count(),
	}
	if b.Codec() != Uncompressed {
		in.maxRecordSize = int(rules.MaxRecordBytes)
	}
	for in.index < in.count {
		err := s.consume(in.fastPath(s.window))
		if err == nil && in.index < in.count {
			err = in.next(s)
		}
		if err != nil {
			return findings{}, wireError(fmt.Errorf("record %d: %w", in.index, err))
		}
	}
	if err := s.end(); err != nil {
		return findings{}, wireError(err)
	}
	budget.largeRecordBytes = in.largeRecordBytes
	return in.findings, in.check.err()
}

// next inspects one record of any kind.
func (in *inspection) next(s *scanner) error {
	size, err := s.nextSize()
	if err != nil {
		return err
	}
	if size > in.maxRecordSize {
		return fmt.Errorf("it decompresses to %d bytes, and max.decompressed.message.bytes is %d", size, in.maxRecordSize)
	}
	in.largeRecordBytes = max(in.largeRecordBytes, size)
	if err := s.skim(size); err != nil {
		return err
	}
	timestamp, hasKey := in.baseTimestamp+s.record.Timestamp, s.record.Key != nil
	in.minTimestamp, in.maxTimestamp = min(in.minTimestamp, timestamp), max(in.maxTimestamp, timestamp)
	in.misnumbered = in.misnumbered || s.record.Offset != int64(in.index)
	if !in.check.passes(timestamp, hasKey) {
		in.check.checkFully(in.index, timestamp, hasKey)
	}
	in.index++
	return nil
}

// fastPath is the broker's hottest loop, and a shortcut for next. It skips the leading records of data
// that are complete, valid and use only short varints, and returns their total size. It never refuses
// a record: it stops at any other, and leaves that one to next.
func (in *inspection) fastPath(data []byte) (passed int) {
	for ; in.index < in.count; in.index++ {
		size, at := shortVarintAt(data, passed)
		end := at + size
		timestampDelta, at := shortVarintAt(data, at+1)
		offsetDelta, at := shortVarintAt(data, at)
		keySize, at := shortVarintAt(data, at)
		valueSize, at := shortVarintAt(data, at+max(keySize, 0))
		headers, at := shortVarintAt(data, at+max(valueSize, 0))
		for ; headers > 0 && at < end; headers-- {
			var length int
			length, at = shortVarintAt(data, at)
			if length < 0 {
				return passed
			}
			length, at = shortVarintAt(data, at+length)
			at += max(length, 0)
		}
		timestamp := in.baseTimestamp + int64(timestampDelta)
		if at != end || end >= len(data) || headers != 0 || size > in.maxRecordSize ||
			offsetDelta != int(in.index) || !in.check.passes(timestamp, keySize >= 0) {
			break
		}
		in.minTimestamp, in.maxTimestamp = min(in.minTimestamp, timestamp), max(in.maxTimestamp, timestamp)
		passed = end
	}
	return passed
}

// shortVarintAt decodes a varint of one or two bytes, and is small enough to be
// inlined. For a longer one, or at data's last byte, it returns a position
// that is not inside data.
func shortVarintAt(data []byte, at int) (value, next int) {
	if at+1 >= len(data) {
		return 0, len(data)
	}
	value = int(data[at])
	if value >= 0x80 {
		at++
		value += int(data[at])<<7 - 0x80
		if value >= 1<<14 {
			at = len(data)
		}
	}
	return value>>1 ^ -(value & 1), at + 1
}
