package control

import (
	"github.com/minnow/minnow/internal/testcluster/fault"
)

// These are the JSON bodies of the HTTP routes. Their names and comments appear in openapi.json.

// Settling names what to wait for, beside open transactions.
type Settling struct {
	// Groups must each have members, have assigned all their partitions, and have committed all their records.
	Groups []string `json:"groups,omitempty"`
}

// Injection is a fault that has been injected.
type Injection struct {
	ID    int64      `json:"id"`
	Fault fault.Spec `json:"fault"`
	// Hits is how many requests have met it.
	Hits int `json:"hits"`
}

// Injections is the faults that have not been cleared, oldest first.
type Injections struct {
	Faults []Injection `json:"faults"`
}

// HitCount is how many requests must have met a fault.
type HitCount struct {
	// Hits is 1 if it is left out.
	Hits int `json:"hits,omitempty"`
}

// BrokerState is one broker of the process.
type BrokerState struct {
	ID      int32  `json:"id"`
	Address string `json:"address"`
	// State is running, starting or stopped.
	State    string `json:"state"`
	Isolated bool   `json:"isolated"`
}

// BrokerStates is the brokers of the process, in order of id.
type BrokerStates struct {
	Brokers []BrokerState `json:"brokers"`
}

// LeaderMove names a partition and its next leader.
type LeaderMove struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition,omitempty"`
	// Broker is any running broker but the present leader if it is left out.
	Broker *int32 `json:"broker,omitempty"`
}

// CoordinatorMove names either a group or a transactional id, and its next coordinator.
type CoordinatorMove struct {
	Group           string `json:"group,omitempty"`
	TransactionalID string `json:"transactionalId,omitempty"`
	// Broker is any running broker but the present coordinator if it is left out.
	Broker *int32 `json:"broker,omitempty"`
}

// Moved says where a leader or a coordinator now is.
type Moved struct {
	Broker int32 `json:"broker"`
}

// Rebalancing names a group.
type Rebalancing struct {
	Group string `json:"group"`
}

// Advancing says how much older the stored data is to become.
type Advancing struct {
	Millis int64 `json:"ms"`
}

// Done is the reply of a control that has nothing to tell.
type Done struct{}
