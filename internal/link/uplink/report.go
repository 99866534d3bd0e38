package uplink

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/replica/forwarding"
)

// ReportName is the name under which a broker offers its Report.
const ReportName = "uplink"

// maxReportedPartitions bounds a Report. The totals cover all partitions.
const maxReportedPartitions = 1000

// The states of an uplink, and of a partition.
const (
	// StateOff means that no upstream is set.
	StateOff = "off"
	// StateConnecting lasts from the broker's start until the first success or failure.
	StateConnecting = "connecting"
	StateForwarding = "forwarding"
	StateIdle       = "idle"
	// StateRetrying means that the last attempt failed in a way that may pass.
	StateRetrying = "retrying"

	StateCurrent = "current"
	StateBehind  = "behind"
	// StateStopped means that a partition will not move until somebody changes something.
	StateStopped = "stopped"
)

// Report is the state of one broker's uplink, for the partitions that it leads.
type Report struct {
	State    string   `json:"state"`
	Upstream []string `json:"upstream"`
	Delivery string   `json:"delivery"`

	Backlog
	StoppedPartitions int `json:"stoppedPartitions"`
	// Loop describes the loop that this uplink is part of. The topics that would circle are stopped.
	Loop string `json:"loop,omitempty"`

	// These count from the broker's start. The bytes are those on the link.
	ForwardedRecords  int64 `json:"forwardedRecords"`
	RestampedRecords  int64 `json:"restampedRecords"`
	DeadLetterRecords int64 `json:"deadLetterRecords"`
	SentBytes         int64 `json:"sentBytes"`
	ReceivedBytes     int64 `json:"receivedBytes"`
	Failures          int64 `json:"failures"`

	LastForwardedAt time.Time `json:"lastForwardedAt,omitzero"`
	// FailingSince is the first of the failed attempts, while the state is retrying.
	FailingSince time.Time `json:"failingSince,omitzero"`
	// LastError is an error that still holds records up, or else the latest one.
	LastError *Failure `json:"lastError,omitempty"`

	// Partitions is sorted with the worst problems first.
	Partitions        []Partition `json:"partitions"`
	OmittedPartitions int         `json:"omittedPartitions"`
	// Events has the newest first.
	Events []Event `json:"events"`
}

// Backlog is the records that have not been forwarded. They are counted by offset, so the
// count includes markers and aborted records.
type Backlog struct {
	BacklogRecords int64 `json:"backlogRecords"`
	// BacklogBytes is the size on disk.
	BacklogBytes int64 `json:"backlogBytes"`
	// BacklogAgeMs is the age of the oldest batch that has not been forwarded.
	BacklogAgeMs int64 `json:"backlogAgeMs"`
	// LostRecords were deleted before they were forwarded. The count outlasts a restart.
	LostRecords int64 `json:"lostRecords"`
}

func (b *Backlog) add(other Backlog) {
	b.BacklogRecords += other.BacklogRecords
	b.BacklogBytes += other.BacklogBytes
	b.BacklogAgeMs = max(b.BacklogAgeMs, other.BacklogAgeMs)
	b.LostRecords += other.LostRecords
}

// Failure is something that went wrong.
type Failure struct {
	Time time.Time `json:"time"`
	// Cause is the name of a Kafka error code, or one of the constants below.
	Cause   string `json:"cause"`
	Message string `json:"message"`
	// Ongoing is false once the error has passed.
	Ongoing bool `json:"ongoing"`
}

// The causes of a Failure that have no Kafka error code.
const (
	CauseStalled = "STALLED"
	CauseNetwork = "NETWORK"
	CauseStopped = "PARTITION_STOPPED"
	CauseOther   = "OTHER"
)

// Partition is the state of one partition.
type Partition struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	UpstreamTopic string `json:"upstreamTopic"`
	// UpstreamPartition is -1 until it is known.
	UpstreamPartition int32  `json:"upstreamPartition"`
	Priority          int32  `json:"priority"`
	State             string `json:"state"`
	NextOffset        int64  `json:"nextOffset"`
	// EndOffset is the last stable offset.
	EndOffset int64 `json:"endOffset"`
	Backlog
	Error string `json:"error,omitempty"`

	errorSince time.Time
}

// report builds a Report. It gets the led partitions from the replicas, because the sources
// are not refreshed while a request is stalled.
func (u *uplink) report() Report {
	var r Report
	u.locked(func() {
		r = u.summary
		r.Events = append([]Event{}, r.Events...)
	})
	slices.Reverse(r.Events)
	r.SentBytes, r.ReceivedBytes = u.link.SentBytes(), u.link.ReceivedBytes()
	r.Partitions, r.LostRecords = []Partition{}, u.marks.Totals().LostWithDeletedTopics
	prefix := u.node.Settings().Uplink().TopicPrefix
	for _, led := range u.marks.Leaders() {
		p := u.describeSource(led)
		p.UpstreamTopic = prefix + led.Topic
		r.add(p.Backlog)
		if p.State == StateStopped {
			r.StoppedPartitions++
		}
		r.Partitions = append(r.Partitions, p)
	}
	if r.State == StateIdle && slices.ContainsFunc(r.Partitions, func(p Partition) bool { return p.State == StateBehind }) {
		r.State = StateForwarding
	}
	worstFirst := []string{StateStopped, StateRetrying, StateBehind, StateCurrent}
	slices.SortFunc(r.Partitions, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(slices.Index(worstFirst, a.State), slices.Index(worstFirst, b.State)),
			cmp.Compare(b.BacklogRecords, a.BacklogRecords), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	r.LastError = r.currentError()
	return r
}

// currentError returns an error that still blocks records if there is one, and otherwise the latest error.
func (r Report) currentError() *Failure {
	if r.State == StateRetrying {
		ongoing := *r.LastError
		ongoing.Ongoing = true
		return &ongoing
	}
	if len(r.Partitions) == 0 || r.Partitions[0].Error == "" {
		return r.LastError
	}
	worst := r.Partitions[0]
	ongoing := &Failure{Time: worst.errorSince, Cause: CauseOther, Message: fmt.Sprintf("%s-%d: %s", worst.Topic, worst.Partition, worst.Error), Ongoing: true}
	if worst.State == StateStopped {
		ongoing.Cause = CauseStopped
	} else if r.LastError != nil && r.LastError.Message == worst.Error {
		ongoing.Cause = r.LastError.Cause
	}
	return ongoing
}

func (r Report) abridged() Report {
	r.OmittedPartitions = max(len(r.Partitions)-maxReportedPartitions, 0)
	r.Partitions = r.Partitions[:len(r.Partitions)-r.OmittedPartitions]
	return r
}

func (u *uplink) describeSource(led forwarding.Leader) Partition {
	at, cause := u.positionAtMark(led), problem{}
	u.locked(func() {
		if src := u.sources[led.Key]; src != nil && src.Leader == led {
			at, cause = src.committed, cmp.Or(src.loop, src.problem)
		}
	})
	offsets := led.Log().Offsets()
	p := Partition{
		Topic: led.Topic, Partition: led.Key.Partition, UpstreamPartition: at.UpstreamPartition, Priority: led.Config().Priority,
		State: StateCurrent, NextOffset: max(at.Next, offsets.Start), EndOffset: offsets.LastStable, Error: cause.reason, errorSince: cause.since,
	}
	p.LostRecords = at.Lost + p.NextOffset - at.Next
	if p.NextOffset < p.EndOffset {
		p.State, p.BacklogRecords = StateBehind, p.EndOffset-p.NextOffset
		// If the log cannot be read, that is reported as the source's problem.
		if backlog, err := led.Log().BacklogFrom(p.NextOffset); err == nil {
			p.BacklogBytes = backlog.Bytes
			if backlog.FirstMillis >= 0 {
				p.BacklogAgeMs = max(u.node.AgeMillis(backlog.FirstMillis), 0)
			}
		}
	}
	if cause.isStop {
		p.State = StateStopped
	} else if cause.reason != "" {
		p.State = StateRetrying
	}
	return p
}
