package httpapi

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/minnow/minnow/log/datadir"
)

func TestLossesAreSeenByTopicAndAcknowledgedWithAlterOnTheCluster(t *testing.T) {
	e := start(t, withACLs()...)
	root, alice := e.admin(), e.alice()
	allow := func(operation, resourceType, name string) {
		root.ok("POST /api/v1/acls", fmt.Sprintf(
			`{"acls": [{"principal": "User:alice", "operation": %q, "resourceType": %q, "resourceName": %q}]}`, operation, resourceType, name))
	}
	err := e.node().Replicas().Dir.Losses().Record(
		datadir.Loss{Topic: "open", First: 3, Last: 4, Cause: datadir.LossQuarantine},
		datadir.Loss{Topic: "secret", First: 7, Last: datadir.UnknownOffset, Cause: datadir.LossUncleanElection})
	if err != nil {
		t.Fatal(err)
	}
	id := root.ok("GET /api/v1/losses").has("losses.0.topic", "open", "losses.0.first", "3", "losses.1.last", "-1").at("losses.0.id")
	alice.ok("GET /api/v1/cluster/health").has("status", "healthy")
	allow("describe", "topic", "open")
	alice.ok("GET /api/v1/cluster/health").has("status", "degraded", "losses.*.topic", "[open]")

	acknowledgement := fmt.Sprintf(`{"ids": [%q]}`, id)
	allow("describe", "cluster", "kafka-cluster")
	alice.call("POST /api/v1/losses/acknowledge", acknowledgement).fails(http.StatusForbidden, "CLUSTER_AUTHORIZATION_FAILED")
	allow("alter", "cluster", "kafka-cluster")
	alice.call("POST /api/v1/losses/acknowledge", fmt.Sprintf(`{"ids": [%q, "typo"]}`, id)).fails(http.StatusNotFound, "RESOURCE_NOT_FOUND", "typo")
	alice.ok("GET /api/v1/losses").has("losses.*.topic", "[open secret]")
	for range 2 {
		alice.ok("POST /api/v1/losses/acknowledge", acknowledgement)
		alice.ok("GET /api/v1/losses").has("losses.*.topic", "[secret]")
	}
}
