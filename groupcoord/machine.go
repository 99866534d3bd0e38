package groupcoord

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// group is what the machine needs of a group, whichever protocol it speaks.
type group interface {
	IsEmpty() bool
	// IsIdle is IsEmpty, with nobody about to join.
	IsIdle() bool
	List() kmsg.ListGroupsResponseGroup

	AdmitCommit(s *step.Step, commit step.Commit) int16
	AdmitFetch(memberID *string, epoch int32) int16
	AdmitOffsetDelete() int16
	IsSubscribed(topic string) bool
	RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool)

	Disconnected(s *step.Step, connection uint64)

	// Resume starts the timers of a loaded group, and Close stops them.
	Resume(s *step.Step)
	Close()
	WriteTombstone(s *step.Step)
}

// surroundings is all that a machine reads apart from its inputs. None of it waits.
type surroundings struct {
	config      Config
	topics      Topics
	groupConfig func(id string) config.Group
	// newUUID is the one source of randomness.
	newUUID func() string
}

// machine is the coordinator of one partition of __consumer_offsets.
type machine struct {
	*surroundings
	timers   step.Timers
	classic  classic.Environment
	consumer consumer.Environment
	share    share.Environment

	groups  map[string]group
	offsets offsetStore
	sweep   sweep

	// These belong to the last step, until its records are applied or refused.
	unapplied int
	followUps []func()
	// draft is the group that those records create, for Apply to adopt.
	draft group
}

func newMachine(given *surroundings) *machine {
	m := &machine{surroundings: given, groups: make(map[string]group), offsets: newOffsetStore()}
	m.classic = classic.Environment{Config: m.config.Classic, Timers: &m.timers, NewUUID: m.newUUID}
	m.consumer = consumer.Environment{
		Config: m.config.Consumer, Timers: &m.timers, Topics: m.topics, NewUUID: m.newUUID,
		Downgraded: func(s *step.Step, id string) { m.groups[id].Resume(s) },
		Timings:    func(id string) config.GroupTimings { return m.groupConfig(id).ConsumerTimings() },
	}
	m.share = share.Environment{
		MaxSize: m.config.ShareMaxSize, Timers: &m.timers, Topics: m.topics,
		Timings: func(id string) config.GroupTimings { return m.groupConfig(id).ShareTimings() },
	}
	m.sweep.timer.Fire = m.continueSweep
	return m
}

// Loaded starts the timers of the loaded groups.
func (m *machine) Loaded(now coord.Time, _ int32) step.Output {
	s := &step.Step{Now: now}
	ids := m.groupIDs()
	for _, id := range ids {
		m.groups[id].Resume(s)
	}
	// A topic may have been deleted while this partition had no coordinator.
	m.startSweep(s, ids, false)
	return m.finish(s)
}

// finish ends a step. Its follow-ups wait for the last of its records.
func (m *machine) finish(s *step.Step) step.Output {
	if len(s.Events) > 0 {
		// Effects run side by side, so lines stay in order only within one.
		s.Effects = [][]step.Event{s.Events}
	}
	if m.unapplied, m.followUps = len(s.Records), s.FollowUps; m.unapplied == 0 {
		m.followUp()
	}
	return s.Output
}

func (m *machine) followUp() {
	for _, followUp := range m.followUps {
		followUp()
	}
	m.followUps, m.draft = nil, nil
}

// Deadline implements coord.Machine.
func (m *machine) Deadline() time.Time { return m.timers.Next() }

// Tick implements coord.Machine.
func (m *machine) Tick(now coord.Time) step.Output {
	s := &step.Step{Now: now}
	m.timers.FireNext(s)
	return m.finish(s)
}

func (m *machine) groupIDs() []string { return slices.Sorted(maps.Keys(m.groups)) }

var errTooManyGroups = errcode.New(errcode.PolicyViolation, "the coordinator has as many groups as it can hold: delete some")

func (m *machine) isFull() bool { return len(m.groups) >= m.config.MaxGroups }

// notFound refuses a request for a kind of group that the id does not have.
func (m *machine) notFound(id, kind string) error {
	if other := m.groups[id]; other != nil {
		return errcode.New(errcode.GroupIDNotFound, "%s is a %s group, not a %s group", id, other.List().GroupType, kind)
	}
	return errcode.New(errcode.GroupIDNotFound, "there is no group %s", id)
}

// classicGroup returns nil unless the id is that of a classic group.
func (m *machine) classicGroup(id string) *classic.Group {
	found, _ := m.groups[id].(*classic.Group)
	return found
}

// createGroup adds an Empty classic group, which is also the kind that holds the
// offsets of consumers that assign partitions to themselves.
func (m *machine) createGroup(id string) *classic.Group {
	created := classic.New(&m.classic, id)
	m.replaceGroup(id, created)
	return created
}

// replaceGroup puts a group in the place of whichever has its id. If it is nil,
// any offsets stay behind in a group without members.
func (m *machine) replaceGroup(id string, next group) {
	if former := m.groups[id]; former != nil {
		former.Close()
		delete(m.groups, id)
	}
	if next != nil {
		m.groups[id] = next
	} else if len(m.offsets.of(id)) > 0 {
		m.createGroup(id)
	}
}
