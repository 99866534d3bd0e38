package protocol

// This file declares everything that Minnow adds to Kafka's protocol. Minnow has no API keys
// or versions of its own. It only adds tagged fields (KIP-482), which Kafka and its clients
// skip, and gives a meaning to a few client names. Kafka numbers its tags from zero, so these
// start at 10,000. Two tags may share a number if they are in different structures.

// Tags on a partition of a Fetch response. A leader sends them only to its followers.
const (
	// ReplicatedToAllTag holds, as an int64, the offset below which every replica has the records.
	ReplicatedToAllTag = 10_000
	// ForwardedTag holds the int64 offset and the int32 leader epoch that the uplink has reached.
	ForwardedTag = 10_001
	// ForwardedLostTag holds, as an int64, how many offsets were deleted before the uplink could
	// forward them. It is left out if there are none.
	ForwardedLostTag = 10_030
	// PurgedTag holds, as an int64, the offset below which compaction may have removed tombstones
	// and transaction markers.
	PurgedTag = 10_020
)

// RepairTag turns a Fetch into one replica's request for an intact copy of records that are
// damaged on its own disk. It is empty in the request. On the response's partition it describes
// the log that the records come from.
const RepairTag = 10_010

// MarkerAttemptTag is on each topic of a WriteTxnMarkers request. It lets a leader recognize a
// marker that was delayed in the network. Its layout is:
//
//	topic id [16]byte | attempt number uint64 | leader epoch int32
const MarkerAttemptTag = 10_000

// Tags on the requests for the state of share groups, which only brokers send.
const (
	// ShareKeepTag on InitializeShareGroupState leaves existing state unchanged.
	ShareKeepTag = 10_000
	// ShareListTag on ReadShareGroupStateSummary asks for all partitions of the group.
	ShareListTag = 10_001
	// ShareExpectTag on a partition of InitializeShareGroupState or DeleteShareGroupState applies
	// the change only if the state is still the one that the sender read.
	ShareExpectTag = 10_002
)

// ReportTag on a DescribeCluster request asks, in JSON, for one of the reports of package
// broker/monitor/report. The same tag on the response holds the brokers' answers.
const ReportTag = 10_001

// CountsTag on a partition of an OffsetForLeaderEpoch request asks its leader how many records lie
// in some ranges of offsets. Package broker/monitor/report has the layout of both fields.
const CountsTag = 10_001

// HiddenTopicsTag on a group of an OffsetFetch or DescribeShareGroupOffsets request asks whether
// the group has offsets in topics that the client may not describe. If so, the group has the tag in
// the response too. Both fields are empty.
const HiddenTopicsTag = 10_001

// OfflineCoordinatorsTag on a Metadata request for all topics asks which of the coordinators' topics
// are hidden from the client and have a partition without a leader. On the response it holds their
// names, separated by spaces.
const OfflineCoordinatorsTag = 10_001

// SchemaRegistryTag on a WriteTxnMarkers request without markers holds a request that a broker
// forwards to the schema registry's leader. The same tag on the response holds the reply.
// WriteTxnMarkers was chosen because it is meant for brokers, allows large frames, and is never run
// twice for one request.
const SchemaRegistryTag = 10_002

// SchemaClientTag works like SchemaRegistryTag, but the minnow command sends it, to any broker. The
// request is authorized for the connection's principal, by the ACLs on subjects.
const SchemaClientTag = 10_003

// ActAsTag on an ApiVersions request holds an IP address, a space and a principal. A broker that
// has authenticated an HTTP client sends it, so that another broker authorizes the rest of the
// connection as that client. The response has the tag only if this was granted.
const ActAsTag = 0x4d4e4141

// The names by which a broker recognizes Minnow's own connections. They keep those connections out
// of client statistics and injected faults, and grant no rights.
const (
	// HTTPClientID is the client id of the connections that the HTTP API and the console make.
	HTTPClientID = "minnow-http"
	// CommandClientID is the default client id of the minnow command.
	CommandClientID = "minnow-cli"
	// PeerClientIDPrefix, followed by a node id, is the client id of a connection between brokers.
	PeerClientIDPrefix = "broker-"
	// SoftwareName and PeerSoftwareVersion are what a broker sends another in ApiVersions (KIP-511).
	SoftwareName        = "minnow"
	PeerSoftwareVersion = "peer"
)
