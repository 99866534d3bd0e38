package uplink

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/protocol/errcode"
)

// The kinds of Event.
const (
	// EventGap is records that were deleted here before they were forwarded.
	EventGap = "gap"
	// EventDeleted and EventRecreated are about a topic here.
	EventDeleted   = "deleted"
	EventRecreated = "recreated"
	// EventUpstreamRecreated is records going to another upstream topic than the earlier ones.
	EventUpstreamRecreated = "upstream_recreated"
	// EventRewound is a position that has gone back, so that records may repeat.
	EventRewound = "rewound"
	// EventPositionsLost is a position, or the whole topic of them, missing upstream.
	EventPositionsLost = "positions_lost"
	// EventDeadLetter is records that went to the dead-letter topic.
	EventDeadLetter = "dead_letter"
	// EventRestamped is records that were sent with the current time in place of their own.
	EventRestamped = "restamped"
	// EventAdapted is a codec or a topic's config that the upstream refused, and that was given up.
	EventAdapted = "adapted"
	// EventLoop is uplinks that would send records back to where they came from.
	EventLoop = "loop"
	// EventLongTransaction is a record that needs more than the usual transaction timeout.
	EventLongTransaction = "long_transaction"
)

const (
	maxEvents  = 100
	wholeTopic = -1
)

// Event is an incident that may matter to the upstream's consumers, such as a gap or repeated records.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	// Topic is empty for an event of the whole uplink.
	Topic string `json:"topic"`
	// Partition is -1 for the whole topic.
	Partition int32  `json:"partition"`
	Message   string `json:"message"`
}

func (u *uplink) locked(access func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	access()
}

func (u *uplink) noteEvent(kind, topic string, partition int32, message string) {
	event := Event{Time: time.Now(), Kind: kind, Topic: topic, Partition: partition, Message: message}
	if kind == EventUpstreamRecreated && u.lastEventOf(topic).isRepeatedBy(event) {
		return // Every partition of the topic reports this, so keep only the first.
	}
	u.warnings.Warn("uplink: "+message, "event", kind, "topic", topic, "partition", partition)
	u.locked(func() {
		u.summary.Events = append(u.summary.Events, event)
		if len(u.summary.Events) > maxEvents {
			u.summary.Events = slices.Delete(u.summary.Events, 0, 1)
		}
	})
}

func (e Event) isRepeatedBy(next Event) bool {
	return e.Kind == next.Kind && e.Message == next.Message && next.Time.Sub(e.Time) < time.Minute
}

// lastEventOf returns the latest event about a whole topic, or the zero Event.
func (u *uplink) lastEventOf(topic string) Event {
	for _, event := range slices.Backward(u.summary.Events) {
		if event.Topic == topic && event.Partition == wholeTopic {
			return event
		}
	}
	return Event{}
}

func (u *uplink) noteError(cause, message string) {
	u.locked(func() { u.summary.LastError = &Failure{Time: time.Now(), Cause: cause, Message: message} })
}

// noteFailure records a failed session. An outage is logged when it begins and
// whenever its cause changes.
func (u *uplink) noteFailure(err error) {
	isFenced := isFencing(errcode.Of(err))
	if !u.isReconnecting && (errors.Is(err, errReplaced) || isFenced && u.isInCluster()) {
		// These are expected, and a new session fixes them. Every leader election fences the other brokers.
		u.logger.Info("the uplink starts a new session", "reason", err)
		return
	}
	message := err.Error()
	if isFenced {
		message += " (the transaction timed out, or another broker uses the same cluster id and node id)"
	}
	if u.summary.State != StateRetrying || u.summary.LastError.Message != message {
		u.warnings.Warn("the uplink cannot forward, and keeps trying", "error", message)
	}
	u.noteError(causeOf(err), message)
	u.locked(func() {
		if u.summary.State != StateRetrying {
			u.summary.FailingSince = time.Now()
		}
		u.summary.State, u.summary.Failures = StateRetrying, u.summary.Failures+1
	})
}

func causeOf(err error) string {
	if refused, isRefusal := errors.AsType[*errcode.Error](err); isRefusal {
		return errcode.Name(refused.Code)
	}
	if refused, isRefusal := errors.AsType[*kerr.Error](err); isRefusal {
		return errcode.Name(refused.Code)
	}
	if errors.Is(err, link.ErrStalled) {
		return CauseStalled
	}
	if link.IsNetworkError(err) {
		return CauseNetwork
	}
	return CauseOther
}

// noteSuccess records that a session is working.
func (u *uplink) noteSuccess() {
	if u.summary.State != StateIdle {
		u.logger.Info("the uplink is connected", "upstream", u.settings.BootstrapServers)
	}
	// A report changes StateIdle to StateForwarding if there is a backlog.
	u.locked(func() { u.summary.State, u.summary.FailingSince = StateIdle, time.Time{} })
	u.isReconnecting = false
	u.reconnectDelays.Reset()
}
