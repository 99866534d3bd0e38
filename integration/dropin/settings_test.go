package dropin

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func TestTheVariablesOfEachImageStartABroker(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct {
		nodeID          int32
		dataDir, logged string
	}{
		"kraft":        {1, "/var/lib/kafka/data", "listener=HOST"},
		"zookeeper":    {1, "/var/lib/kafka/data", "so this broker runs alone: KAFKA_ZOOKEEPER_CONNECT"},
		"bitnami":      {0, "/bitnami/kafka/data", "ALLOW_PLAINTEXT_LISTENER"},
		"wurstmeister": {1, "/var/lib/kafka/data", "KAFKA_ZOOKEEPER_CONNECT"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i, variables := newImage(t), readFile(t, "testdata", name+".env")
			if name == "wurstmeister" {
				variables += "KAFKA_PORT=" + i.of(t, "9092")
			}
			container := i.start(variables)
			endpoint := i.published()
			exercise(t, endpoint)

			cluster, err := endpoint.Admin(t).Metadata(harness.Context(t))
			harness.Must(t, err)
			if self := cluster.Brokers[0]; self.NodeID != want.nodeID || fmt.Sprint(self.Host, ":", self.Port) != endpoint.Address {
				t.Errorf("the broker is %+v, want %d at %s", self, want.nodeID, endpoint.Address)
			}
			if name == "kraft" && cluster.Cluster != harness.ClusterID {
				t.Errorf("the cluster id is %s", cluster.Cluster)
			}
			if name == "wurstmeister" && (len(cluster.Topics["orders"].Partitions) != 3 || len(cluster.Topics["prices"].Partitions) != 1) {
				t.Errorf("the topics are %v", cluster.Topics.Names())
			}
			stopCleanly(t, container)
			wantText(t, container.Stderr(), want.logged)
			if files, _ := filepath.Glob(i.path(want.dataDir + "/*")); len(files) == 0 {
				t.Errorf("%s is empty", want.dataDir)
			}
		})
	}
}

func TestKafkasSampleFileStartsABrokerHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	sample := readFile(t, "testdata/server.properties")
	_, withoutComment, _ := strings.Cut(sample, "\n")
	continued := regexp.MustCompile(`(?m)^([^#\n]*?,)`).ReplaceAllString(sample, "$1\\\n    ")
	for name, content := range map[string]string{
		"as it is":                     sample,
		"byte order mark":              "\ufeff" + withoutComment,
		"CRLF":                         strings.ReplaceAll(sample, "\n", "\r\n"),
		"trailing spaces":              strings.ReplaceAll(sample, "\n", " \t \n"),
		"continuation lines":           continued,
		"continuation lines with CRLF": strings.ReplaceAll(continued, "\n", "\r\n"),
		"colons":                       strings.ReplaceAll(sample, "=", ": "),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			free, directory := ports{}, t.TempDir()
			content := strings.Replace(free.rewrite(t, content), "/tmp/kraft-combined-logs", filepath.Join(directory, "data"), 1)
			file := writeFile(t, filepath.Join(directory, "server.properties"), content)
			broker := harness.Start(t, exec.Command(harness.MinnowBinary(t), "--http", "off", "--config", file))
			if address := broker.AwaitLine("ready kafka="); address != "127.0.0.1:"+free.of(t, "9092") {
				t.Errorf("the broker is at %s", address)
			}
			exercise(t, &harness.Endpoint{Address: "localhost:" + free.of(t, "9092"), Replicas: 1})
			stopCleanly(t, broker)
			readFile(t, directory, "data", "minnow.lock")
		})
	}
}
