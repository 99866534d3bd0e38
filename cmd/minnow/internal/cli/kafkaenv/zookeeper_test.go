package kafkaenv

import (
	"fmt"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/config"
)

// resolve takes the lines of a properties file and variables, all separated by semicolons.
func resolve(t *testing.T, text string) (*config.Settings, []string) {
	t.Helper()
	file, environment := config.Layer{Source: "server.properties", Values: make(map[string]string)}, []string(nil)
	for entry := range strings.SplitSeq(text, ";") {
		if name, value, _ := strings.Cut(entry, "="); name != strings.ToUpper(name) {
			file.Values[name] = value
		} else {
			environment = append(environment, entry)
		}
	}
	var translation Translation
	var err error
	if environment != nil {
		if translation, err = Translate(Options{Environment: environment, Others: []config.Layer{file}}); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Resolve(append([]config.Layer{file}, translation.Layers...)...)
	if err != nil {
		t.Fatal(err)
	}
	return settings, environment
}

const zooKeeper = "KAFKA_ZOOKEEPER_CONNECT=zk:2181;"

func TestAMemberOfAZooKeeperClusterIsToldWhatToSet(t *testing.T) {
	for text, wants := range map[string][]string{
		zooKeeper + "KAFKA_BROKER_ID=2;KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka-2:9092": {
			"KAFKA_ZOOKEEPER_CONNECT with KAFKA_BROKER_ID=2 ", "remove KAFKA_ZOOKEEPER_CONNECT.",
			"set KAFKA_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9702 KAFKA_CONTROLLER_QUORUM_VOTERS=1@kafka-1:9701,2@kafka-2:9702,3@kafka-3:9703",
		},
		"KAFKA_CFG_ZOOKEEPER_CONNECT=zk;KAFKA_CFG_BROKER_ID=0;KAFKA_CFG_OFFSETS_TOPIC_REPLICATION_FACTOR=3;KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://k0.shop:1": {
			"KAFKA_CFG_OFFSETS_TOPIC_REPLICATION_FACTOR=3", "remove KAFKA_CFG_ZOOKEEPER_CONNECT.",
			"KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@k0.shop:9700,1@k1.shop:9701,2@k2.shop:9702",
		},
		"zookeeper.connect=localhost:2181;broker.id=2;listeners=PLAINTEXT://localhost:9094": {
			"remove zookeeper.connect.", "set listeners=PLAINTEXT://localhost:9094,CONTROLLER://:9702 controller.quorum.voters=1@localhost:9701,2@localhost:9702,",
		},
		zooKeeper + "KAFKA_ADVERTISED_HOST_NAME=kafka3":                    {"the host name kafka3", "KAFKA_NODE_ID=3 "},
		zooKeeper + "KAFKA_ADVERTISED_HOST_NAME=kafka-broker-2":            {"the host name kafka-broker-2", "=1@kafka-broker-1:"},
		zooKeeper + "KAFKA_CREATE_TOPICS=a:1:1,b:1:2":                      {"2 replicas of the topic b", "2@HOST-OF-BROKER-2:9702"},
		zooKeeper + "BROKER_ID_COMMAND=hostname":                           {"with BROKER_ID_COMMAND"},
		zooKeeper + "KAFKA_BROKER_ID=102":                                  {"=101@", ",103@"},
		zooKeeper + "KAFKA_DEFAULT_REPLICATION_FACTOR=5":                   {",5@"},
		zooKeeper + "KAFKA_MIN_INSYNC_REPLICAS=2":                          {"KAFKA_MIN_INSYNC_REPLICAS=2"},
		zooKeeper + "KAFKA_CONFLUENT_LICENSE_TOPIC_REPLICATION_FACTOR=3":   {"KAFKA_CONFLUENT_LICENSE_TOPIC_REPLICATION_FACTOR=3"},
		zooKeeper + "KAFKA_BROKER_ID=2;KAFKA_LISTENERS=SSL://broker2:9093": {"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:SSL,SSL:SSL"},
	} {
		got := fmt.Sprint(CheckZooKeeper(resolve(t, text)))
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s: want %q in %s", text, want, got)
			}
		}
	}
}

func TestASingleBrokerOrAQuorumMayNameAZooKeeper(t *testing.T) {
	for _, text := range []string{
		zooKeeper + "KAFKA_BROKER_ID=1;KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1;KAFKA_ADVERTISED_HOST_NAME=kafka1",
		zooKeeper + "KAFKA_BROKER_ID=1001",
		zooKeeper + "KAFKA_BROKER_ID=-1",
		zooKeeper + "KAFKA_ADVERTISED_HOST_NAME=192.168.99.102;KAFKA_CREATE_TOPICS=a:3:1",
		zooKeeper + "KAFKA_BROKER_ID=2;KAFKA_LISTENERS=PLAINTEXT://:1,CONTROLLER://:2;KAFKA_CONTROLLER_QUORUM_VOTERS=1@a:2,2@b:2",
		"zookeeper.connect=a:2181,b:2181,c:2181;broker.id=0",
		"KAFKA_ZOOKEEPER_CONNECT=;KAFKA_BROKER_ID=2;KAFKA_DEFAULT_REPLICATION_FACTOR=3",
	} {
		if err := CheckZooKeeper(resolve(t, text)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}
