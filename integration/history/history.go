// Package history finds a broker's faults in what its clients sent, were told and read.
//
// Clients record into one History, from any goroutine. When the faults are over and every transaction has ended, the
// test reads each partition once more from its start as FinalReader, fetches each group's offsets once more, and
// calls Check. The workload must keep to these rules:
//
//   - Every value is sent once.
//   - A producer is idempotent, and records its sends in the order in which it makes them.
//   - A reader uses read_committed, and records in the order in which it reads. One that seeks takes a new name.
//   - A group's commits for a partition rise, and the group neither commits while it fetches nor accepts an unstable offset.
//   - Nothing is compacted or deleted.
package history

import (
	"fmt"
	"sync"
)

// FinalReader is the name of the reader that sees every partition whole, after the faults.
const FinalReader = "final"

// NoOffset is the offset of a write that has no acknowledgement, and of a group that has committed nothing.
const NoOffset = -1

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// outcome is what a client was told.
type outcome int

const (
	unknown   outcome = iota // no answer, or one such as a timeout that leaves both ways open
	succeeded                // acknowledged or committed
	failed                   // refused or aborted
)

// History is the record of one test. The zero value is empty and ready for use.
type History struct {
	mutex   sync.Mutex
	writes  []*Write
	reads   []read
	commits []*Commit
	fetches []fetch

	// clock counts events, to tell which commits a fetch came after.
	clock int
}

// Write is one record that a producer sent. Its outcome is unknown until a method says otherwise.
type Write struct {
	history     *History
	producer    string
	partition   Partition
	value       string
	transaction *Transaction // nil outside a transaction
	outcome     outcome
	offset      int64
}

// Commit is one offset that a group tried to commit. Its outcome is unknown until a method says otherwise.
type Commit struct {
	history     *History
	position    position
	offset      int64
	transaction *Transaction // nil outside a transaction, where the verdict is its own
	verdict     *verdict
}

// Transaction is a set of writes and commits. Its outcome is unknown until a method says otherwise.
type Transaction struct {
	history  *History
	producer string
	verdict  verdict
}

// verdict is an outcome and the time at which the client learnt it.
type verdict struct {
	outcome outcome
	at      int
}

// position is where a group keeps its offset for one partition.
type position struct {
	group     string
	partition Partition
}

type read struct {
	reader    string
	partition Partition
	offset    int64
	value     string
}

type fetch struct {
	position position
	offset   int64
	at       int
}

func (h *History) record(event func()) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.clock++
	event()
}

// Send records that producer is about to send value.
func (h *History) Send(producer string, partition Partition, value string) *Write {
	return h.send(producer, partition, value, nil)
}

func (h *History) send(producer string, partition Partition, value string, transaction *Transaction) *Write {
	write := &Write{history: h, producer: producer, partition: partition, value: value, transaction: transaction, offset: NoOffset}
	h.record(func() { h.writes = append(h.writes, write) })
	return write
}

// Acknowledged records that the broker took the write at offset.
func (w *Write) Acknowledged(offset int64) {
	w.history.record(func() { w.outcome, w.offset = succeeded, offset })
}

// Refused records an error that rules out that the write was appended.
func (w *Write) Refused() {
	w.history.record(func() { w.outcome = failed })
}

// Read records that reader was given value at offset.
func (h *History) Read(reader string, partition Partition, offset int64, value string) {
	h.record(func() { h.reads = append(h.reads, read{reader, partition, offset, value}) })
}

// CommitOffset records that group is about to commit offset.
func (h *History) CommitOffset(group string, partition Partition, offset int64) *Commit {
	commit := &Commit{history: h, position: position{group, partition}, offset: offset, verdict: &verdict{}}
	h.record(func() { h.commits = append(h.commits, commit) })
	return commit
}

// Acknowledged records that the broker took the commit.
func (c *Commit) Acknowledged() { c.history.decide(c.verdict, succeeded) }

// FetchedOffset records that the broker gave offset as group's committed offset.
func (h *History) FetchedOffset(group string, partition Partition, offset int64) {
	h.record(func() { h.fetches = append(h.fetches, fetch{position{group, partition}, offset, h.clock}) })
}

// Begin starts a transaction of producer.
func (h *History) Begin(producer string) *Transaction {
	return &Transaction{history: h, producer: producer}
}

// Send records that value is about to be sent in the transaction.
func (t *Transaction) Send(partition Partition, value string) *Write {
	return t.history.send(t.producer, partition, value, t)
}

// CommitOffset records that group's offset is about to be added to the transaction.
func (t *Transaction) CommitOffset(group string, partition Partition, offset int64) {
	commit := &Commit{history: t.history, position: position{group, partition}, offset: offset, transaction: t, verdict: &t.verdict}
	t.history.record(func() { t.history.commits = append(t.history.commits, commit) })
}

// Committed records that the broker confirmed the commit.
func (t *Transaction) Committed() { t.history.decide(&t.verdict, succeeded) }

// Aborted records that the transaction cannot commit: it was aborted, or its producer will never ask for a commit.
func (t *Transaction) Aborted() { t.history.decide(&t.verdict, failed) }

func (h *History) decide(v *verdict, result outcome) {
	h.record(func() { *v = verdict{result, h.clock} })
}

// String says how much the history holds.
func (h *History) String() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return fmt.Sprintf("%d writes, %d reads, %d offset commits, %d offset fetches", len(h.writes), len(h.reads), len(h.commits), len(h.fetches))
}
