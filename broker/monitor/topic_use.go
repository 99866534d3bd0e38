package monitor

import (
	"cmp"
	"time"
)

const (
	// maxUses limits how many topic uses are recorded for one connection.
	maxUses = 64
	// staleWait is how long a TransactionWait is kept after its partition was last fetched.
	staleWait = time.Minute
)

type useKey struct {
	topic  string
	writes bool
}

type pastUseKey struct {
	connection uint64
	useKey
}

// TopicUse is one connection's produces to a topic, or its fetches from it.
type TopicUse struct {
	Client    Client `json:"client"`
	Principal string `json:"principal"`
	Opened    Uptime `json:"opened"`
	Topic     string `json:"topic"`
	Writes    bool   `json:"writes,omitempty"`

	First Uptime `json:"first"`
	Last  Uptime `json:"last"`
	// Records counts the records that were produced or fetched, and LastRecords is when that last
	// happened.
	Records     int64  `json:"records,omitempty"`
	LastRecords Uptime `json:"lastRecords,omitempty"`

	Refusal Refusal         `json:"refusal,omitzero"`
	Wait    TransactionWait `json:"hold,omitzero"`
	Missed  MissedRecords   `json:"missed,omitzero"`
}

// MissedRecords is a consumer's latest fetch from below the start of a log.
type MissedRecords struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	LogStart  int64  `json:"logStart"`
	At        Uptime `json:"at"`
}

// Refusal describes the batches that were rejected since one was last accepted. Code and Message
// belong to the latest.
type Refusal struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
	Count   int64  `json:"count"`
	Since   Uptime `json:"since"`
}

// TransactionWait records that a read_committed consumer is blocked at the first offset of an open
// transaction.
type TransactionWait struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Since     Uptime `json:"since"`
	Last      Uptime `json:"last"`
}

// use returns the entry for a topic, or nil if the connection already has maxUses. The caller holds
// mu.
func (c *Connection) use(key useKey, now Uptime) *TopicUse {
	use := c.uses[key]
	if use == nil {
		if len(c.uses) == maxUses {
			return nil
		}
		if c.uses == nil {
			c.uses = make(map[useKey]*TopicUse)
		}
		use = &TopicUse{Topic: key.topic, Writes: key.writes, First: now}
		c.uses[key] = use
	}
	use.Last = now
	return use
}

// Wrote records a batch that was appended.
func (c *Connection) Wrote(now Uptime, topic string, bytes, records int64) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.BytesIn += bytes
	c.state.RecordsIn += records
	if use := c.use(useKey{topic, true}, now); use != nil {
		use.Records += records
		use.LastRecords, use.Refusal = now, Refusal{}
	}
}

// Refused records a batch that an existing topic rejected.
func (c *Connection) Refused(now Uptime, topic string, code int16, message string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.use(useKey{topic, true}, now); use != nil {
		use.Refusal = Refusal{Code: code, Message: Truncate(message), Count: use.Refusal.Count + 1, Since: cmp.Or(use.Refusal.Since, now)}
	}
}

// FetchResult is what one fetch got from one partition.
type FetchResult struct {
	Topic          string
	Partition      int32
	Bytes, Records int64
	// IsBlocked says that the consumer has reached StableOffset, and that there are records after
	// it.
	IsBlocked    bool
	StableOffset int64
}

// Fetched records a consumer's fetch from an existing topic.
func (c *Connection) Fetched(now Uptime, got FetchResult) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.BytesOut += got.Bytes
	c.state.RecordsOut += got.Records
	use := c.use(useKey{got.Topic, false}, now)
	if use == nil {
		return
	}
	if got.Records > 0 {
		use.Records += got.Records
		use.LastRecords = now
	}
	use.Wait.update(now, got)
}

// FetchedBelowLogStart records that a consumer asked for records that had been deleted.
func (c *Connection) FetchedBelowLogStart(topic string, missed MissedRecords) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.use(useKey{topic, false}, missed.At); use != nil {
		use.Missed = missed
	}
}

// update tracks at most one blocked partition of a topic. When that partition's wait ends, the next
// blocked partition takes its place. Partitions with short transactions therefore cannot hide one
// that is stuck for good.
func (w *TransactionWait) update(now Uptime, got FetchResult) {
	isSame := w.Since != 0 && w.Partition == got.Partition
	switch {
	case isSame && got.IsBlocked && got.StableOffset == w.Offset:
		w.Last = now
	case isSame:
		*w = TransactionWait{}
	case got.IsBlocked && (w.Since == 0 || now-w.Last > staleWait):
		*w = TransactionWait{Partition: got.Partition, Offset: got.StableOffset, Since: now, Last: now}
	}
}
