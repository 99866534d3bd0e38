package activity

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/metadata"
)

const (
	// OwnTimelineName is the report in which each broker gives the timeline that it has seen itself.
	OwnTimelineName = "own-timeline"

	maxEvents = 1000
	// maxOfKind limits the events of one kind in one commit. Without it, the leader changes after
	// one broker failure would push everything else out of the timeline.
	maxOfKind = 20
)

// Timeline remembers the latest changes to the metadata, and counts them all.
type Timeline struct {
	// Commits counts the metadata commits. The other counters include only the partitions that this
	// node leads after the change, so their sums over all nodes count each change once.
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

// Record adds the events of one metadata commit. before is nil if the previous image is not known.
func (t *Timeline) Record(before, after *metadata.Image, change metadata.Change) {
	t.Commits.Add(1)
	if before == nil {
		return
	}
	c := &commitDiff{timeline: t, before: before, after: after, counts: make(map[string]int)}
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
	if len(t.events) == maxEvents {
		timeline.Since = t.recorder.Time(t.events[0].at)
	}
	for _, e := range slices.Backward(t.events) {
		timeline.Events = append(timeline.Events,
			report.Event{Offset: e.offset, Time: t.recorder.Time(e.at), Kind: e.kind, Subject: e.subject, Topic: e.topic, Summary: e.summary})
	}
	return timeline
}

// Merge combines the timelines of the brokers that answered. Each starts empty with its
// broker, and a broker cannot see its own outage. So the one that reaches back furthest is
// used, with any newer events that its broker has not applied yet.
func Merge(answers []report.Answer) (report.Timeline, error) {
	var timelines []report.Timeline
	var failures []error
	for _, answer := range answers {
		var timeline report.Timeline
		if err := answer.Decode(&timeline); err != nil {
			failures = append(failures, err)
		} else {
			timelines = append(timelines, timeline)
		}
	}
	if len(timelines) == 0 {
		return report.Timeline{}, errors.Join(failures...)
	}
	slices.SortStableFunc(timelines, func(a, b report.Timeline) int { return a.Since.Compare(b.Since) })
	merged := timelines[0]
	for _, other := range timelines[1:] {
		newer := other.Events
		if len(merged.Events) > 0 {
			newer = slices.DeleteFunc(newer, func(e report.Event) bool { return e.Offset <= merged.Events[0].Offset })
		}
		merged.Events = append(newer, merged.Events...)
	}
	merged.Events = merged.Events[:min(len(merged.Events), maxEvents)]
	return merged, nil
}

// commitDiff compares the images before and after one commit, and collects the events.
type commitDiff struct {
	timeline      *Timeline
	before, after *metadata.Image
	events        []event
	counts        map[string]int
	overflowed    []string
}

func (c *commitDiff) add(kind, subject, format string, arguments ...any) {
	c.addForTopic(kind, subject, "", format, arguments...)
}

func (c *commitDiff) addForTopic(kind, subject, topic, format string, arguments ...any) {
	c.counts[kind]++
	if c.counts[kind] == maxOfKind+1 {
		c.overflowed = append(c.overflowed, kind)
	} else if c.counts[kind] <= maxOfKind {
		c.events = append(c.events, event{kind: kind, subject: monitor.Truncate(subject), topic: topic, summary: fmt.Sprintf(format, arguments...)})
	}
}
