//go:build synctests

package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// storedBatch is a batch and its place on a machine's disk.
type storedBatch struct {
	batch.Batch
	path     string
	position int64
}

// damagedPart is a batch or a sector of a segment, as it is after the damage.
type damagedPart struct {
	machine *machine
	path    string
	bytes   []byte
}

// remainsIn reports whether a segment still holds the damage. Recovery may cut off the
// end of a torn sector and keep its start, so the segment that was hit must also be intact.
func (d damagedPart) remainsIn(path string, segment []byte) bool {
	return bytes.Contains(segment, d.bytes) || path == d.path && !isIntact(segment)
}

// isIntact reports whether a segment is all whole batches with the right checksums.
func isIntact(segment []byte) bool {
	for len(segment) > 0 {
		b, rest, err := batch.Next(segment)
		if err != nil || b.Verify() != nil {
			return false
		}
		segment = rest
	}
	return true
}

func TestTornSectorRemainsAfterItsEndIsCutOff(t *testing.T) {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Value: []byte("acknowledged")})
	intact := builder.Finish()
	sector := damagedPart{path: "segment", bytes: bytes.Repeat([]byte{0xa5}, 512)}
	for keptBytes := 1; keptBytes <= len(intact); keptBytes++ {
		if !sector.remainsIn(sector.path, slices.Concat(intact[:len(intact)-keptBytes], sector.bytes[:keptBytes])) {
			t.Errorf("a segment that keeps %d bytes of the sector passes for repaired", keptBytes)
		}
	}
	if sector.remainsIn(sector.path, intact) {
		t.Error("an intact segment passes for damaged")
	}
}

// segmentsIn returns the contents of a replica's segments, by path.
func (m *machine) segmentsIn(directory string) map[string][]byte {
	segments := make(map[string][]byte)
	entries, _ := m.files.List(directory) // A replica without records has no directory.
	for _, entry := range entries {
		if path := filepath.Join(directory, entry.Name); log.IsSegment(path) {
			segments[path] = m.files.Contents(path)
		}
	}
	return segments
}

// batchesOf returns the batches of a replica, up to any torn write at its end.
func (m *machine) batchesOf(key protocol.TopicIDPartition) (batches []storedBatch) {
	segments := m.segmentsIn(log.Directory(partitionsDirectory, key))
	for _, path := range slices.Sorted(maps.Keys(segments)) {
		data := segments[path]
		for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
			batches = append(batches, storedBatch{b, path, int64(len(data) - len(rest) - len(b))})
		}
	}
	return batches
}

// batchField is a part of a batch.
type batchField struct {
	name        string
	start, size int
}

// chooseField favours the fields that the CRC does not cover, and most of all the low
// byte of the base offset and of the leader epoch, where a wrong value looks right.
func (n *nemesis) chooseField(b batch.Batch) batchField {
	return oneOf(n.rng,
		batchField{"base offset", 0, 8}, batchField{"base offset", 7, 1}, batchField{"base offset", 7, 1},
		batchField{"length", 8, 4}, batchField{"leader epoch", 12, 4}, batchField{"leader epoch", 15, 1}, batchField{"magic", 16, 1},
		batchField{"header under the CRC", 17, batch.HeaderSize - 17}, batchField{"header under the CRC", 17, batch.HeaderSize - 17},
		batchField{"last bytes", len(b) - 8, 8}, batchField{"whole batch", 0, len(b)},
	)
}

// offsetRange includes both ends.
type offsetRange struct{ first, last int64 }

func (r offsetRange) overlaps(other offsetRange) bool {
	return r.first <= other.last && other.first <= r.last
}

// recentPeriod is two checkpoints. For that long a running broker may send what it has
// written without reading it, as if from the page cache.
const recentPeriod = 7 * time.Second

// damageReplicas damages some or all replicas of a partition, running or stopped, in such
// a way that every record is still intact on one. If that leaves room, it wipes a replica too,
// which then copies from a leader that does not yet know of its damage.
func (n *nemesis) damageReplicas() {
	if !n.healAll() || !n.allowLoss() {
		return
	}
	topic := n.described(oneOf(n.rng, eventsTopic, eventsTopic, tableTopic, tableTopic, queueTopic, oneOf(n.rng, internalTopics()...)))
	p := oneOf(n.rng, topic.Partitions...)
	key := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}
	holders := slices.DeleteFunc(n.shuffled(), func(m *machine) bool { return !slices.Contains(p.Replicas, m.id) })

	// What lies above the shortest replica's end may be acknowledged with fewer copies.
	end := int64(math.MaxInt64)
	for _, m := range holders {
		batches := m.batchesOf(key)
		if len(batches) == 0 {
			return
		}
		end = min(end, batches[len(batches)-1].BaseOffset())
	}
	victims := holders[:1+n.rng.IntN(replicas)]
	var destroyed []offsetRange
	wiped := holders[replicas-1]
	if len(victims) < replicas && n.oneIn(3) && n.canBeWiped(wiped) {
		destroyed = append(destroyed, offsetRange{0, end})
	} else {
		wiped = nil
	}

	n.mayReportDamage.Store(true)
	n.count(fmt.Sprint("partitions damaged on ", len(victims), " replicas"), 1)
	whileRunning, together := n.oneIn(3), n.oneIn(2)
	// Under --durability os, damage to what was never synced looks like a power cut, and
	// costs that replica the rest of its log. That mode promises nothing if it happens to all.
	hitsAll := len(victims) == replicas || len(victims) == replicas-1 && wiped != nil
	if whileRunning || hitsAll && !n.isDurable() {
		pause(n.ctx, recentPeriod)
		synctest.Wait() // No segment changes until the damage is done.
	}
	for _, m := range victims {
		if !whileRunning {
			n.stop(m)
		}
		destroyed = append(destroyed, n.damageReplica(m, *topic.Topic, key, end, destroyed)...)
		if !together {
			m.ensureUp()
		}
	}
	for _, m := range victims {
		m.ensureUp()
	}
	if wiped != nil {
		n.waitUpTo(time.Second)
		n.replaceDisk(wiped)
		if len(victims) == replicas-1 {
			n.electIfLeaderless(*topic.Topic, p.Partition)
		}
	}
}

// electIfLeaderless does what docs/cluster.md asks of an operator when the only in-sync replica
// is wiped, which happens if the damaged replicas had left the ISR by then. They have repaired
// each other, so the election must lose nothing.
func (n *nemesis) electIfLeaderless(topic string, partition int32) {
	const timeToElect = 15 * time.Second
	if !n.awaitRepaired() || !pause(n.ctx, timeToElect) {
		return
	}
	wasElected := false
	n.eventually("the partition has a leader", func(ctx context.Context) error {
		request := kmsg.NewPtrElectLeadersRequest()
		request.ElectionType, request.Topics = 1, []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}
		response, err := request.RequestWith(ctx, n.admin)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		if errors.Is(err, kerr.ElectionNotNeeded) {
			return nil
		}
		wasElected = err == nil
		return err
	})
	if wasElected {
		n.count("unclean elections by the operator", 1)
		n.acknowledgeLosses(topic) // The cluster cannot know that nothing was lost.
	}
}

// damageReplica damages up to three places below end, and returns their offsets. It spares
// the records that the other replicas have lost twice.
func (n *nemesis) damageReplica(m *machine, topic string, key protocol.TopicIDPartition, end int64, elsewhere []offsetRange) (destroyed []offsetRange) {
	const sectorBytes = 512
	batches := m.batchesOf(key)
	for attempts := 1 + n.rng.IntN(3); attempts > 0 && len(batches) > 0; attempts-- {
		target, tears := oneOf(n.rng, batches...), n.oneIn(5)
		field := n.chooseField(target.Batch)
		position := target.position + int64(field.start+n.rng.IntN(field.size))
		from, to := position, position+1
		if tears {
			from = position - position%sectorBytes
			to, field.name = from+sectorBytes, "sector"
		}
		hit := slices.DeleteFunc(slices.Clone(batches), func(b storedBatch) bool {
			return b.path != target.path || b.position >= to || b.position+int64(len(b.Batch)) <= from
		})
		offsets := offsetRange{hit[0].BaseOffset(), hit[len(hit)-1].LastOffset()}
		if offsets.last >= end || countOverlaps(offsets, elsewhere) >= replicas-1 || countOverlaps(offsets, destroyed) > 0 {
			continue
		}
		n.begin("damaged batches", fmt.Sprintf("%s-%d on %s, offsets %v: the %s at byte %d of %s",
			topic, key.Partition, m.name(), offsets, field.name, position, filepath.Base(target.path)), nil)
		var err error
		if tears {
			err = m.files.TearSector(target.path, position, n.rng)
		} else {
			err = m.files.FlipBit(target.path, position, n.rng.IntN(oneOf(n.rng, 2, 8)))
		}
		if err != nil {
			n.fail("damaging a segment: %v", err)
			return destroyed
		}
		destroyed = append(destroyed, offsets)
		n.damage = append(n.damage, damagedPart{m, target.path, m.files.Contents(target.path)[target.position:][:len(target.Batch)]})
	}
	return destroyed
}

func countOverlaps(one offsetRange, others []offsetRange) (count int) {
	for _, other := range others {
		if one.overlaps(other) {
			count++
		}
	}
	return count
}

// awaitRepaired waits until no segment holds a damaged batch.
func (n *nemesis) awaitRepaired() bool {
	defer func() { n.damage = nil }()
	return n.eventually("the damage is repaired", func(context.Context) error {
		for _, damaged := range n.damage {
			for path, data := range damaged.machine.segmentsIn(filepath.Dir(damaged.path)) {
				if damaged.remainsIn(path, data) {
					return fmt.Errorf("%s still has it in %s", damaged.machine.name(), path)
				}
			}
		}
		return nil
	})
}

// damageEveryCopy destroys a record on all replicas of a topic that is made for it. No
// design can save that record, but it must not be served wrong, and health must tell.
func (n *nemesis) damageEveryCopy() {
	if !n.healAll() {
		return
	}
	holders := n.shuffled()[:oneOf(n.rng, 1, 1, replicas)]
	topic := n.newScratchTopic(holders)
	if topic == nil {
		return
	}
	n.mayReportDamage.Store(true)
	n.begin("total losses", names(holders), nil)
	for _, m := range holders {
		m.shutDown()
		first := m.batchesOf(protocol.TopicIDPartition{TopicID: topic.id})[0]
		if err := m.files.FlipBit(first.path, first.position+int64(len(first.Batch))-2, 0); err != nil {
			n.fail("damaging a segment: %v", err)
		}
	}
	for _, m := range holders {
		m.start()
	}
	fixed := n.health.expectProblem("an acknowledged record is lost")
	// Reading is what finds the damage before the next scrub does.
	for deadline := time.Now().Add(healthDelay + 2*healthInterval); time.Now().Before(deadline) && pause(n.ctx, time.Second); {
		_ = topic.checkRecords(n.ctx)
		if n.oneIn(15) {
			holders[0].shutDown()
			holders[0].start()
		}
	}
	fixed()
	topic.remove()
	n.acknowledgeLosses(topic.name)
}
