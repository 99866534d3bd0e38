package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
)

// Uplink is the state of a broker's uplink, as far as the doctor needs it.
type Uplink struct {
	Upstream       []string
	BacklogRecords int64
	// FailingFor is how long every attempt has failed, and Failure how the last one did.
	FailingFor time.Duration
	Failure    string
	Stops      []UplinkStop
	// Loop describes the loop that the uplinks of several clusters form, if they do.
	Loop string
}

// UplinkStop is a partition that is not forwarded until somebody changes something.
type UplinkStop struct {
	Topic          string
	Partition      int32
	BacklogRecords int64
	Reason         string
}

func (b Broker) failingUplink(now time.Time) []report.Finding {
	if b.Uplink.FailingFor < startupGrace {
		return nil
	}
	severity, backlog := report.SeverityWarning, "No record waits yet."
	if b.Uplink.BacklogRecords > 0 {
		severity, backlog = report.SeverityError, sentence("its backlog is %s", wording.Count(b.Uplink.BacklogRecords, "record"))
	}
	return []report.Finding{{
		Kind: report.UplinkDown, Severity: severity, Time: now,
		Title:    fmt.Sprintf("Broker %d cannot forward to %s.", b.NodeID, joinFirst(b.Uplink.Upstream)),
		Evidence: fmt.Sprintf("Its uplink has failed for %s, last with: %s. %s", formatDuration(b.Uplink.FailingFor), strings.TrimSuffix(b.Uplink.Failure, "."), backlog),
		Remedy: "Check the link, the upstream, and the login in the file that minnow.uplink.client.config names. " +
			"The uplink keeps trying, and `minnow uplink` shows what waits.",
	}}
}

// stoppedUplink has a finding for each topic, since one cause tends to stop all its partitions.
func (b Broker) stoppedUplink(now time.Time) (found []report.Finding) {
	byTopic := make(map[string][]UplinkStop)
	for _, stop := range b.Uplink.Stops {
		byTopic[stop.Topic] = append(byTopic[stop.Topic], stop)
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		stops := byTopic[topic]
		var backlog int64
		for _, stop := range stops {
			backlog += stop.BacklogRecords
		}
		found = append(found, report.Finding{
			Kind: report.UplinkStopped, Severity: report.SeverityError, Time: now, Topic: topic,
			Title:    fmt.Sprintf("Broker %d has stopped forwarding %s of topic %q.", b.NodeID, wording.Count(len(stops), "partition"), topic),
			Evidence: fmt.Sprintf("Partition %d: %s. The backlog is %s.", stops[0].Partition, strings.TrimSuffix(stops[0].Reason, "."), wording.Count(backlog, "record")),
			Remedy:   "Remove that cause, and the uplink goes on by itself. The other partitions are not held up. `minnow uplink` lists each one.",
		})
	}
	return found
}

// loopingUplink reports a loop even while no existing topic would go round it, since the
// next topic that is created will not be forwarded.
func (b Broker) loopingUplink(now time.Time) []report.Finding {
	if b.Uplink.Loop == "" {
		return nil
	}
	return []report.Finding{{
		Kind: report.UplinkLoop, Severity: report.SeverityWarning, Time: now,
		Title:    "The uplink is part of a forwarding loop.",
		Evidence: sentence("%s", b.Uplink.Loop),
		Remedy:   "Break the loop. Until then, no topic whose records would come back to this cluster is forwarded.",
	}}
}
