package admin

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The limits of a page.
const (
	DefaultPageRecords = 50
	MaxPageRecords     = 1000
	// MaxPageBytes bounds the records of a page, unless it has only one.
	MaxPageBytes = 4 << 20
	// MaxScanBytes is about how much is searched for one page. Each partition gets at
	// least one fetch, however many there are.
	MaxScanBytes = 64 << 20

	// recordOverheadBytes is added to the size of each record and header when a page is measured.
	recordOverheadBytes = 64
	// maxWindow bounds the offsets that one step backward covers.
	maxWindow = 16 << 10
)

// PageQuery asks for a page of a topic's records, merged by time.
type PageQuery struct {
	Selection
	// Backward gives the records before From, newest first. From is then latest by default.
	Backward bool `json:"backward,omitempty"`
	// Limit is the most records to return: 50 by default, and 1000 at most.
	Limit int `json:"limit,omitempty"`
}

// Page is some records, with the positions of the pages before and after them.
type Page struct {
	Records []Record `json:"records"`
	// Next is the From of the next page in the same direction.
	Next Position `json:"next"`
	// Previous is the From of the adjoining page in the other direction.
	Previous Position `json:"previous"`
	// More is whether there are unread records from Next on. A search may return
	// few records or none, and still have more.
	More bool `json:"more"`
	// Scanned counts the records that were examined, matching or not.
	Scanned int64 `json:"scanned"`
	// Held counts the offsets at the end of the partitions that an open transaction hides from
	// a search. It is absent if there are none, and without a search.
	Held int64 `json:"held,omitempty"`
}

// sortKey orders the records of a page by timestamp, partition and offset. When reading
// backward all three are negated, so that the order is exactly the reverse.
type sortKey struct{ timestamp, partition, offset int64 }

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(cmp.Compare(k.timestamp, other.timestamp), cmp.Compare(k.partition, other.partition), cmp.Compare(k.offset, other.offset))
}

// candidate is a matching record. It is on the page unless earlier records displace it.
type candidate struct {
	record Record
	key    sortKey
	bytes  int
	cursor *cursor
}

// cursor is the progress of a page in one partition.
type cursor struct {
	offsetRange
	// timestamp is the greatest sortKey.timestamp of the partition's matches so far. A match is
	// sorted by this and not by its own timestamp, so that a page keeps each partition in the
	// order of its offsets and leaves no gap, even if timestamps are out of order.
	timestamp int64
	// reached is how far the partition has been scanned. Its unread records are assumed to sort later.
	reached sortKey
	// window is the number of offsets that the next backward step covers.
	window int64
	// isFull is set once a record of the partition has been left for the next page.
	isFull bool
}

// pager merges the partitions of a topic into one page.
//
// It always reads on in the partition that is furthest behind in time, and keeps only the
// earliest matches that fit the page. If the scan budget runs out first, the page ends at
// the time that this partition has reached. Later matches from other partitions are left
// for the next page, since the unread records could sort before them.
type pager struct {
	query   PageQuery
	scanner *scanner
	matches func(*kgo.Record) bool
	cursors []*cursor
	// stepBytes is about the most that a backward step should read.
	stepBytes int

	kept      []candidate
	keptBytes int
	// cutoff is the key of the earliest match that was left for the next page, or nil.
	cutoff       *sortKey
	scanned      int64
	scannedBytes int
}

// Records returns a page of records. Its memory and its work are bounded however
// large the topic is.
func (c *Client) Records(ctx context.Context, query PageQuery) (Page, error) {
	if query.Limit < 0 || query.Limit > MaxPageRecords {
		return Page{}, errorf(Invalid, "the limit is %d, but must be from 1 to %d", query.Limit, MaxPageRecords)
	}
	query.Limit = cmp.Or(query.Limit, DefaultPageRecords)
	if query.Backward {
		query.From = cmp.Or(query.From, Latest)
	}
	topic, spans, err := c.resolvePosition(ctx, query.Topic, query.Partitions, query.From, !query.Uncommitted)
	if err != nil {
		return Page{}, err
	}
	p := &pager{query: query, scanner: c.newScanner(topic, !query.Uncommitted), matches: query.matcher()}
	share := MaxScanBytes / max(len(spans), 1)
	p.scanner.fetchBytes, p.stepBytes = int32(min(max(share/8, 16<<10), fetchBytes/4)), share/4
	for _, span := range spans {
		p.cursors = append(p.cursors, &cursor{offsetRange: span, timestamp: math.MinInt64, reached: sortKey{timestamp: math.MinInt64}, window: int64(query.Limit) + 1})
	}
	if err := p.merge(ctx); err != nil {
		return Page{}, err
	}
	page := p.page(spans)
	if query.Search != "" && !query.Uncommitted {
		page.Held = c.countHeldOffsets(ctx, query.Topic, spans)
	}
	return page, nil
}

func (p *pager) merge(ctx context.Context) error {
	step := p.stepForward
	if p.query.Backward {
		step = p.stepBackward
	}
	for _, c := range p.cursors {
		if p.hasUnread(c) {
			if err := step(ctx, c); err != nil {
				return err
			}
		}
	}
	for c := p.furthestBehind(); c != nil; c = p.furthestBehind() {
		if p.scannedBytes+p.query.Decoder.decodedBytes() >= MaxScanBytes {
			for len(p.kept) > 0 && p.kept[len(p.kept)-1].key.compare(c.reached) > 0 {
				p.dropLast()
			}
			break
		}
		if err := step(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (p *pager) hasUnread(c *cursor) bool {
	if p.query.Backward {
		return c.at > c.start
	}
	return c.at < c.end
}

// furthestBehind returns the partition to read next, or nil if none can add to the page.
func (p *pager) furthestBehind() (next *cursor) {
	for _, c := range p.cursors {
		canAdd := p.hasUnread(c) && !c.isFull && (p.cutoff == nil || c.reached.compare(*p.cutoff) < 0)
		if canAdd && (next == nil || c.reached.compare(next.reached) < 0) {
			next = c
		}
	}
	return next
}

func (p *pager) page(spans []offsetRange) Page {
	page := Page{Records: []Record{}, Scanned: p.scanned, More: slices.ContainsFunc(p.cursors, p.hasUnread)}
	for _, kept := range p.kept {
		page.Records = append(page.Records, kept.record)
	}
	previous, next := make(map[int32]int64), make(map[int32]int64)
	for i, cursor := range p.cursors {
		// A partition that a position does not name is at its start.
		if spans[i].at > cursor.start {
			previous[cursor.partition] = spans[i].at
		}
		if cursor.at > cursor.start {
			next[cursor.partition] = cursor.at
		}
	}
	page.Previous, page.Next = PositionOf(previous), PositionOf(next)
	return page
}

// stepForward reads one fetch.
func (p *pager) stepForward(ctx context.Context, c *cursor) error {
	records, next, err := p.scanner.fetch(ctx, c.partition, c.at, c.end)
	if err != nil {
		return err
	}
	c.at = next
	p.scannedBytes += p.costOf(records)
	for _, record := range records {
		if c.isFull {
			break
		}
		p.scanned++
		if p.matches(record) {
			found := p.candidateOf(record)
			p.offer(c, found.record, found.bytes)
		}
		c.reached = p.keyOf(c, record.Timestamp.UnixMilli(), record.Offset)
	}
	return nil
}

// stepBackward reads the window of offsets before the cursor. A log can only be read
// from oldest to newest, so it collects the window's newest matches and then offers them
// in reverse. The window grows from step to step while it is cheap to read.
func (p *pager) stepBackward(ctx context.Context, c *cursor) error {
	var newest []candidate
	var oldestTimestamp *int64
	low, high, newestBytes, cost := max(c.start, c.at-c.window), c.at, 0, 0
	for from := low; from < high; {
		records, next, err := p.scanner.fetch(ctx, c.partition, from, high)
		if err != nil {
			return err
		}
		from = next
		cost += p.costOf(records)
		p.scanned += int64(len(records))
		if oldestTimestamp == nil && len(records) > 0 {
			oldestTimestamp = new(records[0].Timestamp.UnixMilli())
		}
		for _, record := range slices.DeleteFunc(records, func(record *kgo.Record) bool { return !p.matches(record) }) {
			found := p.candidateOf(record)
			newest = append(newest, found)
			newestBytes += found.bytes
			// Keep one match more than fits. Offering it marks the partition as full.
			for len(newest) > 1 && !p.fits(len(newest)-1, newestBytes-newest[0].bytes) {
				low = newest[0].record.Offset + 1
				newestBytes -= newest[0].bytes
				newest = slices.Delete(newest, 0, 1)
			}
		}
	}
	c.at = low
	p.scannedBytes += cost
	for _, found := range slices.Backward(newest) {
		if !c.isFull {
			p.offer(c, found.record, found.bytes)
		}
	}
	if oldestTimestamp != nil {
		c.reached = p.keyOf(c, *oldestTimestamp, low)
	}
	if cost < p.stepBytes {
		c.window = min(4*c.window, maxWindow)
	}
	return nil
}

// candidateOf converts a match. Its decoded text counts toward the size of the page.
func (p *pager) candidateOf(read *kgo.Record) candidate {
	record := p.query.Decoder.RecordOf(read)
	return candidate{record: record, bytes: MemoryOf(read) + len(record.KeyDecoded.textOrEmpty()) + len(record.ValueDecoded.textOrEmpty())}
}

// costOf returns how much of the scan budget a fetch uses. There is a minimum, so that
// fetches of only aborted records or markers also exhaust the budget.
func (p *pager) costOf(records []*kgo.Record) (cost int) {
	for _, record := range records {
		cost += MemoryOf(record)
	}
	return max(cost, int(p.scanner.fetchBytes)/4)
}

// MemoryOf estimates the bytes of memory that a record takes.
func MemoryOf(record *kgo.Record) int {
	return sizeOf(record) + recordOverheadBytes*(1+len(record.Headers))
}

func (p *pager) fits(count, bytes int) bool {
	return count <= p.query.Limit && (count <= 1 || bytes <= p.scanner.client.pageBytes())
}

func (p *pager) keyOf(c *cursor, timestamp, offset int64) sortKey {
	if p.query.Backward {
		return sortKey{max(c.timestamp, -timestamp), -int64(c.partition), -offset}
	}
	return sortKey{max(c.timestamp, timestamp), int64(c.partition), offset}
}

// offer inserts a match into the page, and drops the last ones if it no longer fits.
func (p *pager) offer(c *cursor, record Record, bytes int) {
	offered := candidate{record: record, key: p.keyOf(c, record.Timestamp, record.Offset), bytes: bytes, cursor: c}
	c.timestamp = offered.key.timestamp
	if p.cutoff != nil && offered.key.compare(*p.cutoff) > 0 {
		p.leaveForNextPage(offered)
		return
	}
	index, _ := slices.BinarySearchFunc(p.kept, offered.key, func(kept candidate, key sortKey) int { return kept.key.compare(key) })
	p.kept = slices.Insert(p.kept, index, offered)
	p.keptBytes += bytes
	for !p.fits(len(p.kept), p.keptBytes) {
		p.dropLast()
	}
}

func (p *pager) dropLast() {
	last := p.kept[len(p.kept)-1]
	p.kept = slices.Delete(p.kept, len(p.kept)-1, len(p.kept))
	p.keptBytes -= last.bytes
	p.cutoff = new(last.key)
	p.leaveForNextPage(last)
}

// leaveForNextPage moves a partition's cursor back, so that the next page starts with this match.
func (p *pager) leaveForNextPage(c candidate) {
	c.cursor.isFull, c.cursor.at = true, c.record.Offset
	if p.query.Backward {
		c.cursor.at++
	}
}
