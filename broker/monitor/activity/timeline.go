package activity

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/metadata"
)

const (
	maxEvents = 1000
	// maxOfKind bounds one commit's events of one kind, so that the failure of a broker
	// does not push all else out of the timeline.
	maxOfKind = 20
)

// Timeline remembers the latest changes to the metadata, and counts them all.
type Timeline struct {
	// Commits counts the images. The others count partitions that this node leads after
	// the change, so that they add up over a cluster.
	Commits, LeaderChanges, ISRShrinks, ISRExpansions atomic.Int64

	nodeID   int32
	recorder *monitor.Recorder

	mu sync.Mutex
	// events has the oldest first.
	events []event
}

type event struct {
	at     monitor.Uptime
	offset int64

	kind, subject, topic, summary string
}

// NewTimeline returns the empty Timeline of a node.
func NewTimeline(nodeID int32, recorder *monitor.Recorder) *Timeline {
	return &Timeline{nodeID: nodeID, recorder: recorder}
}

// Record adds what one commit changed. before is nil if it is not known.
func (t *Timeline) Record(before, after *metadata.Image, change metadata.Change) {
	if t.Commits.Add(1); before == nil {
		return
	}
	c := &commit{timeline: t, before: before, after: after}
	c.brokers()
	for _, id := range change.Topics {
		c.topic(before.TopicByID(id), after.TopicByID(id))
	}
	c.settings(change)
	for _, kind := range c.overflowed {
		c.events = append(c.events, event{kind: kind, summary: fmt.Sprintf("%d more changes of this kind came at the same time.", c.counts[kind]-maxOfKind)})
	}

	now := t.recorder.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, added := range c.events {
		added.at, added.offset = now, after.Offset()
		t.events = append(t.events, added)
	}
	t.events = t.events[max(0, len(t.events)-maxEvents):]
}

// Report returns the events, the newest first.
func (t *Timeline) Report() report.Timeline {
	t.mu.Lock()
	defer t.mu.Unlock()
	timeline := report.Timeline{Since: t.recorder.StartedAt(), Events: make([]report.Event, 0, len(t.events))}
	for _, e := range slices.Backward(t.events) {
		timeline.Events = append(timeline.Events,
			report.Event{Offset: e.offset, Time: t.recorder.Time(e.at), Kind: e.kind, Subject: e.subject, Topic: e.topic, Summary: e.summary})
	}
	return timeline
}

// commit gathers the events of one commit.
type commit struct {
	timeline      *Timeline
	before, after *metadata.Image
	events        []event
	counts        map[string]int
	overflowed    []string
}

func (c *commit) add(kind, subject, format string, arguments ...any) {
	c.addForTopic(kind, subject, "", format, arguments...)
}

func (c *commit) addForTopic(kind, subject, topic, format string, arguments ...any) {
	if c.counts == nil {
		c.counts = make(map[string]int)
	}
	if c.counts[kind]++; c.counts[kind] == maxOfKind+1 {
		c.overflowed = append(c.overflowed, kind)
	} else if c.counts[kind] <= maxOfKind {
		c.events = append(c.events, event{kind: kind, subject: monitor.Truncate(subject), topic: topic, summary: fmt.Sprintf(format, arguments...)})
	}
}
