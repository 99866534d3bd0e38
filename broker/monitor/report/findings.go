package report

import (
	"time"
)

// Findings is the doctor's answer to "why is nothing arriving?".
type Findings struct {
	// Findings has errors before warnings, and is empty for a healthy cluster.
	Findings []Finding `json:"findings"`
	// Omitted counts the findings that were left out, past 50 of a kind.
	Omitted int `json:"omitted"`
	// Brokers has the node ids of the brokers that contributed evidence.
	Brokers []int32 `json:"brokers"`
	// Incomplete says that a broker or the controller did not answer. There may then be
	// problems of any kind that are not among the findings.
	Incomplete bool `json:"incomplete"`
}

// Finding is one thing that keeps records from arriving. Its texts quote names
// that clients chose.
type Finding struct {
	// Kind is a stable word for scripts, such as "started_at_end".
	Kind string `json:"kind"`
	// Severity is "error" if requests fail, and "warning" if the situation might be intended.
	Severity string `json:"severity"`
	// Title states the problem in one sentence.
	Title string `json:"title"`
	// Evidence is what the brokers saw.
	Evidence string `json:"evidence"`
	// Remedy says how to fix it.
	Remedy string `json:"remedy"`
	// Time is when it was last seen.
	Time time.Time `json:"time"`

	// Topic is the topic that it is about, if any.
	Topic string `json:"topic,omitempty"`
	// Group is the group that it is about, if any.
	Group string `json:"group,omitempty"`
	// TransactionalID is the transactional id that it is about, if any.
	TransactionalID string `json:"transactionalId,omitempty"`
	// ClientID is the id of the client that it is about, if any.
	ClientID string `json:"clientId,omitempty"`
	// Host is the IP address of that client.
	Host string `json:"host,omitempty"`
	// Principal is the user that it is about, if any.
	Principal string `json:"principal,omitempty"`
}

// The severities of a Finding.
const (
	SeverityError   = "error"
	SeverityWarning = "warning"
)

// The kinds of Finding.
const (
	UnreachableAddress = "unreachable_address"
	StartedAtEnd       = "started_at_end"
	IdleMembers        = "idle_members"
	StalledRebalance   = "stalled_rebalance"
	OpenTransaction    = "open_transaction"
	AccessDenied       = "access_denied"
	LoginFailed        = "login_failed"
	TopicTypo          = "topic_typo"
	RefusedRecords     = "refused_records"
	OfflinePartitions  = "offline_partitions"
	LostRecords        = "lost_records"
	CappedReplication  = "capped_replication"
	IneffectiveACL     = "ineffective_acl"
	SilentBroker       = "silent_broker"
	UplinkDown         = "uplink_down"
	UplinkStopped      = "uplink_stopped"
	StalledDisk        = "stalled_disk"
	UplinkLoop         = "uplink_loop"
	BrokerDown         = "broker_down"
	ControllerDown     = "controller_down"
	QuorumLost         = "quorum_lost"
	UnderMinISR        = "under_min_isr"
	UnderReplicated    = "under_replicated"
	UnsupportedRequest = "unsupported_request"
	DeletedUnread      = "deleted_unread"
	UnknownSchema      = "unknown_schema"
)

// Stall is a broker whose disk does not answer.
type Stall struct {
	Broker int32 `json:"broker"`
	// Seconds is how long the broker has been waiting for its disk, at least.
	Seconds int64 `json:"seconds"`
	// IsPastTimeout says that it has waited for minnow.disk.timeout.ms. Until then the disk may only be slow.
	IsPastTimeout bool `json:"pastTimeout"`
	// IsFenced says that the controller has fenced the broker.
	IsFenced bool `json:"fenced"`
}
