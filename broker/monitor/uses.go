package monitor

import "time"

const (
	// maxUses is how many topics are followed on one connection.
	maxUses = 64
	// staleWait is how long a hold is kept once its partition is no longer fetched.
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

// TopicUse is one connection's writing to a topic, or its reading of one.
type TopicUse struct {
	Client    Client `json:"client"`
	Principal string `json:"principal"`
	Opened    Uptime `json:"opened"`
	Topic     string `json:"topic"`
	Writes    bool   `json:"writes,omitempty"`

	First Uptime `json:"first"`
	Last  Uptime `json:"last"`
	// Records counts those that were written or sent, most lately at LastRecords.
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

// Refusal is the latest of the refusals since the last batch that was accepted.
type Refusal struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
	Count   int64  `json:"count"`
	Since   Uptime `json:"since"`
}

// TransactionWait is a read_committed reader's wait at the first offset of an open transaction.
type TransactionWait struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Since     Uptime `json:"since"`
	Last      Uptime `json:"last"`
}

// use returns the record of a topic, or nil if the connection has too many. The
// caller holds mu.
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

// Wrote notes a batch that was appended to an existing topic.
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

// Refused notes a batch that an existing topic did not take.
func (c *Connection) Refused(now Uptime, topic string, code int16, message string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.use(useKey{topic, true}, now); use != nil {
		if use.Refusal.Count++; use.Refusal.Count == 1 {
			use.Refusal.Since = now
		}
		use.Refusal.Code, use.Refusal.Message = code, Truncate(message)
	}
}

// FetchResult is what one fetch got from one partition.
type FetchResult struct {
	Topic          string
	Partition      int32
	Bytes, Records int64
	// IsBlocked says that the reader could go no further than StableOffset, though there
	// are records beyond.
	IsBlocked    bool
	StableOffset int64
}

// Fetched notes a consumer's fetch from an existing topic.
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
	use.Wait.follow(now, got)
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

// follow keeps one hold for a topic. A hold that ends leaves its place to the next
// partition, so that busy partitions cannot keep a stuck one out.
func (h *TransactionWait) follow(now Uptime, got FetchResult) {
	isSame := h.Since != 0 && h.Partition == got.Partition
	switch {
	case isSame && got.IsBlocked && got.StableOffset == h.Offset:
		h.Last = now
	case isSame:
		*h = TransactionWait{}
	case got.IsBlocked && (h.Since == 0 || now-h.Last > staleWait):
		*h = TransactionWait{Partition: got.Partition, Offset: got.StableOffset, Since: now, Last: now}
	}
}
