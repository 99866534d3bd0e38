package monitor

import "time"

const (
	// maxUses is how many topics are followed on one connection.
	maxUses = 64
	// staleHold is how long a hold is kept once its partition is no longer fetched.
	staleHold = time.Minute
)

type useKey struct {
	topic  string
	writes bool
}

type pastUseKey struct {
	connection uint64
	useKey
}

// Use is one connection's writing to a topic, or its reading of one.
type Use struct {
	Client    Client `json:"client"`
	Principal string `json:"principal"`
	Opened    Moment `json:"opened"`
	Topic     string `json:"topic"`
	Writes    bool   `json:"writes,omitempty"`

	First Moment `json:"first"`
	Last  Moment `json:"last"`
	// Records counts those that were written or sent, most lately at LastRecords.
	Records     int64  `json:"records,omitempty"`
	LastRecords Moment `json:"lastRecords,omitempty"`

	Refusal Refusal `json:"refusal,omitzero"`
	Hold    Hold    `json:"hold,omitzero"`
}

// Refusal is the latest of the refusals since the last batch that was accepted.
type Refusal struct {
	Code    int16  `json:"code"`
	Message string `json:"message"`
	Count   int64  `json:"count"`
	Since   Moment `json:"since"`
}

// Hold is a read_committed reader's wait at the first offset of an open transaction.
type Hold struct {
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Since     Moment `json:"since"`
	Last      Moment `json:"last"`
}

// use returns the record of a topic, or nil if the connection has too many. The
// caller holds mu.
func (c *Connection) use(key useKey, now Moment) *Use {
	use := c.uses[key]
	if use == nil {
		if len(c.uses) == maxUses {
			return nil
		}
		if c.uses == nil {
			c.uses = make(map[useKey]*Use)
		}
		use = &Use{Topic: key.topic, Writes: key.writes, First: now}
		c.uses[key] = use
	}
	use.Last = now
	return use
}

// Wrote notes a batch that was appended to an existing topic.
func (c *Connection) Wrote(now Moment, topic string, bytes, records int64) {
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
func (c *Connection) Refused(now Moment, topic string, code int16, message string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if use := c.use(useKey{topic, true}, now); use != nil {
		if use.Refusal.Count++; use.Refusal.Count == 1 {
			use.Refusal.Since = now
		}
		use.Refusal.Code, use.Refusal.Message = code, Clip(message)
	}
}

// Delivery is what one fetch got from one partition.
type Delivery struct {
	Topic          string
	Partition      int32
	Bytes, Records int64
	// IsHeld says that the reader could go no further than StableOffset, though there
	// are records beyond.
	IsHeld       bool
	StableOffset int64
}

// Fetched notes a consumer's fetch from an existing topic.
func (c *Connection) Fetched(now Moment, got Delivery) {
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
	use.Hold.follow(now, got)
}

// follow keeps one hold for a topic. A hold that ends leaves its place to the next
// partition, so that busy partitions cannot keep a stuck one out.
func (h *Hold) follow(now Moment, got Delivery) {
	isSame := h.Since != 0 && h.Partition == got.Partition
	switch {
	case isSame && got.IsHeld && got.StableOffset == h.Offset:
		h.Last = now
	case isSame:
		*h = Hold{}
	case got.IsHeld && (h.Since == 0 || now-h.Last > staleHold):
		*h = Hold{Partition: got.Partition, Offset: got.StableOffset, Since: now, Last: now}
	}
}
