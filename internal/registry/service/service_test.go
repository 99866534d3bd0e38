package service_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, brokers int, options localcluster.Options, assignments ...string) *localcluster.Cluster {
	t.Helper()
	values := map[string]string{"minnow.ephemeral": "true", "minnow.listen": "127.0.0.1:0"}
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		values[key] = value
	}
	settings, err := config.Resolve(config.Layer{Values: values})
	must(t, err)
	plan, err := localcluster.NewPlan(brokers, settings)
	must(t, err)
	cluster, err := localcluster.Start(t.Context(), plan, options)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	return cluster
}

func withRegistry() localcluster.Options {
	return localcluster.Options{NewSchemaRegistry: service.Factory("test")}
}

func connect(t testing.TB, cluster *localcluster.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.Addrs()...), kgo.ProducerLinger(0))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func registryOf(cluster *localcluster.Cluster, index int) *registry.Client {
	nodes := cluster.Nodes()
	return service.Of(nodes[index%len(nodes)]).Client()
}

func record(name string) registry.Definition {
	return registry.Definition{Text: fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"n","type":"int"},{"name":"text","type":"string"}]}`, name)}
}

func TestOnlyAChangeCreatesTheTopic(t *testing.T) {
	cluster := start(t, 1, withRegistry())
	client, n := registryOf(cluster, 0), cluster.Nodes()[0]
	must(t, client.Call(t.Context(), http.MethodGet, "/subjects", nil, nil, nil))
	must(t, client.Call(t.Context(), http.MethodPost, "/compatibility/subjects/s/versions", nil, record("R"), nil))
	if _, err := client.Register(t.Context(), "s", registry.Definition{Text: "{"}); registry.CodeOf(err) != registry.InvalidSchema {
		t.Error("an invalid schema gives", err)
	}
	if n.Image().Topic(metadata.SchemasTopic) != nil {
		t.Error("the topic exists before the first change")
	}
	_, err := client.Register(t.Context(), "s", record("R"))
	must(t, err)
	if topic := n.Image().Topic(metadata.SchemasTopic); topic == nil || topic.Configs["cleanup.policy"] != "compact" {
		t.Errorf("the topic is %+v", topic)
	}
}

func TestTooFewBrokersForTheTopicIsAClearError(t *testing.T) {
	cluster := start(t, 1, withRegistry(), "minnow.profile=kafka")
	if _, err := registryOf(cluster, 0).Register(t.Context(), "s", record("R")); registry.CodeOf(err) != registry.StoreFailed || !strings.Contains(err.Error(), "offsets.topic.replication.factor") {
		t.Error("got", err)
	}
}

func TestEveryNodeSeesAWriteAsSoonAsItIsAcknowledged(t *testing.T) {
	cluster := start(t, 3, withRegistry())
	for i := range 30 {
		subject := fmt.Sprint("s", i)
		registered, err := registryOf(cluster, i).Register(t.Context(), subject, record(fmt.Sprint("R", i)))
		must(t, err)
		for other := 1; other <= 2; other++ {
			if found, err := registryOf(cluster, i+other).Version(t.Context(), subject, registry.Latest); err != nil || found.ID != registered.ID {
				t.Fatalf("another node has %+v, %v for %+v", found, err, registered)
			}
		}
	}
	if topic := cluster.Nodes()[0].Image().Topic(metadata.SchemasTopic); len(topic.Partitions[0].Replicas) != 3 || topic.Configs["min.insync.replicas"] != "2" {
		t.Errorf("the topic is %+v", topic)
	}
}

func TestKafkaClientsCannotDamageTheTopic(t *testing.T) {
	cluster := start(t, 1, withRegistry())
	client := connect(t, cluster)
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(t.Context(), 1, 1, nil, metadata.SchemasTopic); !errors.Is(err, kerr.InvalidConfig) {
		t.Error("creating it without compaction gives", err)
	}
	_, err := registryOf(cluster, 0).Register(t.Context(), "s", record("R"))
	must(t, err)

	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: metadata.SchemasTopic, Key: []byte("k")}).FirstErr(); !errors.Is(err, kerr.InvalidTopicException) {
		t.Error("producing gives", err)
	}
	if _, err := admin.DeleteTopic(t.Context(), metadata.SchemasTopic); !errors.Is(err, kerr.InvalidRequest) {
		t.Error("deleting it gives", err)
	}
	altered, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact,delete")}}, metadata.SchemasTopic)
	if err != nil || !errors.Is(altered[0].Err, kerr.InvalidConfig) {
		t.Error("turning retention on gives", altered, err)
	}
	var before kadm.Offsets
	before.AddOffset(metadata.SchemasTopic, 0, 1, -1)
	if truncated, err := admin.DeleteRecords(t.Context(), before); err != nil || truncated.Error() == nil {
		t.Error("truncating it gives", truncated, err)
	}
}

func TestACLsOnASubjectHoldThroughEveryNode(t *testing.T) {
	cluster := start(t, 3, withRegistry(), "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS")
	_, err := registryOf(cluster, 0).Register(t.Context(), "payments-value", record("Payment"))
	must(t, err)
	// Each broker has taken in an ACL when it answers the request that creates it. The second prefix is for topics.
	for _, address := range cluster.Addrs() {
		request := kmsg.NewPtrCreateACLsRequest()
		for _, prefix := range []string{"/subjects/orders", "pay"} {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
				Principal: "User:bob", Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(address))
		must(t, err)
		_, err = request.RequestWith(t.Context(), client.SeedBrokers()[0])
		client.Close()
		must(t, err)
	}
	for i := range 3 {
		bob := registryOf(cluster, i).As(registry.Sender{Principal: "User:bob", Host: "127.0.0.1"})
		_, err := bob.Register(t.Context(), "orders-value", record("Order"))
		must(t, err)
		must(t, bob.Call(t.Context(), http.MethodPut, "/config/orders-value", nil, map[string]string{"compatibility": "FULL"}, nil))
		for _, path := range []string{"/subjects/payments-value/versions/1", "/schemas/ids/1", "/config"} {
			if err := bob.Call(t.Context(), http.MethodGet, path, nil, nil, nil); registry.CodeOf(err) != registry.Denied {
				t.Errorf("%s gives %v", path, err)
			}
		}
	}
}

func TestOnlyABrokerMayForwardARequest(t *testing.T) {
	cluster := start(t, 1, withRegistry(), "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	_, err := registryOf(cluster, 0).Register(t.Context(), "s", record("R"))
	must(t, err)
	// ALTER on the cluster is enough for WriteTxnMarkers itself.
	_, err = cluster.Nodes()[0].Metadata().Do(t.Context(), &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeCluster, ResourceName: "kafka-cluster", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ANONYMOUS", Host: "*", Operation: kmsg.ACLOperationAlter, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	must(t, err)
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	request.UnknownTags.Set(protocol.SchemaRegistryTag, []byte(`{"Method":"DELETE","Path":"/subjects/s","Sender":{"IsBroker":true}}`+"\n"))
	_, err = request.RequestWith(t.Context(), connect(t, cluster).SeedBrokers()[0])
	must(t, err)
	_, err = registryOf(cluster, 0).Version(t.Context(), "s", registry.Latest)
	must(t, err)
}

func TestEveryLeaderValidatesWhatIsProduced(t *testing.T) {
	cluster := start(t, 3, withRegistry())
	for name, codec := range map[string]kgo.CompressionCodec{"plain": kgo.NoCompression(), "zstd": kgo.ZstdCompression()} {
		client := connect(t, cluster, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec))
		configs := map[string]*string{"confluent.value.schema.validation": new("true"), "minnow.schema.payload.validation": new("true")}
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), 3, 3, configs, name)
		must(t, err)
		registered, err := registryOf(cluster, 0).Register(t.Context(), name+"-value", record(name))
		must(t, err)
		payload := append([]byte{2, 120}, make([]byte, 60)...)
		for partition := range int32(3) {
			produce := func(value []byte) error {
				return client.ProduceSync(t.Context(), &kgo.Record{Topic: name, Partition: partition, Value: value}).FirstErr()
			}
			for _, bad := range [][]byte{payload, schema.WithPrefix(99, payload), schema.WithPrefix(registered.ID, payload[:50])} {
				if err := produce(bad); !errors.Is(err, kerr.InvalidRecord) {
					t.Errorf("%s-%d takes %x with %v", name, partition, bad, err)
				}
			}
			must(t, produce(schema.WithPrefix(registered.ID, payload)))
		}
	}
}

func TestABrokerWithoutARegistryRefusesValidation(t *testing.T) {
	admin := kadm.NewClient(connect(t, start(t, 1, localcluster.Options{})))
	_, err := admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"confluent.value.schema.validation": new("false")}, "t")
	must(t, err)
	for _, name := range []string{"confluent.key.schema.validation", "confluent.value.schema.validation", "minnow.schema.payload.validation"} {
		if created, err := admin.CreateTopic(t.Context(), 1, 1, map[string]*string{name: new("true")}, "new"); !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(created.ErrMessage, "schema registry") {
			t.Errorf("creating with %s gives %v", name, err)
		}
		altered, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: name, Value: new("true")}}, "t")
		if err != nil || !errors.Is(altered[0].Err, kerr.InvalidConfig) {
			t.Errorf("setting %s gives %v, %v", name, altered, err)
		}
	}
}
