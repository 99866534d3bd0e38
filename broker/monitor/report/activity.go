package report

import (
	"time"
)

// Counters is one broker's totals since its start. Subtracting two samples gives rates.
type Counters struct {
	// Time is when the counters were read, on the broker's clock.
	Time time.Time `json:"time"`
	// StartedAt is when they were zero.
	StartedAt time.Time `json:"startedAt"`
	Traffic
	// Requests counts the requests of applications. It leaves out other brokers and the HTTP API.
	Requests int64 `json:"requests"`
	// Errors counts the responses that had an error code.
	Errors int64 `json:"errors"`
	// Connections counts the open connections.
	Connections int `json:"connections"`
	// CPUSeconds is the processor time of the whole process, which may run several brokers.
	CPUSeconds float64 `json:"cpuSeconds"`
	// MemoryBytes is the resident memory of the whole process.
	MemoryBytes int64 `json:"memoryBytes"`
	// Topics lists the topics with any traffic, by name. If there are over 2,000, it has the
	// busiest.
	Topics []TopicTraffic `json:"topics"`
}

// Traffic counts the records of producers and consumers, without replication.
// Bytes are those of batches as they are stored.
type Traffic struct {
	// BytesIn counts what producers wrote.
	BytesIn int64 `json:"bytesIn"`
	// BytesOut counts what consumers were sent.
	BytesOut int64 `json:"bytesOut"`
	// RecordsIn counts the records that producers wrote.
	RecordsIn int64 `json:"recordsIn"`
	// RecordsOut counts the offsets that consumers were sent, transaction markers included.
	RecordsOut int64 `json:"recordsOut"`
}

// TopicTraffic is one topic's part of a broker's traffic.
type TopicTraffic struct {
	// Topic is the topic's name.
	Topic string `json:"topic"`
	Traffic
}

// Clients is the connections of one broker.
type Clients struct {
	// Time is when they were listed, on the broker's clock.
	Time time.Time `json:"time"`
	// Connections has up to 2,000, the newest first.
	Connections []Connection `json:"connections"`
	// Omitted counts the others.
	Omitted int `json:"omitted"`
}

// Connection is one connection of a client.
type Connection struct {
	// ID tells apart the connections of one broker.
	ID uint64 `json:"id"`
	// ClientID is the client id of the latest request.
	ClientID string `json:"clientId"`
	// Software is the name of the client's library, if the client sent it.
	Software string `json:"software,omitempty"`
	// SoftwareVersion is the version of that library.
	SoftwareVersion string `json:"softwareVersion,omitempty"`
	// Principal is who the client is, such as "User:alice". It is empty until it has logged in.
	Principal string `json:"principal"`
	// Address is the client's HOST:PORT.
	Address string `json:"address"`
	// Listener is the name of the listener that it came to.
	Listener string `json:"listener"`
	// Internal marks the connection of another broker.
	Internal bool `json:"internal"`
	// ConnectedAt is when the connection was accepted.
	ConnectedAt time.Time `json:"connectedAt"`
	// LastRequestAt is when its latest request arrived.
	LastRequestAt time.Time `json:"lastRequestAt,omitzero"`
	// LastAPI is the name of that request, such as "Fetch".
	LastAPI string `json:"lastApi,omitempty"`
	// Requests counts its requests.
	Requests int64 `json:"requests"`
	Traffic
	// Produces lists the topics that the client wrote to, by name. Produces and Consumes have at
	// most 64 together.
	Produces []string `json:"produces"`
	// Consumes has the topics that it fetched from, by name.
	Consumes []string `json:"consumes"`
	// Group is the group that it last acted as a member of.
	Group string `json:"group,omitempty"`
}

// Timeline is the latest changes to the cluster's metadata.
type Timeline struct {
	// Since is how far back the timeline reaches: to the start of the broker that has run
	// longest, or to the oldest event that is still kept.
	Since time.Time `json:"since"`
	// Events has up to 1,000, the newest first.
	Events []Event `json:"events"`
}

// Event is one change to the cluster's metadata.
type Event struct {
	// Offset is the position of the change in the metadata log. Changes of one commit have the same
	// offset.
	Offset int64 `json:"offset"`
	// Time is when the broker applied the change.
	Time time.Time `json:"time"`
	// Kind is one of broker, topic, leader, isr, reassignment, config, acl, user, quota and feature.
	Kind string `json:"kind"`
	// Subject is the name or id of what changed.
	Subject string `json:"subject"`
	// Topic is the topic that it is about, if any.
	Topic string `json:"topic,omitempty"`
	// Summary says what happened, in one sentence.
	Summary string `json:"summary"`
}

// Users lets a tool tell whether a change to a stored password has taken effect.
type Users struct {
	// Origins has an entry for each user whose password is in the broker's settings. The value is
	// "replaceable" if a stored password overrides that one, and otherwise "node-login" or
	// "login-module".
	Origins map[string]string `json:"origins"`
	// MetadataOffset is how far the broker has read the metadata log.
	MetadataOffset int64 `json:"metadataOffset"`
}
