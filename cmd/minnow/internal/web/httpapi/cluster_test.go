package httpapi

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/protocol"
)

// startCluster returns the endpoint of the first of three brokers, which reaches the others over the network.
func startCluster(t *testing.T, pairs ...string) (endpoint, []*node.Node) {
	t.Helper()
	settings := resolve(t, pairs...)
	e := listenOnly(t, settings)
	plan, err := localcluster.NewPlan(3, settings)
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := localcluster.Start(t.Context(), plan, localcluster.Options{Logger: e.logger()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Close() })
	e.serve(cluster.Nodes()[0])
	return e, cluster.Nodes()
}

func TestOtherBrokersJudgeTheCallerAndNotTheBrokerThatAsks(t *testing.T) {
	e, nodes := startCluster(t, withACLs("minnow.topics", "t:3:1")...)
	root, alice := e.admin(), e.alice()
	allow := func(operation, host string) {
		root.ok("POST /api/v1/acls", fmt.Sprintf(
			`{"acls": [{"principal": "User:alice", "operation": %q, "resourceType": "topic", "resourceName": "t", "host": %q}]}`, operation, host))
	}
	root.ok("POST /api/v1/topics/t/records", `{"records": [{"partition": 0, "value": "a"}, {"partition": 1, "value": "b"}, {"partition": 2, "value": "c"}]}`)
	allow("describe", "*")
	nodetest.Eventually(t, "every broker lets alice describe", func() bool { return alice.call("GET /api/v1/topics/t").at("records") == "3" })
	for partition := range 3 {
		alice.call(fmt.Sprint("GET /api/v1/topics/t/records?partitions=", partition)).fails(403, "TOPIC_AUTHORIZATION_FAILED")
	}

	// The caller's address counts too, not that of the broker between.
	allow("read", "192.0.2.1")
	from := func(host string) (scanned int64) {
		client, err := connect(Requester{Principal: "User:alice", Host: host, Node: nodes[0]})
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		page, _ := client.Records(t.Context(), admin.PageQuery{Selection: admin.Selection{Topic: "t"}})
		return page.Scanned
	}
	nodetest.Eventually(t, "alice reads from her address", func() bool { return from("192.0.2.1") == 3 })
	if from("127.0.0.1") != 0 {
		t.Error("alice reads from another address")
	}

	if _, err := nodes[0].DialAs(t.Context(), e.server.Addr(), "User:alice", "127.0.0.1"); err == nil || !strings.Contains(err.Error(), "no broker") {
		t.Error("dialling what is no broker:", err)
	}
}

func TestABrokerWithoutAQuorumIsAliveButNotReady(t *testing.T) {
	e, nodes := startCluster(t, "controlled.shutdown.enable", "false")
	nodetest.Eventually(t, "the broker is ready", func() bool { return e.call("GET /readyz").at("status") == "ok" })
	for _, other := range nodes[1:] {
		_ = other.Close()
	}
	nodetest.Eventually(t, "the broker is not ready", func() bool { return !isReady(nodes[0]) })
	e.call("GET /readyz").fails(503, "UNAVAILABLE", "without a controller")
	e.ok("GET /healthz")
}

func TestOnlyABrokerMayActForAnother(t *testing.T) {
	actAsAdmin := func(address, user, password string) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if user != "" {
			logInWithPlain(t, conn, user, password)
		}
		return api.ActAs(conn, "User:admin", "127.0.0.1")
	}
	guarded := start(t, withACLs()...).node().Addr()
	if byAdmin, byAlice := actAsAdmin(guarded, "admin", "admin-secret"), actAsAdmin(guarded, "alice", "alice,=:secret"); byAdmin != nil || byAlice == nil {
		t.Errorf("admin got %v, and alice %v", byAdmin, byAlice)
	}
	open := start(t, "minnow.listen", "", "listeners", "IN://127.0.0.1:0,OUT://127.0.0.1:0",
		"listener.security.protocol.map", "IN:PLAINTEXT,OUT:PLAINTEXT", "inter.broker.listener.name", "IN").node().Addrs()
	if between, outside := actAsAdmin(open[0], "", ""), actAsAdmin(open[1], "", ""); between != nil || outside == nil {
		t.Errorf("the listener between brokers gave %v, and the other %v", between, outside)
	}
}

func logInWithPlain(t *testing.T, conn net.Conn, user, password string) {
	t.Helper()
	for _, request := range []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)},
	} {
		_, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0))
		if err == nil {
			_, err = protocol.ReadFrame(conn, 1<<10)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestABrokerIsDrainedAndFilledAgain(t *testing.T) {
	e, _ := startCluster(t, "minnow.topics", "t:3:1")
	e.call("POST /api/v1/cluster/drain").fails(400, "INVALID_REQUEST", "brokers")
	e.ok("POST /api/v1/cluster/drain", `{"brokers": [3], "dryRun": true}`).has("moves.*.from", "[[3]]")
	e.ok("GET /api/v1/cluster").has("brokers.*.replicas", "[1 1 1]")
	e.ok("POST /api/v1/cluster/drain", `{"brokers": [3], "throttleBytesPerSecond": 1000000}`)
	nodetest.Eventually(t, "broker 3 is empty", func() bool { return e.ok("GET /api/v1/cluster").at("brokers.2.replicas") == "0" })
	e.ok("POST /api/v1/cluster/rebalance").has("brokers.*.replicasAfter", "[1 1 1]")
	nodetest.Eventually(t, "broker 3 has a replica", func() bool { return e.ok("GET /api/v1/cluster").at("brokers.2.replicas") == "1" })
}

func TestClosingCallsOffADrainAndTakesBackItsThrottle(t *testing.T) {
	e, nodes := startCluster(t, "minnow.topics", "t:3:1", "replica.fetch.max.bytes", "1024")
	for range 4 {
		for partition := range 3 {
			e.ok("POST /api/v1/topics/t/records", fmt.Sprintf(`{"records": [{"partition": %d, "value": %q}]}`, partition, strings.Repeat("a", 100_000)))
		}
	}
	client, err := connect(Requester{Principal: "User:ANONYMOUS", Host: "127.0.0.1", Node: nodes[0]})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	isMoving := func() bool {
		cluster, err := client.Cluster(t.Context())
		return err != nil || cluster.Moving == nil || *cluster.Moving > 0
	}
	var request sync.WaitGroup
	request.Go(func() {
		if response, err := e.client.Post(e.base+"/api/v1/cluster/drain", "", strings.NewReader(`{"brokers": [3], "throttleBytesPerSecond": 1}`)); err == nil {
			_ = response.Body.Close()
		}
	})
	nodetest.Eventually(t, "a replica is moving", isMoving)
	e.server.Close()
	request.Wait()
	nodetest.Eventually(t, "neither a move nor a throttle is left", func() bool { return !isMoving() && len(nodes[0].Image().BrokerConfigs(3)) == 0 })
	if cluster, err := client.Cluster(t.Context()); err != nil || cluster.Brokers[2].Replicas != 1 {
		t.Errorf("the replica has moved after all: %+v, %v", cluster.Brokers, err)
	}
}

func TestAControllerHasHealthAndGuardedRoutesButNoAPI(t *testing.T) {
	e := start(t, "minnow.listen", "", "minnow.users", twoUsers, "process.roles", "controller", "node.id", "1", "controller.listener.names", "CONTROLLER",
		"listeners", "CONTROLLER://127.0.0.1:0", "controller.quorum.voters", "1@127.0.0.1:9093")
	e.ok("GET /readyz")
	e.call("GET /who").fails(401, "LOGIN_REQUIRED")
	e.alice().call("GET /who").fails(401, "LOGIN_FAILED")
	e.admin().ok("GET /who").has("principal", "User:admin")
	e.admin().call("GET /api/v1/topics").fails(501, "UNSUPPORTED", "only a controller")
}
