package uplink

import (
	"github.com/minnow/minnow/broker/monitor"
)

func (u *uplink) emitMetrics(emit monitor.Emit) {
	gauge := func(name, help string, value float64) {
		emit(monitor.Metric{Name: "uplink_" + name, Help: help}, value)
	}
	counter := func(name, help string, value int64) {
		emit(monitor.Metric{Name: "uplink_" + name + "_total", Help: help, Counter: true}, float64(value))
	}
	r := u.report()
	up := 0.0
	if r.State == StateIdle || r.State == StateForwarding {
		up = 1
	}
	gauge("up", "Whether the last attempt to use the upstream succeeded.", up)
	gauge("stopped_partitions", "Partitions that are not forwarded until somebody changes something.", float64(r.StoppedPartitions))
	gauge("lost_records", "Records that were deleted before they were forwarded.", float64(r.LostRecords))
	counter("forwarded_records", "Records that the upstream has committed.", r.ForwardedRecords)
	counter("restamped_records", "Forwarded records that were sent with the current time in place of their own.", r.RestampedRecords)
	counter("dead_letter_records", "Records that went to the dead-letter topic.", r.DeadLetterRecords)
	counter("sent_bytes", "Bytes sent to the upstream, after compression and TLS.", r.SentBytes)
	counter("received_bytes", "Bytes received from the upstream.", r.ReceivedBytes)
	counter("failures", "Attempts to use the upstream that failed.", r.Failures)
	if r.LastError != nil {
		// The message has ports and offsets in it, so as a label it would create an unbounded number of series.
		emit(monitor.Metric{Name: "uplink_last_error_timestamp_seconds", Help: "When the uplink last had an error.", Labels: []string{"cause"}},
			float64(r.LastError.Time.Unix()), r.LastError.Cause)
	}

	byTopic := make(map[string]Backlog)
	for _, p := range r.Partitions {
		backlog := byTopic[p.Topic]
		backlog.add(p.Backlog)
		byTopic[p.Topic] = backlog
	}
	for topic, backlog := range byTopic {
		perTopic := func(name, help string, value float64) {
			emit(monitor.Metric{Name: "uplink_backlog_" + name, Help: help, Labels: []string{"topic"}}, value, topic)
		}
		perTopic("records", "Committed records that wait to be forwarded.", float64(backlog.BacklogRecords))
		perTopic("bytes", "The size on disk of the records that wait to be forwarded.", float64(backlog.BacklogBytes))
		perTopic("age_seconds", "The age of the oldest record that waits to be forwarded.", float64(backlog.BacklogAgeMs)/1000)
	}
}
