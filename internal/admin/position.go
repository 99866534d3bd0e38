package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/units"
)

// Position is a place in each partition of a topic, as text:
//
//	earliest, latest      the first record, and after the last
//	42                    that offset
//	-10                   ten offsets before the end
//	0:42,1:17             an offset for each of those partitions
//	2030-01-02T15:04:05Z  the first record from that time on
//	@1893596645000        the same in Unix milliseconds
//	90s, 15m, 7 days      the same for that long ago
//
// A position outside a partition is clamped to the partition's start or end.
type Position string

// The two ends of a topic.
const (
	Earliest Position = "earliest"
	Latest   Position = "latest"
)

// parsedPosition is a parsed Position. At most one field is set, and none means earliest.
type parsedPosition struct {
	offset, beforeEnd, timestamp *int64
	offsets                      map[int32]int64
}

// Check returns an error if the position cannot be understood.
func (p Position) Check() error {
	_, err := p.parse(time.Now())
	return err
}

func (p Position) parse(now time.Time) (parsedPosition, error) {
	given := strings.TrimSpace(string(p))
	number, notNumber := strconv.ParseInt(strings.TrimLeft(given, "@-"), 10, 64)
	isNumber := notNumber == nil && !strings.Contains(given, "+") && len(given)-len(strings.TrimLeft(given, "@-")) <= 1
	switch {
	case given == "" || given == string(Earliest):
		return parsedPosition{}, nil
	case given == string(Latest):
		return parsedPosition{beforeEnd: new(int64)}, nil
	case isNumber && given[0] == '@':
		return parsedPosition{timestamp: &number}, nil
	case isNumber && given[0] == '-':
		return parsedPosition{beforeEnd: &number}, nil
	case isNumber:
		return parsedPosition{offset: &number}, nil
	}
	if offsets, ok := parseOffsets(given); ok {
		return parsedPosition{offsets: offsets}, nil
	}
	ageMillis, notAge := units.ParseDuration(strings.TrimSuffix(strings.TrimPrefix(given, "-"), " ago"))
	if notAge == nil {
		return parsedPosition{timestamp: new(max(now.UnixMilli()-ageMillis, 0))}, nil
	}
	if errors.Is(notAge, units.ErrAmbiguous) {
		return parsedPosition{}, errorf(Invalid, "%v", notAge)
	}
	given = strings.Replace(given, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700"} {
		if moment, err := time.Parse(layout, given); err == nil {
			return parsedPosition{timestamp: new(max(moment.UnixMilli(), 0))}, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.Parse(layout, given); err == nil {
			return parsedPosition{}, errorf(Invalid, "the time %q has no zone: write %s for UTC, or end it with an offset such as +02:00", p, moment.Format(time.RFC3339Nano))
		}
	}
	return parsedPosition{}, errorf(Invalid, "%.80q is not a position: give earliest, latest, an offset, -COUNT, PARTITION:OFFSET, a time such as 2030-01-02T15:04:05Z or an age such as 15m", p)
}

func parseOffsets(given string) (map[int32]int64, bool) {
	offsets := make(map[int32]int64)
	for pair := range strings.SplitSeq(given, ",") {
		left, right, _ := strings.Cut(pair, ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		offset, offsetErr := strconv.ParseUint(right, 10, 63)
		if _, repeated := offsets[int32(partition)]; repeated || partitionErr != nil || offsetErr != nil {
			return nil, false
		}
		offsets[int32(partition)] = int64(offset)
	}
	return offsets, true
}

// PositionOf returns the Position that has an offset for each of some partitions.
func PositionOf(offsets map[int32]int64) Position {
	var pairs []string
	for _, partition := range slices.Sorted(maps.Keys(offsets)) {
		pairs = append(pairs, fmt.Sprintf("%d:%d", partition, offsets[partition]))
	}
	return cmp.Or(Position(strings.Join(pairs, ",")), Earliest)
}

// offsetRange is the offset range [start, end) of a partition, and the offset at which a Position lies in it.
type offsetRange struct {
	partition      int32
	start, at, end int64
	// isUnnamed is set, and at is the start, if the position names only other partitions.
	isUnnamed bool
	// isPastEnd is set, and at is the end, if the position is an offset past the end.
	isPastEnd bool
}

// resolvePosition resolves a position to an offset in each of the given partitions, or in all if none
// is given. If committed is set, a partition ends at its last stable offset.
func (c *Client) resolvePosition(ctx context.Context, name string, partitions []int32, position Position, committed bool) (topic kmsg.MetadataResponseTopic, spans []offsetRange, err error) {
	parsed, err := position.parse(time.Now())
	if err != nil {
		return topic, nil, err
	}
	if topic, err = c.topicMetadata(ctx, name); err != nil {
		return topic, nil, err
	}
	if _, err := selectPartitions(topic, slices.Sorted(maps.Keys(parsed.offsets))); err != nil {
		return topic, nil, err
	}
	keys, err := selectPartitions(topic, partitions)
	if err != nil {
		return topic, nil, err
	}
	var starts, found, ends partitionValues
	err = c.retry(ctx, func() (err error) {
		if starts, err = c.listOffsets(ctx, keys, logStart, false); err != nil {
			return err
		}
		ends, err = c.listOffsets(ctx, keys, logEnd, committed)
		if err == nil && parsed.timestamp != nil {
			found, err = c.listOffsets(ctx, keys, *parsed.timestamp, committed)
		}
		return err
	})
	for _, key := range keys {
		spans = append(spans, parsed.resolveIn(offsetRange{partition: key.Partition, start: starts[key], end: max(starts[key], ends[key])}, found[key]))
	}
	return topic, spans, err
}

// resolveIn sets s.at to the offset of the position. found is the result of ListOffsets for
// its timestamp, if it has one.
func (p parsedPosition) resolveIn(s offsetRange, found int64) offsetRange {
	switch {
	case p.offset != nil:
		s.at = *p.offset
	case p.beforeEnd != nil:
		s.at = s.end - *p.beforeEnd
	case p.timestamp != nil && found < 0:
		s.at = s.end
	case p.timestamp != nil:
		s.at = min(found, s.end)
	case p.offsets != nil:
		offset, named := p.offsets[s.partition]
		s.at, s.isUnnamed = offset, !named
	}
	s.isPastEnd, s.at = s.at > s.end, min(max(s.at, s.start), s.end)
	return s
}
