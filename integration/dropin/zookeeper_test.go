package dropin

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func TestAZooKeeperClusterIsRefusedAndItsAdviceWorks(t *testing.T) {
	t.Parallel()
	images, brokers := []*image{newImage(t), newImage(t), newImage(t)}, make([]*harness.Process, 3)
	variablesOf := func(index int) string {
		return fmt.Sprintf("KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181\nKAFKA_BROKER_ID=%d\nKAFKA_DEFAULT_REPLICATION_FACTOR=3\n"+
			"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka%[1]d:9092\n", index+1)
	}
	// These stand in for the network between the containers.
	hosts, controllerPorts, free := regexp.MustCompile(`kafka\d:`), regexp.MustCompile(`:970\d\b`), ports{}
	for index, i := range images {
		refusal := harness.Run(t, i.command(variablesOf(index)))
		_, advice, found := strings.Cut(refusal.Stderr, "For this one, set ")
		if refusal.ExitCode != 2 || !found {
			t.Fatalf("exit %d: %s", refusal.ExitCode, refusal.Stderr)
		}
		wantText(t, advice, "KAFKA_CONTROLLER_QUORUM_VOTERS=1@kafka1:9701,2@kafka2:9702,3@kafka3:9703")
		advice = controllerPorts.ReplaceAllStringFunc(advice, func(port string) string { return ":" + free.of(t, port) })
		brokers[index] = harness.Start(t, i.command(hosts.ReplaceAllString(variablesOf(index)+strings.ReplaceAll(advice, " ", "\n"), "127.0.0.1:")))
	}
	for _, broker := range brokers {
		awaitRunning(broker)
	}
	endpoint := images[0].published()
	endpoint.Replicas = 3
	exercise(t, endpoint)

	_, withoutZooKeeper, _ := strings.Cut(variablesOf(1), "\n")
	stopCleanly(t, newImage(t).start(withoutZooKeeper))
}
