// Package api answers Kafka's requests. One table lists the APIs, and each
// handler, in a file named for its API or family, turns a request into calls on
// the replicas, the controller and the coordinators.
//
// A Server is safe for concurrent use. Each connection calls Begin from one
// goroutine, and Finish in the same order, mostly from another.
package api

import (
	"hash/maphash"
	"log/slog"
	"sync"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/api/witness"
	"github.com/minnow/minnow/broker/monitor"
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
	// Faults is nil unless the broker has opted in to the controls for tests.
	Faults *fault.Set
	// PeerListener is the inter-broker listener if it authenticates, and otherwise empty.
	PeerListener string
}

// Server answers the requests of one broker.
type Server struct {
	Services
	nodeID int32
	// apis is the table, indexed by key.
	apis     []*api
	guard    *access.Guard
	witness  *witness.Witness
	sessions *fetchSessions
	meter    quota.Meter
	// produces and fetches recycle the exchanges of those APIs.
	produces, fetches sync.Pool
	connectionOrder   connectionOrder
}

// NewServer returns a Server.
func NewServer(services Services) *Server {
	settings := services.Settings()
	return &Server{
		Services: services,
		guard: &access.Guard{
			Authorizer: access.NewAuthorizer(settings), PeerListener: services.PeerListener,
			Image: services.Metadata.Image, Settings: services.Settings, Denials: lograte.New(services.Logger), Recorder: services.Recorder,
		},
		witness:         &witness.Witness{Recorder: services.Recorder, Image: services.Metadata.Image, Replicas: services.Replicas},
		nodeID:          settings.NodeID(),
		apis:            indexByKey(table()),
		sessions:        newFetchSessions(settings),
		connectionOrder: connectionOrder{seed: maphash.MakeSeed()},
	}
}
