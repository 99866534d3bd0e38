package security

import (
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/minnow/minnow/integration/harness"
)

// Clients and brokers log in with SASL over TLS, and controllers with certificates. Each node is killed in turn.
func TestClusterWithEveryListenerSecured(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	settings := ca.brokerSettings()
	maps.Copy(settings, harness.Properties{
		"inter.broker.listener.name":               "BROKER",
		"listener.security.protocol.map":           "BROKER:SASL_SSL,CONTROLLER:SSL",
		"listener.name.controller.ssl.client.auth": "required",
		"sasl.enabled.mechanisms":                  "PLAIN",
		"sasl.mechanism.inter.broker.protocol":     "PLAIN",
		"listener.name.broker.plain.sasl.jaas.config": modules + `plain.PlainLoginModule required username="broker" password="broker-secret"` +
			` user_broker="broker-secret" user_admin="admin-secret";`,
		"authorizer.class.name": authorizer,
		"super.users":           "User:broker;User:admin",
		"min.insync.replicas":   "2",
	})
	overTLS := kgo.DialTLSConfig(ca.clientConfig())
	cluster := harness.StartCluster(t, 3, settings, overTLS, kgo.SASL(plain.Auth{User: "admin", Pass: "admin-secret"}.AsMechanism()))
	cluster.CreateTopic(t, topic, 3, nil)

	feed := cluster.StartFeed(t, func(number int) *kgo.Record { return &kgo.Record{Topic: topic, Partition: int32(number % 3)} })
	for _, node := range cluster.Nodes {
		feed.AwaitProgress()
		node.Kill()
		feed.AwaitProgress()
		node.Restart()
		cluster.AwaitHealthy()
	}
	if sent, stored := feed.Stop(), len(cluster.ReadCommitted(t, topic)); stored != sent {
		t.Errorf("%d records are stored, want %d", stored, sent)
	}

	for _, node := range cluster.Nodes {
		for name, options := range map[string][]kgo.Opt{"TLS": nil, "SASL": {overTLS}} {
			stranger := harness.Broker{Endpoint: harness.Endpoint{Address: node.Address, Options: options}}
			if _, err := stranger.Metadata(); err == nil {
				t.Errorf("node %d answers a client without %s", node.ID, name)
			}
		}
		// Under TLS 1.3 a client learns of the refusal when it first reads.
		connection, err := tls.Dial("tcp", cluster.ControllerAddress(node.ID), ca.clientConfig())
		if err == nil {
			_, err = io.ReadAll(connection)
			_ = connection.Close()
		}
		if _, refused := errors.AsType[*net.OpError](err); !refused {
			t.Errorf("a client without a certificate gets %v from controller %d, want a refusal", err, node.ID)
		}
	}
}
