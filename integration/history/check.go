package history

import "fmt"

// Kind is a class of fault.
type Kind string

// The faults that Check finds.
const (
	Lost          Kind = "lost"                  // acknowledged or once read, and not there in the end
	Skipped       Kind = "skipped"               // in the log, and a reader was led past it
	Duplicated    Kind = "duplicated"            // at two offsets
	Reordered     Kind = "reordered"             // stored in another order than its producer sent it in
	Misplaced     Kind = "misplaced"             // not at the partition and offset that its producer was told
	Invented      Kind = "invented"              // read, and never sent
	AbortedRead   Kind = "aborted but read"      // refused or aborted, and visible
	HalfCommitted Kind = "half committed"        // a transaction is visible in part
	WentBackwards Kind = "offset went backwards" // for a reader, a producer or a group
)

// Fault is one thing that a correct broker would not have done.
type Fault struct {
	Kind   Kind
	Detail string
}

func (f Fault) String() string { return string(f.Kind) + ": " + f.Detail }

// checker holds what the passes of Check learn from each other.
type checker struct {
	*History

	faults  []Fault
	sent    map[string]*Write
	seen    map[string]read       // the first read of each value
	final   map[Partition][]read  // FinalReader's reads
	kept    map[string]bool       // the values that FinalReader read
	visible map[*Transaction]bool // transactions with a write or an offset that somebody saw
}

// Check returns every fault in the history, in an order that depends on the history alone.
func (h *History) Check() []Fault {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	c := &checker{
		History: h,
		sent:    make(map[string]*Write, len(h.writes)),
		seen:    make(map[string]read, len(h.writes)),
		final:   map[Partition][]read{},
		kept:    make(map[string]bool, len(h.writes)),
		visible: map[*Transaction]bool{},
	}
	for _, write := range h.writes {
		c.sent[write.value] = write
	}
	c.checkReads()
	c.checkReaderProgress()
	c.checkFetches()
	c.checkWritesWereKept()
	c.checkWriteOrder()
	c.checkTransactionalOffsetsWereKept()
	return c.faults
}

func (c *checker) report(kind Kind, format string, args ...any) {
	c.faults = append(c.faults, Fault{kind, fmt.Sprintf(format, args...)})
}

// checkReads compares each read with the write of its value.
func (c *checker) checkReads() {
	for _, r := range c.reads {
		if r.reader == FinalReader {
			c.final[r.partition] = append(c.final[r.partition], r)
			c.kept[r.value] = true
		}
		if first, again := c.seen[r.value]; again {
			if first.partition != r.partition || first.offset != r.offset {
				c.report(Duplicated, "%q is at %v@%d and at %v@%d", r.value, first.partition, first.offset, r.partition, r.offset)
			}
			continue
		}
		c.seen[r.value] = r

		write := c.sent[r.value]
		switch {
		case write == nil:
			c.report(Invented, "%s read %q at %v@%d", r.reader, r.value, r.partition, r.offset)
			continue
		case write.outcome == failed, write.transaction != nil && write.transaction.verdict.outcome == failed:
			c.report(AbortedRead, "%s read %q at %v@%d", r.reader, r.value, r.partition, r.offset)
		case write.partition != r.partition, write.outcome == succeeded && write.offset != r.offset:
			c.report(Misplaced, "%q was written to %v@%d and read at %v@%d", r.value, write.partition, write.offset, r.partition, r.offset)
		}
		if write.transaction != nil {
			c.visible[write.transaction] = true
		}
	}
}

// checkReaderProgress demands that each reader saw a contiguous part of what FinalReader saw.
func (c *checker) checkReaderProgress() {
	type place struct {
		partition Partition
		offset    int64
	}
	following := map[place]read{}
	for partition, reads := range c.final {
		for i := 1; i < len(reads); i++ {
			following[place{partition, reads[i-1].offset}] = reads[i]
		}
	}

	type cursor struct {
		reader    string
		partition Partition
	}
	last := map[cursor]int64{}
	for _, r := range c.reads {
		previous, started := last[cursor{r.reader, r.partition}]
		last[cursor{r.reader, r.partition}] = r.offset
		if !started {
			continue
		}
		if r.offset <= previous {
			c.report(WentBackwards, "%s read %v@%d after %d", r.reader, r.partition, r.offset, previous)
		} else if next, exists := following[place{r.partition, previous}]; exists && next.offset < r.offset {
			c.report(Skipped, "%s went from %v@%d to %d, past %q at %d", r.reader, r.partition, previous, r.offset, next.value, next.offset)
		}
	}
}

// checkWritesWereKept finds the writes that FinalReader should have seen and did not.
func (c *checker) checkWritesWereKept() {
	for _, write := range c.writes {
		transaction := write.transaction
		if c.kept[write.value] || write.outcome == failed || transaction != nil && transaction.verdict.outcome == failed {
			continue
		}
		r, wasRead := c.seen[write.value]
		switch {
		case wasRead:
			c.report(Lost, "%s read %q at %v@%d, and it is gone", r.reader, r.value, r.partition, r.offset)
		case write.outcome != succeeded:
			// Nobody was promised anything.
		case transaction == nil:
			c.report(Lost, "%q was acknowledged at %v@%d", write.value, write.partition, write.offset)
		case c.visible[transaction]:
			c.report(HalfCommitted, "%q at %v@%d is missing from a transaction of %s", write.value, write.partition, write.offset, write.producer)
		case transaction.verdict.outcome == succeeded:
			c.report(Lost, "%q at %v@%d was committed", write.value, write.partition, write.offset)
		}
	}
}

// checkWriteOrder demands that the offsets of a producer's writes rise, both as acknowledged and as read.
func (c *checker) checkWriteOrder() {
	type stream struct {
		producer  string
		partition Partition
	}
	lastRead, lastTold := map[stream]read{}, map[stream]*Write{}
	for _, write := range c.writes {
		key := stream{write.producer, write.partition}
		if r, wasRead := c.seen[write.value]; wasRead {
			if earlier, exists := lastRead[key]; exists && r.offset < earlier.offset {
				c.report(Reordered, "%s sent %q before %q, and %v has them at %d and %d",
					write.producer, earlier.value, r.value, write.partition, earlier.offset, r.offset)
			}
			lastRead[key] = r
		}
		if write.outcome == succeeded {
			if earlier := lastTold[key]; earlier != nil && write.offset <= earlier.offset {
				c.report(WentBackwards, "%s was given %v@%d after %d", write.producer, write.partition, write.offset, earlier.offset)
			}
			lastTold[key] = write
		}
	}
}
