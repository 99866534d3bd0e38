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

// group is the part of a group that the machine uses, for every group type.
type group interface {
	IsEmpty() bool
	// CanExpire reports whether the group may be deleted once its offsets have expired.
	CanExpire() bool
	List() kmsg.ListGroupsResponseGroup

	ValidateOffsetCommit(s *step.Step, commit step.Commit) int16
	ValidateOffsetFetch(memberID *string, epoch int32) int16
	ValidateOffsetDelete() int16
	IsSubscribed(topic string) bool
	RetentionStart(topic string, commitMillis int64) (startMillis int64, running bool)

	Disconnected(s *step.Step, connection uint64)

	// Resume starts the timers of a loaded group, and Close stops them.
	Resume(s *step.Step)
	Close()
	WriteTombstone(s *step.Step)
}

// environment is everything that a machine reads besides its requests. None of it blocks.
type environment struct {
	config      Config
	topics      Topics
	groupConfig func(id string) config.Group
	// newUUID is the machine's only source of randomness.
	newUUID func() string
}

// machine is the coordinator of one partition of __consumer_offsets.
type machine struct {
	*environment
	timers   step.Timers
	classic  classic.Environment
	consumer consumer.Environment
	share    share.Environment

	groups  map[string]group
	offsets offsetStore
	sweep   sweep

	// unapplied counts the last step's records that are not applied yet. followUps runs when it
	// reaches zero.
	unapplied int
	followUps []func()
	// newGroup is the group that the last step's records create. Apply installs it.
	newGroup group
}

func newMachine(given *environment) *machine {
	m := &machine{environment: given, groups: make(map[string]group), offsets: newOffsetStore()}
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

// finish returns a step's output. The step's follow-ups run once its last record is applied.
func (m *machine) finish(s *step.Step) step.Output {
	if len(s.Events) > 0 {
		// Effects run concurrently, so all log lines go in one effect to keep their order.
		s.Effects = [][]step.Event{s.Events}
	}
	m.unapplied, m.followUps = len(s.Records), s.FollowUps
	if m.unapplied == 0 {
		m.runFollowUps()
	}
	return s.Output
}

func (m *machine) runFollowUps() {
	for _, followUp := range m.followUps {
		followUp()
	}
	m.followUps, m.newGroup = nil, nil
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

// notFound returns the error for a group that does not exist, or is not of the expected type.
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

// createGroup adds an Empty classic group. Such a group also holds the offsets of consumers
// that assign their own partitions.
func (m *machine) createGroup(id string) *classic.Group {
	created := classic.New(&m.classic, id)
	m.replaceGroup(id, created)
	return created
}

// replaceGroup replaces the group with an id. If next is nil the group is deleted, but any
// offsets that it still has are kept in an Empty classic group.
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
