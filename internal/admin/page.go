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
	// MaxScanBytes is about how much is searched for one page. Each partition gets an
	// equal share, and at least one fetch.
	MaxScanBytes = 64 << 20

	// recordOverheadBytes is what a record or a header counts for beyond its content.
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

// Page is some records, and the places on either side of them.
type Page struct {
	Records []Record `json:"records"`
	// Next is the From of the next page in the same direction.
	Next Position `json:"next"`
	// Previous is the From of the adjoining page in the other direction.
	Previous Position `json:"previous"`
	// More is whether anything is left to look at from Next on. A search may return
	// few records or none, and still have more.
	More bool `json:"more"`
	// Scanned counts the records that were looked at.
	Scanned int64 `json:"scanned"`
}

// candidate is a record that is on the page unless earlier ones push it off.
type candidate struct {
	record Record
	// rank is the time, negated when going backward. It never falls within a
	// partition, whatever the timestamps do, so a page leaves no gap in any.
	rank   int64
	serial int
	bytes  int
	cursor *cursor
}

func (c candidate) compare(other candidate) int {
	return cmp.Or(cmp.Compare(c.rank, other.rank), cmp.Compare(c.serial, other.serial))
}

// cursor is how far a page goes in one partition.
type cursor struct {
	span
	rank int64
	// isFull is set once a record of the partition has not fitted.
	isFull bool
}

// pager keeps the earliest records of all that it is offered.
type pager struct {
	query   PageQuery
	scanner *scanner
	matches func(*kgo.Record) bool

	kept      []candidate
	keptBytes int
	// barrier is the earliest candidate that has not fitted.
	barrier *candidate
	serial  int
	scanned int64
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
	topic, spans, err := c.locate(ctx, query.Topic, query.Partitions, query.From, !query.Uncommitted)
	if err != nil {
		return Page{}, err
	}
	p := &pager{query: query, scanner: c.newScanner(topic, !query.Uncommitted), matches: query.matcher()}
	share := MaxScanBytes / max(len(spans), 1)
	p.scanner.fetchBytes = int32(min(max(share/8, 16<<10), fetchBytes/4))
	read := p.readForward
	if query.Backward {
		read = p.readBackward
	}
	cursors := make([]cursor, len(spans))
	for i, span := range spans {
		cursors[i] = cursor{span: span, rank: math.MinInt64}
		if err := read(ctx, &cursors[i], share); err != nil {
			return Page{}, err
		}
	}
	return p.page(spans, cursors), nil
}

func (p *pager) page(spans []span, cursors []cursor) Page {
	page := Page{Records: []Record{}, Scanned: p.scanned}
	for _, kept := range p.kept {
		page.Records = append(page.Records, kept.record)
	}
	previous, next := make(map[int32]int64), make(map[int32]int64)
	for i, cursor := range cursors {
		// A partition that a position does not name is at its start.
		if spans[i].at > cursor.start {
			previous[cursor.partition] = spans[i].at
		}
		if cursor.at > cursor.start {
			next[cursor.partition] = cursor.at
		}
		page.More = page.More || p.query.Backward && cursor.at > cursor.start || !p.query.Backward && cursor.at < cursor.end
	}
	page.Previous, page.Next = PositionOf(previous), PositionOf(next)
	return page
}

func (p *pager) readForward(ctx context.Context, c *cursor, budget int) error {
	for c.at < c.end && !c.isFull && budget > 0 {
		records, next, err := p.scanner.fetch(ctx, c.partition, c.at, c.end)
		if err != nil {
			return err
		}
		c.at, budget = next, budget-p.costOf(records)
		for _, record := range records {
			if c.isFull {
				break
			}
			if p.scanned++; p.matches(record) {
				p.offer(c, RecordOf(record), weightOf(record))
			}
		}
	}
	return nil
}

// readBackward reads ever larger windows, each from oldest to newest, which is the
// only direction that a log can be read in.
func (p *pager) readBackward(ctx context.Context, c *cursor, budget int) error {
	for width := int64(p.query.Limit) + 1; c.at > c.start && !c.isFull && budget > 0; {
		var newest []candidate
		low, high, newestBytes, spent := max(c.start, c.at-width), c.at, 0, 0
		for from := low; from < high; {
			records, next, err := p.scanner.fetch(ctx, c.partition, from, high)
			if err != nil {
				return err
			}
			from, spent, p.scanned = next, spent+p.costOf(records), p.scanned+int64(len(records))
			for _, record := range slices.DeleteFunc(records, func(record *kgo.Record) bool { return !p.matches(record) }) {
				newest, newestBytes = append(newest, candidate{record: RecordOf(record), bytes: weightOf(record)}), newestBytes+weightOf(record)
				// One more than fits is kept, so that offering it closes the page.
				for len(newest) > 1 && !p.fits(len(newest)-1, newestBytes-newest[0].bytes) {
					low, newestBytes, newest = newest[0].record.Offset+1, newestBytes-newest[0].bytes, slices.Delete(newest, 0, 1)
				}
			}
		}
		c.at, budget = low, budget-spent
		for _, found := range slices.Backward(newest) {
			if !c.isFull {
				p.offer(c, found.record, found.bytes)
			}
		}
		if spent < budget/4 {
			width = min(4*width, maxWindow)
		}
	}
	return nil
}

// costOf returns what a fetch takes from the budget. One that brought only aborted
// records or markers is not free.
func (p *pager) costOf(records []*kgo.Record) (cost int) {
	for _, record := range records {
		cost += weightOf(record)
	}
	return max(cost, int(p.scanner.fetchBytes)/4)
}

func weightOf(record *kgo.Record) int {
	return sizeOf(record) + recordOverheadBytes*(1+len(record.Headers))
}

func (p *pager) fits(count, bytes int) bool {
	return count <= p.query.Limit && (count <= 1 || bytes <= p.scanner.client.pageBytes())
}

func (p *pager) offer(c *cursor, record Record, bytes int) {
	if p.query.Backward {
		c.rank = max(c.rank, -record.Timestamp)
	} else {
		c.rank = max(c.rank, record.Timestamp)
	}
	p.serial++
	offered := candidate{record: record, rank: c.rank, serial: p.serial, bytes: bytes, cursor: c}
	if p.barrier != nil && offered.compare(*p.barrier) > 0 {
		p.turnAway(offered)
		return
	}
	index, _ := slices.BinarySearchFunc(p.kept, offered, candidate.compare)
	p.kept, p.keptBytes = slices.Insert(p.kept, index, offered), p.keptBytes+bytes
	for !p.fits(len(p.kept), p.keptBytes) {
		last := p.kept[len(p.kept)-1]
		p.kept, p.keptBytes, p.barrier = slices.Delete(p.kept, len(p.kept)-1, len(p.kept)), p.keptBytes-last.bytes, &last
		p.turnAway(last)
		last.record = Record{} // The barrier needs only its place in the order, and the record may be large.
	}
}

// turnAway leaves a record, and all after it in its partition, to the next page.
func (p *pager) turnAway(c candidate) {
	c.cursor.isFull, c.cursor.at = true, c.record.Offset
	if p.query.Backward {
		c.cursor.at++
	}
}
