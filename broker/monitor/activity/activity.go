// Package activity builds three reports: a broker's counters, its client connections, and the
// timeline of changes to the cluster's metadata. Each has a fixed maximum size.
//
// Everything here is safe for concurrent use.
package activity

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica"
)

const (
	maxTopics      = 2000
	maxConnections = 2000
)

// Counters returns a broker's totals since its start.
func Counters(recorder *monitor.Recorder, replicas *replica.Set) report.Counters {
	counters := report.Counters{
		Time: recorder.Time(recorder.Now()), StartedAt: recorder.StartedAt(), Traffic: read(&recorder.Traffic), Topics: []report.TopicTraffic{},
	}
	counters.Requests, counters.Errors = recorder.Requests.Load(), recorder.Errors.Load()
	counters.CPUSeconds, counters.MemoryBytes = ProcessUsage()
	for _, connection := range recorder.Connections() {
		if connection.Role() != monitor.Console {
			counters.Connections++
		}
	}
	for _, topic := range replicas.HostedTopics() {
		if traffic := read(topic.Traffic); traffic != (report.Traffic{}) {
			counters.Topics = append(counters.Topics, report.TopicTraffic{Topic: topic.Name, Traffic: traffic})
		}
	}
	if len(counters.Topics) > maxTopics {
		slices.SortFunc(counters.Topics, func(a, b report.TopicTraffic) int { return cmp.Compare(b.BytesIn+b.BytesOut, a.BytesIn+a.BytesOut) })
		counters.Topics = counters.Topics[:maxTopics]
		slices.SortFunc(counters.Topics, func(a, b report.TopicTraffic) int { return cmp.Compare(a.Topic, b.Topic) })
	}
	return counters
}

func read(traffic *monitor.Traffic) report.Traffic {
	return report.Traffic{
		BytesIn: traffic.BytesIn.Load(), BytesOut: traffic.BytesOut.Load(), RecordsIn: traffic.RecordsIn.Load(), RecordsOut: traffic.RecordsOut.Load(),
	}
}

// Clients returns a broker's connections, apart from those of the HTTP server.
func Clients(recorder *monitor.Recorder) report.Clients {
	clients := report.Clients{Time: recorder.Time(recorder.Now()), Connections: []report.Connection{}}
	for _, connection := range recorder.Connections() {
		switch {
		case connection.Role() == monitor.Console:
		case len(clients.Connections) == maxConnections:
			clients.Omitted++
		default:
			clients.Connections = append(clients.Connections, describe(recorder, connection))
		}
	}
	return clients
}

func describe(recorder *monitor.Recorder, connection *monitor.Connection) report.Connection {
	state, uses := connection.Read()
	described := report.Connection{
		ID: state.ID, ClientID: state.Client.ID, Software: state.Software, SoftwareVersion: state.SoftwareVersion,
		Principal: state.Principal, Address: state.Address, Listener: state.Listener, Internal: state.Role == monitor.Broker,
		ConnectedAt: recorder.Time(state.Opened), LastRequestAt: recorder.Time(state.LastRequest), Requests: state.Requests,
		Traffic:  report.Traffic{BytesIn: state.BytesIn, BytesOut: state.BytesOut, RecordsIn: state.RecordsIn, RecordsOut: state.RecordsOut},
		Produces: []string{}, Consumes: []string{}, Group: state.Group,
	}
	if state.Requests > 0 {
		described.LastAPI = kmsg.NameForKey(state.LastKey)
	}
	for _, use := range uses {
		if use.Writes {
			described.Produces = append(described.Produces, use.Topic)
		} else {
			described.Consumes = append(described.Consumes, use.Topic)
		}
	}
	return described
}
