package localcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func planOf(t *testing.T, count int, pairs ...string) (Plan, error) {
	t.Helper()
	values := map[string]string{"listeners": "PLAINTEXT://localhost:0"}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = pairs[i+1]
	}
	settings, err := config.Resolve(config.Layer{Values: values})
	if err != nil {
		t.Fatal(err)
	}
	return NewPlan(count, settings)
}

func start(t *testing.T, count int, pairs ...string) (*Cluster, error) {
	t.Helper()
	plan, err := planOf(t, count, pairs...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return Start(ctx, plan, Options{})
}

func TestAClusterReplicatesAndComesBackWithItsData(t *testing.T) {
	dataDir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for life := range 2 {
		cluster, err := start(t, 3, "log.dirs", dataDir, "minnow.topics", "orders:1:3")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cluster.Close() })
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		for _, seed := range client.SeedBrokers() {
			response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, seed)
			if err != nil || len(response.Brokers) != 3 || len(response.Topics) != 1 || len(response.Topics[0].Partitions[0].Replicas) != 3 {
				t.Fatalf("life %d: %+v, %v", life, response, err)
			}
		}
		record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).First()
		if err != nil || record.Offset != int64(life) {
			t.Fatalf("life %d: offset %d, %v", life, record.Offset, err)
		}
		if err := cluster.Close(); err != nil {
			t.Fatal(err)
		}
		<-cluster.Done()
	}
	if _, err := start(t, 2, "log.dirs", dataDir); err == nil || !strings.Contains(err.Error(), `holds "broker-1-of-3"`) {
		t.Errorf("at another size: %v", err)
	}
}

func TestOneBrokerThatCannotStartStopsAll(t *testing.T) {
	dataDir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dataDir, "broker-2-of-3"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := start(t, 3, "log.dirs", dataDir); err == nil || !strings.HasPrefix(err.Error(), "broker 2: ") {
		t.Errorf("got %v", err)
	}
}

func TestATakenPortTouchesNoData(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	dataDir := t.TempDir()
	_, err = start(t, 3, "log.dirs", dataDir, "minnow.listen", fmt.Sprint("127.0.0.1:", taken.Addr().(*net.TCPAddr).Port-1))
	if entries, _ := os.ReadDir(dataDir); err == nil || !strings.Contains(err.Error(), "is in use") || len(entries) > 0 {
		t.Errorf("got %v, and the data directory holds %v", err, entries)
	}
}

func TestAdvertisedPortsAreConsecutive(t *testing.T) {
	plan, err := planOf(t, 2, "minnow.advertise", "kafka:19092", "log.dirs", "data", "num.partitions", "5")
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{plan: plan, options: Options{Listen: listenOnSystem}, links: newLinks(nil)}
	if err := c.createMembers(t.Context()); err != nil {
		t.Fatal(err)
	}
	for i, m := range c.members {
		defer m.ports.close()
		s := m.settings
		if l := s.Listeners()[0]; l.AdvertisedHost != "kafka" || l.AdvertisedPort != 19092+i || int(s.NodeID()) != i+1 || len(s.Voters()) != 2 ||
			config.Profile.Get(s) != "dev" || config.NumPartitions.Get(s) != 5 || s.DataDir() != filepath.Join("data", fmt.Sprintf("broker-%d-of-2", i+1)) {
			t.Errorf("broker %d has %v", i+1, s.Static())
		}
	}
}

func TestAnImpossiblePlanIsRefused(t *testing.T) {
	for _, test := range []struct {
		count int
		pairs []string
		want  string
	}{
		{0, nil, "from 1 to 15 brokers"},
		{16, nil, "from 1 to 15 brokers"},
		{3, []string{"node.id", "2"}, "ids from 1"},
		{3, []string{"listeners", "A://:1,B://:2"}, "one listener for clients"},
		{3, []string{"minnow.listen", ":65534"}, "there are not 3 ports"},
	} {
		if _, err := planOf(t, test.count, test.pairs...); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestAClusterThatAsksForALoginReplicates(t *testing.T) {
	cluster, err := start(t, 3, "minnow.ephemeral", "true", "minnow.users", "a:b", "minnow.topics", "orders:1:3", "min.insync.replicas", "3")
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.SASL(plain.Auth{User: "a", Pass: "b"}.AsMechanism()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}
