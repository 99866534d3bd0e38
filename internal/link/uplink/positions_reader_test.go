package uplink

import (
	"bytes"
	"testing"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// positionsLog builds the batches of a positions topic.
type positionsLog struct {
	data []byte
	end  int64
}

func (l *positionsLog) add(b batch.Batch) {
	b.SetBaseOffset(l.end)
	l.data, l.end = append(l.data, b...), b.LastOffset()+1
}

func (l *positionsLog) write(producerID int64, epoch int16, key []byte, value string) {
	var builder batch.Builder
	builder.Reset(batch.Header{ProducerID: producerID, ProducerEpoch: epoch, Transactional: true})
	builder.Add(batch.Record{Key: key, Value: []byte(value)})
	l.add(builder.Finish())
}

func (l *positionsLog) finish(producerID int64, commit bool) {
	l.add(batch.NewMarker(producerID, 0, batch.Marker{Commit: commit}, 0))
}

func TestTheReaderTakesOnlyCommittedPositionsOfItsOwnCluster(t *testing.T) {
	first, second := protocol.TopicIDPartition{TopicID: [16]byte{1}}, protocol.TopicIDPartition{TopicID: [16]byte{1}, Partition: 1}
	var topic positionsLog
	topic.write(9, 0, positionKey("ours/too", first), "of another cluster, and open")
	topic.write(1, 0, positionKey("ours", first), "committed")
	topic.write(2, 0, positionKey("ours", second), "open")
	topic.finish(1, true)
	topic.write(1, 0, positionKey("ours", first), "aborted")
	topic.finish(1, false)
	topic.write(3, 0, positionKey("theirs", first), "of another cluster")
	topic.finish(3, true)

	// A fetch may end anywhere, and a session after it.
	for cut := range len(topic.data) {
		r := newPositionsReader("ours", 0)
		for _, data := range [][]byte{topic.data[:cut], topic.data} {
			if r.reopen(); r.read(data) != nil {
				t.Fatalf("a fetch of %d bytes is an error", len(data))
			}
		}
		if len(r.positions) != 1 || string(r.positions[first]) != "committed" || r.isOpen(first) || !r.isOpen(second) || r.next != topic.end {
			t.Fatalf("after a break at byte %d the reader is %+v", cut, r)
		}
	}
}

func TestAnAbortThatCompactionRemovesDuringABreakIsNotTakenForACommit(t *testing.T) {
	key := protocol.TopicIDPartition{TopicID: [16]byte{1}}
	var before positionsLog
	before.write(1, 0, positionKey("ours", key), "aborted")
	after := positionsLog{end: 3}
	after.finish(1, true)

	r := newPositionsReader("ours", 0)
	for _, data := range [][]byte{before.data, after.data} {
		if r.reopen(); r.read(data) != nil || len(r.positions) > 0 {
			t.Fatalf("the reader is %+v", r)
		}
	}
}

func TestThePositionsFormatStaysAsItIs(t *testing.T) {
	const stored = `{"version":1,"topic":"t","nextOffset":7,"leaderEpoch":2,"lastOffset":5,"lastChecksum":3808858755,"lostRecords":1,` +
		`"upstreamTopic":"site.t","upstreamTopicId":"AgAAAAAAAAAAAAAAAAAAAA","upstreamPartition":3}`
	want := position{
		Version: 1, Topic: "t", Next: 7, LeaderEpoch: 2, LastOffset: 5, Lost: 1,
		LastChecksum:  checksumOf(&batch.Record{Timestamp: 1 << 40, Key: []byte("1234"), Value: []byte("56789")}),
		UpstreamTopic: "site.t", UpstreamTopicID: topicIDText([16]byte{2}), UpstreamPartition: 3,
	}
	if got, err := decodePosition([]byte(stored)); err != nil || got != want || string(want.encode()) != stored {
		t.Errorf("%s is read as %+v: %v", want.encode(), got, err)
	}
	if key := positionKey("cluster", protocol.TopicIDPartition{TopicID: [16]byte{1}, Partition: 4}); !bytes.Equal(key, []byte("cluster/AQAAAAAAAAAAAAAAAAAAAA/4")) {
		t.Errorf("the key is %s", key)
	}
	for _, bad := range []string{"", "7", "{}", `{"version":2}`, `{"version":1,"nextOffset":-1}`} {
		if _, err := decodePosition([]byte(bad)); err == nil {
			t.Errorf("%q passes for a position", bad)
		}
	}
}
