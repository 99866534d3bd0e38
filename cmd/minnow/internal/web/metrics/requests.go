package metrics

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *scrape) requests(recorder *monitor.Recorder) {
	for key, api := range recorder.APIs() {
		name := kmsg.NameForKey(key)
		s.emit(counter("requests_total", "Requests served.", "api"), float64(api.Durations.Count()), name)
		s.histogram(gauge("request_duration_seconds", "Time from a request's arrival until its response is ready.", "api"), &api.Durations, name)
		for code, count := range api.Errors() {
			s.count(counter("request_errors_total", "Responses with an error, by the first in each.", "api", "error"), count, name, errcode.Name(code))
		}
	}
}

func (s *scrape) connections(n *node.Node) {
	recorder, open := n.Recorder(), make(map[string]int64)
	for _, connection := range recorder.Connections() {
		open[connection.State().Listener]++
	}
	for _, listener := range n.Settings().Listeners() {
		if !listener.Controller {
			s.count(gauge("connections", "Open connections.", "listener"), open[listener.Name], listener.Name)
		}
	}
	s.count(counter("accepted_connections_total", "Connections accepted."), recorder.Accepted.Load())
	s.count(counter("login_failures_total", "Connections that failed in TLS or SASL."), recorder.FailedLogins.Load())
	s.count(counter("access_denials_total", "Operations that the ACLs refused."), recorder.Denials.Load())
}

func (s *scrape) traffic(recorder *monitor.Recorder, replicas *replica.Set) {
	s.records("", &recorder.Traffic, nil)
	s.count(counter("replicated_bytes_total", "Bytes of batches sent to followers."), recorder.ReplicationBytesOut.Load())

	// The counters are copied first, because they must not change during the sort.
	type used struct {
		replica.HostedTopic
		bytes int64
	}
	var topics []used
	for _, topic := range replicas.HostedTopics() {
		if bytes := topic.Traffic.BytesIn.Load() + topic.Traffic.BytesOut.Load(); bytes > 0 {
			topics = append(topics, used{topic, bytes})
		}
	}
	for _, topic := range largest(s, "topic_traffic", topics, func(topic used) int64 { return topic.bytes }) {
		s.records("topic_", topic.Traffic, []string{"topic"}, topic.Name)
	}
}

func (s *scrape) records(family string, traffic *monitor.Traffic, labels []string, values ...string) {
	s.count(counter(family+"produced_bytes_total", "Bytes of batches that producers wrote.", labels...), traffic.BytesIn.Load(), values...)
	s.count(counter(family+"produced_records_total", "Records that producers wrote.", labels...), traffic.RecordsIn.Load(), values...)
	s.count(counter(family+"fetched_bytes_total", "Bytes of batches sent to consumers.", labels...), traffic.BytesOut.Load(), values...)
	s.count(counter(family+"fetched_records_total", "Offsets sent to consumers.", labels...), traffic.RecordsOut.Load(), values...)
}
