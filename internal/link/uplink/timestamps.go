package uplink

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Kafka counts retention from a record's timestamp, and refuses timestamps that are
// too far from its own clock. A record that would be deleted soon or refused is
// therefore restamped: it is sent with the upstream's current time, and its own
// timestamp goes into a header.
//
// The upstream gives no sign that a record will expire, so that is predicted from the topic's
// configs. A refusal is visible, so the limits for it are learned only when one happens.
const (
	timestampHeader = "minnow.uplink.timestamp"

	// A record must stay upstream for minLifetime, or for half of a shorter retention.
	minLifetime = 24 * time.Hour
	// assumedRetention is used if the upstream does not reveal retention.ms. It is short,
	// because a needless restamp can be undone from the header, and a deletion cannot be
	// undone.
	assumedRetention = time.Hour
	// transitMargin is how much older a record may become on its way.
	transitMargin = time.Minute

	unlimited = math.MaxInt64
)

// upstreamClock is a reading of the upstream's clock. The local clock may be wrong by years.
type upstreamClock struct {
	millis int64
	// readAt is zero if there is no reading. askedAt is the time of the last attempt.
	readAt, askedAt time.Time
}

func clockReading(millis int64) upstreamClock {
	return upstreamClock{millis: millis, readAt: time.Now(), askedAt: time.Now()}
}

// readClock learns the upstream's time, unless a recent write of positions returned it.
func (t *transaction) readClock(ctx context.Context) error {
	if !t.isExactlyOnce() || time.Since(t.clock.askedAt) < describeInterval {
		return nil
	}
	t.clock = upstreamClock{askedAt: time.Now()}
	if _, err := t.writeNodeRecord(ctx); err != nil || !t.clock.readAt.IsZero() {
		return err
	}
	// The positions topic does not use LogAppendTime. The coordinator stamps the start
	// of each transaction, though, and tells it on request (KIP-664).
	if _, err := t.addToTransaction(ctx, nil); err != nil {
		return err
	}
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{t.transactionalID(t.nodeID)}}
	response, err := link.Request[*kmsg.DescribeTransactionsResponse](ctx, t.timeout, t.client.Broker(int(t.coordinators[t.nodeID])), request)
	if link.IsMissingAPI(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the upstream's clock: %w", err)
	}
	for _, state := range response.TransactionStates {
		if state.ErrorCode == errcode.None && state.StartTimestamp > 0 {
			t.clock = clockReading(state.StartTimestamp)
		}
	}
	return nil
}

// timeLimits says which timestamps an upstream topic may be sent. All are in milliseconds.
type timeLimits struct {
	maxAge, maxAhead int64
	// configuredBefore and configuredAfter are message.timestamp.before.max.ms and after.max.ms.
	configuredBefore, configuredAfter int64
	isRetentionAssumed                bool
	// refusesCurrentTime is set once the topic has refused the uplink's estimate of the current time.
	refusesCurrentTime bool
}

// timeLimitsOf derives the limits from an upstream topic's configs, which may be empty.
func timeLimitsOf(configs map[string]string) timeLimits {
	number := func(name string, fallback int64) int64 {
		if value, err := strconv.ParseInt(configs[name], 10, 64); err == nil {
			return value
		}
		return fallback
	}
	limits := timeLimits{
		maxAge: unlimited, maxAhead: unlimited,
		configuredBefore: number("message.timestamp.before.max.ms", unlimited), configuredAfter: number("message.timestamp.after.max.ms", unlimited),
	}
	policy, hasPolicy := configs["cleanup.policy"]
	deletes := !hasPolicy || strings.Contains(policy, "delete")
	retention := number("retention.ms", assumedRetention.Milliseconds())
	if deletes && retention >= 0 && configs["message.timestamp.type"] != "LogAppendTime" {
		limits.maxAge = retention - min(retention/2, minLifetime.Milliseconds())
		limits.isRetentionAssumed = configs["retention.ms"] == ""
	}
	return limits
}

// readTimeLimits fills in the limits of topics that have just been described.
func (s *session) readTimeLimits(ctx context.Context, names, created []string) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.isOwnTopic(name) || s.destinations[name].err != nil })
	if len(names) == 0 {
		return nil
	}
	configs, err := s.describeConfigs(ctx, s.client, names,
		"cleanup.policy", "retention.ms", "message.timestamp.type", "message.timestamp.before.max.ms", "message.timestamp.after.max.ms")
	if err != nil {
		return err
	}
	for _, name := range names {
		s.destinations[name].times = timeLimitsOf(configs[name].values)
		if code := configs[name].code; code == errcode.UnknownTopicOrPartition && slices.Contains(created, name) {
			s.destinations[name].err = upstreamErrorOf(code, nil) // The broker that answered does not have the new topic in its metadata yet.
		}
	}
	return nil
}

// timeRange is the timestamps that a batch's records keep, and what replaces the others.
type timeRange struct {
	now, oldest, newest, replacement int64
}

func (r timeRange) contains(timestamp int64) bool {
	return r.oldest <= timestamp && timestamp <= r.newest
}

// timeRangeOf applies a topic's limits to the best estimate of the upstream's time. If that
// estimate is known to be wrong, records are restamped with no timestamp, which Kafka
// always accepts and ages by the segment file's modification time.
func (s *session) timeRangeOf(limits timeLimits) timeRange {
	now := s.replicas.DataClock.Now().UnixMilli()
	replacement := now
	if !s.clock.readAt.IsZero() {
		now = s.clock.millis + time.Since(s.clock.readAt).Milliseconds()
		replacement = now
	} else if built := dataclock.BuildDate().UnixMilli(); now < built {
		now, replacement = built, noTimestamp
	}
	if limits.refusesCurrentTime {
		return timeRange{now: now, oldest: noTimestamp, newest: noTimestamp, replacement: noTimestamp}
	}
	return timeRange{now: now, oldest: max(now-limits.maxAge, noTimestamp), newest: now + min(limits.maxAhead, unlimited-now), replacement: replacement}
}

// restamp replaces a record's timestamp. If an earlier uplink has already saved the original timestamp
// in a header, that header is kept.
func restamp(record *batch.Record, timestamp int64) {
	if !hasHeader(record.Headers, timestampHeader) {
		record.Headers = withHeaders(record.Headers, [2]string{timestampHeader, strconv.FormatInt(record.Timestamp, 10)})
	}
	record.Timestamp = timestamp
}

// noteRefusedTimestamp narrows the limits of a batch's topic, so that the record at an
// index is restamped in the next attempt. It reports false if nothing is left to try.
func (s *session) noteRefusedTimestamp(out *outgoingBatch, index int64) bool {
	refused := int64(noTimestamp)
	_ = batch.Scan(out.records, func(record *batch.Record) bool { // The batch was built here, so it is valid.
		if record.Offset == index {
			refused = record.Timestamp
		}
		return record.Offset < index
	})
	limits, now := &s.destinations[out.to.Topic].times, out.times.now
	switch {
	case refused == noTimestamp && out.times.replacement == noTimestamp:
		return false
	case refused == out.times.replacement:
		limits.refusesCurrentTime = true
	case refused > now:
		limits.maxAhead = min(limits.maxAhead, limitBelow(refused-now, limits.configuredAfter))
	default:
		margin := min(limits.configuredBefore/2, transitMargin.Milliseconds())
		limits.maxAge = min(limits.maxAge, limitBelow(now-refused, limits.configuredBefore-margin))
	}
	return true
}

// limitBelow returns a limit that excludes a refused distance from the current time:
// the configured one if that explains the refusal, and otherwise a guess.
func limitBelow(distance, configured int64) int64 {
	if distance > configured {
		return configured
	}
	return distance / 2
}

// noteRestamped reports a source's restamped records. A wrong clock affects every
// transaction, so a topic gets at most one event in restampEventInterval.
func (u *uplink) noteRestamped(src *sourcePartition) {
	const restampEventInterval = time.Hour
	if slices.ContainsFunc(u.summary.Events, func(e Event) bool {
		return e.Kind == EventRestamped && e.Topic == src.Topic && time.Since(e.Time) < restampEventInterval
	}) {
		return
	}
	reason := "would refuse or soon expire their timestamps"
	if src.isRetentionAssumed {
		reason = "might refuse or soon expire their timestamps (allow DESCRIBE_CONFIGS on it, so that its retention is known)"
	}
	u.noteEvent(EventRestamped, src.Topic, src.Key.Partition, fmt.Sprintf(
		"%d records between offsets %d and %d were sent with the current time, because the upstream topic %s %s; the header %s has the originals",
		src.sentRestamped, src.committed.Next, src.sent.Next-1, src.upstreamTopic, reason, timestampHeader))
}
