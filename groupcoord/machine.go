package groupcoord

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
)

// group is what the machine needs of a group, whichever protocol it speaks.
type group interface {
	IsEmpty() bool
	// IsIdle is IsEmpty, with nobody about to join.
	IsIdle() bool
	List() kmsg.ListGroupsResponseGroup

	AdmitCommit(s *step.Step, memberID string, instanceID *string, generation int32, transactional bool) int16
	AdmitOffsetDelete() int16
	IsSubscribed(topic string) bool
	RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool)

	// Resume starts the timers of a loaded group, and Close stops them.
	Resume(s *step.Step)
	Close()
	WriteTombstone(s *step.Step)
}

// machine is the coordinator of one partition of __consumer_offsets.
type machine struct {
	config  *Config
	topics  Topics
	classic classic.Environment
	timers  step.Timers

	groups  map[string]group
	offsets offsetStore
	sweep   sweep
}

func newMachine(config *Config, topics Topics, newUUID func() string) *machine {
	m := &machine{config: config, topics: topics, groups: make(map[string]group), offsets: newOffsetStore()}
	m.classic = classic.Environment{Config: config.Classic, Timers: &m.timers, NewUUID: newUUID}
	m.sweep.timer.Fire = m.continueSweep
	return m
}

// Step implements coord.Machine.
func (m *machine) Step(now coord.Time, input coord.Input) coord.Output {
	s := &step.Step{Now: now}
	switch message := input.Message.(type) {
	case *kmsg.JoinGroupRequest:
		m.join(s, input.Ticket, input.Caller, message)
	case *kmsg.SyncGroupRequest:
		m.sync(s, input.Ticket, message)
	case *kmsg.HeartbeatRequest:
		s.Replies = append(s.Replies, coord.Reply{Ticket: input.Ticket, Response: m.heartbeat(s, message), Immediate: true})
	case coord.Loaded:
		m.resume(s)
	case coord.Refused:
		m.refused(s, message)
	case expire:
		m.startSweep(s, m.groupIDs(), true)
	case topicsDeleted:
		m.topicsDeleted(s, message)
	default:
		s.Reply(input.Ticket, m.answer(s, message))
	}
	return s.Output
}

// answer handles the requests that are never parked.
func (m *machine) answer(s *step.Step, message any) any {
	switch message := message.(type) {
	case *commitOffsets:
		return m.commit(s, message)
	case fetchOffsets:
		return m.fetch(message)
	case deleteOffsets:
		return m.deleteOffsets(s, message)
	case endTransaction:
		s.Records = []coord.Record{{Transaction: &message.transaction}}
		return struct{}{}
	case leaveGroup:
		return m.leave(s, message)
	case describeGroup:
		return m.describe(message)
	case listGroups:
		return m.list(message)
	case deleteGroups:
		return m.deleteGroups(s, message)
	}
	panic(fmt.Sprintf("groupcoord: no handler for a %T", message))
}

// Deadline implements coord.Machine.
func (m *machine) Deadline() time.Time { return m.timers.Next() }

// Tick implements coord.Machine.
func (m *machine) Tick(now coord.Time) coord.Output {
	s := &step.Step{Now: now}
	m.timers.FireNext(s)
	return s.Output
}

func (m *machine) resume(s *step.Step) {
	ids := m.groupIDs()
	for _, id := range ids {
		m.groups[id].Resume(s)
	}
	// A topic may have been deleted while no coordinator was there to hear of it.
	m.startSweep(s, ids, false)
}

func (m *machine) groupIDs() []string { return slices.Sorted(maps.Keys(m.groups)) }

// classicGroup returns nil unless the id is that of a classic group.
func (m *machine) classicGroup(id string) *classic.Group {
	found, _ := m.groups[id].(*classic.Group)
	return found
}

// createGroup adds an Empty classic group, which is also the kind that holds the
// offsets of consumers that assign partitions to themselves.
func (m *machine) createGroup(id string) *classic.Group {
	created := classic.New(&m.classic, id)
	m.groups[id] = created
	return created
}
