package main

import (
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/link/uplink"
)

func TestTheUplinksStatusShowsWhatNeedsAttentionAndKeepsTextHarmless(t *testing.T) {
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	backlog := uplink.Backlog{BacklogRecords: 12, BacklogBytes: 2048, BacklogAgeMs: 90_000}
	reports := []uplink.Report{{
		State: uplink.StateIdle, Upstream: []string{"hub:9092"}, Delivery: "exactly-once", Backlog: backlog, StoppedPartitions: 1,
		LastError: &uplink.Failure{Time: at, Message: "refused \x1b[2J", Ongoing: true},
		Partitions: []uplink.Partition{
			{Topic: "stuck", State: uplink.StateStopped, NextOffset: 7, Backlog: backlog, Error: "too\nlarge"},
			{Topic: "fine", State: uplink.StateCurrent},
		},
		Events: []uplink.Event{{Time: at, Kind: uplink.EventDeleted, Topic: "old", Partition: -1, Message: "it is gone"}},
	}, {State: uplink.StateOff}, {}, {State: uplink.StateIdle, LastError: &uplink.Failure{Time: at, Message: "timed out"}}}
	answers := []report.Answer{{Broker: 1}, {Broker: 2}, {Broker: 3, Error: "no route"}, {Broker: 4}}

	var output strings.Builder
	printUplinks(&output, answers, reports, false)
	text := strings.Join(strings.Fields(output.String()), " ")
	for _, want := range []string{
		"State idle, 1 partition stopped", "12 records, 2.0 KiB, the oldest 1m30s old", `2030-01-02T03:04:05Z (ongoing) refused \x1b[2J`,
		`stuck 0 stopped 7 12 2.0 KiB 1m30s too\nlarge`, "deleted old - it is gone", "Broker 2 has no uplink", "Broker 3 did not answer: no route",
		"2030-01-02T03:04:05Z (has passed) timed out",
	} {
		if !strings.Contains(text, want) || strings.Contains(text, "fine") {
			t.Errorf("it lacks %q, or lists a current partition:\n%s", want, output.String())
		}
	}
}
