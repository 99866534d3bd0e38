package store

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// sweepInterval is how often the machine looks for the state of deleted topics.
	sweepInterval = 5 * time.Minute
	// maxBatchBytes keeps the records of one step well within a default max.message.bytes.
	maxBatchBytes = 256 << 10
	// epochOrigin is the start of 2020, in Unix seconds. See nextStateEpoch.
	epochOrigin = 1_577_836_800
	// anyEpoch in a request skips the check of that epoch, or lets the machine choose it.
	anyEpoch = -1
)

var (
	errUnknownPartition = errcode.New(errcode.UnknownTopicOrPartition, "there is no such topic or partition")
	errBatchFull        = errcode.New(errcode.CoordinatorNotAvailable, "the request's other partitions have filled a batch: ask again")
)

// Topics looks up topics in the latest metadata.
type Topics interface {
	Has(protocol.TopicIDPartition) bool
	// WasDeleted is not the opposite of Has: both are false for a new topic that this broker
	// has not seen yet.
	WasDeleted(topicID protocol.TopicID) bool
	// StatePartitions returns the partition count of the state topic, or 0 if it does not exist.
	StatePartitions() int
}

// machine is the coord.Machine of one partition of the state topic.
type machine struct {
	topics Topics
	groups map[string]map[protocol.TopicIDPartition]*snapshot
	// stateEpoch is the highest state epoch in any record.
	stateEpoch int32
	sweepAt    time.Time
}

type output = coord.Output[coord.NoEffect]

func newMachine(topics Topics) *machine {
	return &machine{topics: topics, groups: make(map[string]map[protocol.TopicIDPartition]*snapshot)}
}

func (m *machine) Apply(record coord.Record) error {
	if record.Transaction != nil {
		return nil // Earlier releases could write a marker to this topic. It has no effect.
	}
	group, partition, s, err := parseRecord(record)
	switch {
	case err != nil:
		return err
	case s == nil:
		delete(m.groups[group], partition)
		if len(m.groups[group]) == 0 {
			delete(m.groups, group)
		}
		return nil
	case m.groups[group] == nil:
		m.groups[group] = make(map[protocol.TopicIDPartition]*snapshot)
	}
	m.groups[group][partition], m.stateEpoch = s, max(m.stateEpoch, s.StateEpoch)
	return nil
}

// Loaded schedules the first sweep.
func (m *machine) Loaded(now coord.Time, _ int32) output {
	m.sweepAt = now.Monotonic.Add(sweepInterval)
	return output{}
}

// Refused does nothing: clients retry their requests, and the next sweep retries deletions.
func (m *machine) Refused(coord.Time, []coord.Record, error) output { return output{} }

// serve handles one of the five share state requests.
func (m *machine) serve(now coord.Time, request kmsg.Request) (response kmsg.Response, records []coord.Record) {
	s := &step{machine: m, now: now.Data, group: groupOf(request), changed: make(map[protocol.TopicIDPartition]*snapshot)}
	response = s.answer(request)
	for _, partition := range slices.SortedFunc(maps.Keys(s.changed), protocol.TopicIDPartition.Compare) {
		records = append(records, newRecord(s.group, partition, s.changed[partition]))
	}
	return response, records
}

func (m *machine) Deadline() time.Time {
	if len(m.groups) == 0 {
		return time.Time{}
	}
	return m.sweepAt
}

// Tick removes the state of deleted topics, a batch at a time.
func (m *machine) Tick(now coord.Time) (result output) {
	size := 0
	m.sweepAt = now.Monotonic.Add(sweepInterval)
	for _, group := range slices.Sorted(maps.Keys(m.groups)) {
		for _, partition := range slices.SortedFunc(maps.Keys(m.groups[group]), protocol.TopicIDPartition.Compare) {
			if !m.topics.WasDeleted(partition.TopicID) {
				continue
			}
			result.Records = append(result.Records, newRecord(group, partition, nil))
			size += recordBytes(group, 0)
			if size > maxBatchBytes {
				m.sweepAt = now.Monotonic.Add(time.Second)
				return result
			}
		}
	}
	return result
}

// recordBytes returns an upper bound on the size of a record with the given number of ranges.
func recordBytes(group string, ranges int) int { return 100 + len(group) + ranges*rangeBytes }

// step handles one request. If refusal is set it needs no machine, and returns that error for
// every partition.
type step struct {
	*machine
	refusal error
	now     time.Time
	group   string
	// changed holds the snapshots that the step will write, with nil for a deletion.
	changed map[protocol.TopicIDPartition]*snapshot
	// size is the total size of those snapshots. The machine must limit it, because a client
	// cannot predict it: even a read rewrites the whole snapshot.
	size int
}

// find returns a partition's state, which is nil if the group has none.
func (s *step) find(partition protocol.TopicIDPartition) (*snapshot, error) {
	switch {
	case s.refusal != nil:
		return nil, s.refusal
	case s.size > maxBatchBytes:
		return nil, errBatchFull
	case partition.Partition < 0:
		return nil, errcode.New(errcode.InvalidRequest, "there is no partition %d", partition.Partition)
	}
	if changed, ok := s.changed[partition]; ok {
		return changed, nil
	}
	return s.groups[s.group][partition], nil
}

// findKnown is like find, but fails for a partition that has no state and has never existed.
func (s *step) findKnown(partition protocol.TopicIDPartition) (*snapshot, error) {
	found, err := s.find(partition)
	if err == nil && found == nil && !s.topics.Has(partition) && !s.topics.WasDeleted(partition.TopicID) {
		return nil, errUnknownPartition
	}
	return found, err
}

// findAsLeader is like find, for a request from a partition's leader. It fails if there is no
// state, or if a later leader has read it.
func (s *step) findAsLeader(partition protocol.TopicIDPartition, leaderEpoch int32) (*snapshot, error) {
	found, err := s.find(partition)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, errcode.New(errcode.InvalidRequest, "the group has no state for the partition: no member has been assigned it")
	case leaderEpoch != anyEpoch && leaderEpoch < found.LeaderEpoch:
		return nil, errcode.New(errcode.FencedLeaderEpoch, "leader epoch %d has given way to %d", leaderEpoch, found.LeaderEpoch)
	}
	return found, nil
}

func (s *step) record(partition protocol.TopicIDPartition, previous *snapshot, progress Progress) {
	next := &snapshot{Progress: progress, createdMillis: s.now.UnixMilli(), writtenMillis: s.now.UnixMilli()}
	if previous != nil {
		next.epoch, next.createdMillis = (previous.epoch+1)&math.MaxInt32, previous.createdMillis
	}
	s.changed[partition] = next
	s.size += recordBytes(s.group, len(progress.Ranges))
}

// initialize creates a partition's state. It resets existing state, unless keep is set.
func (s *step) initialize(partition protocol.TopicIDPartition, stateEpoch int32, start int64, keep bool) error {
	found, err := s.find(partition)
	switch {
	case err != nil || found != nil && keep:
		return err
	case !s.topics.Has(partition):
		return errUnknownPartition
	case stateEpoch == anyEpoch:
		stateEpoch = s.nextStateEpoch()
	case found != nil && stateEpoch < found.StateEpoch:
		return staleState(stateEpoch, found)
	}
	progress := Progress{StateEpoch: stateEpoch, Start: start}
	if found != nil {
		progress.LeaderEpoch = found.LeaderEpoch
	}
	s.record(partition, found, progress)
	return nil
}

// nextStateEpoch returns a state epoch that is higher than any that a leader could still be
// using. It is at least the seconds since epochOrigin, because after compaction a reload no
// longer sees the epochs of deleted state.
func (s *step) nextStateEpoch() int32 {
	return int32(min(max(int64(s.stateEpoch)+1, s.now.Unix()-epochOrigin), math.MaxInt32))
}

func staleState(stateEpoch int32, found *snapshot) error {
	return errcode.New(errcode.FencedStateEpoch, "the state of epoch %d has been replaced by that of epoch %d", stateEpoch, found.StateEpoch)
}

// read returns a partition's state to its leader. It stores the leader's epoch, which fences
// earlier leaders.
func (s *step) read(partition protocol.TopicIDPartition, leaderEpoch int32) (Progress, error) {
	found, err := s.findAsLeader(partition, leaderEpoch)
	if err != nil {
		return Progress{}, err
	}
	progress := found.Progress
	if leaderEpoch > progress.LeaderEpoch {
		progress.LeaderEpoch = leaderEpoch
		s.record(partition, found, progress)
	}
	return progress, nil
}

func (s *step) write(partition protocol.TopicIDPartition, written Progress) error {
	found, err := s.findAsLeader(partition, written.LeaderEpoch)
	switch {
	case err != nil:
		return err
	case written.StateEpoch != anyEpoch && written.StateEpoch < found.StateEpoch:
		return staleState(written.StateEpoch, found)
	case !validRanges(written.Ranges):
		return errcode.New(errcode.InvalidRequest, "the state's ranges overlap, are out of order or have an unknown state")
	}
	start := max(found.Start, written.Start)
	s.record(partition, found, Progress{
		StateEpoch: found.StateEpoch, LeaderEpoch: max(found.LeaderEpoch, written.LeaderEpoch),
		Start: start, Ranges: mergeRanges(start, found.Ranges, written.Ranges),
	})
	return nil
}

func (s *step) remove(partition protocol.TopicIDPartition) error {
	found, err := s.findKnown(partition)
	if found != nil {
		s.changed[partition] = nil
	}
	return err
}
