// Package api answers Kafka's requests, as KafkaApis does in Kafka.
//
// Start with table.go, which has one row for each API, and columns.go, which explains the columns.
// A request then takes this path:
//
//   - dispatch.go finds its row, and cost.go takes the memory for it and decodes it.
//   - exchange.go runs the row and writes the response. The row applies its checks (disk_stall.go,
//     late_requests.go and package access) and then calls the handler.
//   - The handlers are in handle_*.go. Produce and Fetch have exchanges of their own, in produce*.go
//     and fetch*.go, so that they need not allocate or copy records.
//
// The handlers contain no monitoring and no test faults. Package observer is told of each finished
// request, and faults.go wraps a request only on a broker whose test controls are on. quirks.go has
// the accidents of Kafka's that we copy, and protocol/extensions.go what we add to its protocol.
//
// A Server is safe for concurrent use. Each connection calls Begin from one goroutine, and Finish in
// the same order, usually from another.
package api

import (
	"hash/maphash"
	"log/slog"
	"sync"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/api/fetchsession"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/routing"
	"github.com/minnow/minnow/broker/share"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/txn"
)

// Services are the parts of a broker that handlers use.
type Services struct {
	// Settings returns the broker's settings, with dynamic changes applied.
	Settings     func() *config.Settings
	DataClock    *dataclock.Clock
	Logger       *slog.Logger
	Metadata     *controller.Service
	Replicas     *replica.Set
	Router       *routing.Router
	Topics       *routing.TopicCreator
	Groups       *groupcoord.Service
	Transactions *txn.Service
	Shares       *share.Service
	Reports      *report.Server
	Recorder     *monitor.Recorder
	// Schemas is nil if the broker has no schema registry.
	Schemas SchemaRegistry
	// Faults is nil unless the test controls are on.
	Faults *fault.Set
	// PeerListener is the inter-broker listener if it authenticates its clients, and otherwise empty.
	// See access.Policy.
	PeerListener string
}

// Server answers the requests of one broker.
type Server struct {
	Services
	nodeID int32
	// rows is the table, indexed by API key.
	rows     []*row
	policy   *access.Policy
	observer *observer.Observer
	sessions *fetchsession.Cache
	meter    quota.Meter
	// produces and fetches are pools of the exchanges of those two APIs.
	produces, fetches sync.Pool
	connectionOrder   connectionOrder
}

// NewServer returns a Server.
func NewServer(services Services) *Server {
	settings := services.Settings()
	return &Server{
		Services: services,
		policy: &access.Policy{
			Authorizer: access.NewAuthorizer(settings), PeerListener: services.PeerListener,
			Image: services.Metadata.Image, Settings: services.Settings, Denials: lograte.New(services.Logger), Recorder: services.Recorder,
		},
		observer:        &observer.Observer{Recorder: services.Recorder, Image: services.Metadata.Image, Replicas: services.Replicas},
		nodeID:          settings.NodeID(),
		rows:            indexByKey(table()),
		sessions:        fetchsession.NewCache(settings),
		connectionOrder: connectionOrder{seed: maphash.MakeSeed()},
	}
}
