package batch

import (
	"fmt"
	"math"

	"github.com/minnow/minnow/protocol/errcode"
)

// recordCheck collects the records that are well-formed but break a topic's rules.
type recordCheck struct {
	earliest, latest int64
	compacted        bool
	// forgedAppendTime is set when the producer claims a timestamp that only the broker may give.
	forgedAppendTime bool

	recordErrors []RecordError
	badTimestamp bool
}

func newRecordCheck(b Batch, rules *Rules, nowMillis int64) recordCheck {
	check := recordCheck{earliest: math.MinInt64, latest: math.MaxInt64, compacted: rules.Compacted}
	if !rules.LogAppendTime {
		if rules.BeforeMaxMillis != math.MaxInt64 {
			check.earliest = nowMillis - rules.BeforeMaxMillis
		}
		if latest := nowMillis + rules.AfterMaxMillis; latest >= nowMillis { // unless it overflowed
			check.latest = latest
		}
	}
	if b.IsLogAppendTime() && (rules.LogAppendTime || b.MaxTimestamp() == noTimestamp) {
		check.earliest, check.latest, check.forgedAppendTime = math.MaxInt64, math.MinInt64, true
	}
	return check
}

// passes is the quick check that a record is valid. A record that fails it needs the full check.
func (c *recordCheck) passes(timestamp int64, hasKey bool) bool {
	return timestamp >= c.earliest && timestamp <= c.latest && (hasKey || !c.compacted)
}

func (c *recordCheck) checkFully(index int32, timestamp int64, hasKey bool) {
	keyless := c.compacted && !hasKey
	if !keyless && !c.forgedAppendTime && timestamp == noTimestamp {
		return
	}
	c.badTimestamp = c.badTimestamp || !keyless
	if len(c.recordErrors) == maxRecordErrors {
		return
	}
	var message string
	switch {
	case keyless:
		message = "the record has no key, and the topic is compacted"
	case c.forgedAppendTime:
		message = "the record's timestamp type is LogAppendTime, which only the broker may set"
	case timestamp < c.earliest:
		message = fmt.Sprintf("timestamp %d is before %d, the earliest that message.timestamp.before.max.ms allows", timestamp, c.earliest)
	default:
		message = fmt.Sprintf("timestamp %d is after %d, the latest that message.timestamp.after.max.ms allows", timestamp, c.latest)
	}
	c.recordErrors = append(c.recordErrors, RecordError{Index: index, Message: message})
}

// err returns nil or a *Rejection. If there are both bad timestamps and missing keys, the code is
// INVALID_TIMESTAMP.
func (c *recordCheck) err() error {
	if len(c.recordErrors) == 0 {
		return nil
	}
	code := errcode.InvalidRecord
	if c.badTimestamp {
		code = errcode.InvalidTimestamp
	}
	first := c.recordErrors[0]
	return &Rejection{
		Refusal: errcode.New(code, "the batch was refused, first for record %d: %s", first.Index, first.Message),
		Records: c.recordErrors,
	}
}
