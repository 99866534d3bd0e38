//go:build synctests

package doctor_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
)

const misadvertised = "advertised.listeners=PLAINTEXT://kafka:29092"

// resolving has a client know "kafka", as one in the broker's container network would.
func resolving(w *testCluster, machine string) kgo.Opt {
	process := w.Machine(machine)
	return kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return process.Dial(ctx, network, "node1:9092")
	})
}

func TestClientThatCannotReachTheAdvertisedAddressIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		options []kgo.Opt
		request string
	}{
		"producer":             {nil, `the leaders of topic "orders"`},
		"consumer":             {[]kgo.Opt{kgo.ConsumeTopics("orders")}, `the leaders of topic "orders"`},
		"consumer in a group":  {[]kgo.Opt{kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("billing")}, `the coordinator of group "billing"`},
		"transactional writer": {[]kgo.Opt{kgo.TransactionalID("till")}, `the coordinator of transactional id "till"`},
	} {
		t.Run(name, func(t *testing.T) {
			lone(t, func(w *testCluster) {
				client := w.Client("laptop", "app", c.options...)
				switch name {
				case "producer":
					client.Produce(w.T.Context(), &kgo.Record{Topic: "orders"}, nil)
				case "transactional writer":
					go func() { _, _, _ = client.ProducerID(w.T.Context()) }()
				}
				w.Wait(20 * time.Second)
				finding := expect(w, report.UnreachableAddress, `"app" on laptop`, "never came to kafka:29092", "node1:9092", c.request, "--advertise")
				if finding.ClientID != "app" || finding.Host != "laptop" {
					w.T.Errorf("it is about %q on %q", finding.ClientID, finding.Host)
				}
				for range 8 { // The client backs off.
					w.Wait(20 * time.Second)
					expect(w, report.UnreachableAddress)
				}

				w.Produce(w.Client("laptop", "fixed", resolving(w, "laptop")), "orders", 1)
				expectNothing(w, "once the host has got through")
			}, misadvertised, "minnow.topics=orders")
		})
	}
}

func TestUnreachableProducerIsNamedBesideClientsThatGetThroughUntilItIsLongGone(t *testing.T) {
	lone(t, func(w *testCluster) {
		neighbour := w.Client("container", "app", resolving(w, "container"))
		w.Produce(neighbour, "orders", 1)
		client := w.Client("laptop", "app")
		client.Produce(w.T.Context(), &kgo.Record{Topic: "orders"}, nil)
		w.Wait(20 * time.Second)
		client.Close()
		neighbour.Close()
		w.Wait(time.Minute)
		// Somebody looks into it with a tool of the same name.
		_, err := kadm.NewClient(w.Client("laptop", "app")).ListTopics(w.T.Context(), "orders")
		w.Must(err)
		w.Wait(8 * time.Minute)
		expect(w, report.UnreachableAddress, "on laptop")
		w.Wait(time.Minute + time.Second)
		expectNothing(w, "ten minutes after the client gave up")
	}, misadvertised, "minnow.topics=orders")
}

func TestCoordinatorThatAloneIsUnreachableIsNamed(t *testing.T) {
	trio(t, func(w *testCluster) {
		found := w.Admin().FindGroupCoordinators(w.T.Context(), "billing")["billing"]
		w.Must(found.Err)
		address, seed, laptop := found.Host+":9092", "node1:9092", w.Machine("laptop")
		if address == seed {
			seed = "node2:9092"
		}
		w.Client("laptop", "app", kgo.SeedBrokers(seed), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"),
			kgo.Dialer(func(ctx context.Context, network, to string) (net.Conn, error) {
				if to == address {
					return nil, &net.OpError{Op: "dial", Err: errors.New("no route")}
				}
				return laptop.Dial(ctx, network, to)
			}))
		w.Wait(20 * time.Second)
		expect(w, report.UnreachableAddress, "never came to "+address)
	}, "minnow.topics=orders:3:3")
}

// The address is one that none of these can reach, and nobody else is there.
func TestChecksThatOnlyTakeMetadataAreNotUnreachable(t *testing.T) {
	lone(t, func(w *testCluster) {
		ctx := w.T.Context()
		pinger, lister := w.Client("monitor", "pinger"), kadm.NewClient(w.Client("monitor", "lister", kgo.MetadataMinAge(10*time.Millisecond)))
		for range 20 {
			_ = pinger.Ping(ctx)
			_, err := lister.ListTopics(ctx)
			w.Must(err)

			// This is kcat -L -t, and then a librdkafka consumer that only lists topics.
			once := w.Client("monitor", "once")
			request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}, AllowAutoTopicCreation: true}
			for _, request := range []kmsg.Request{request, request, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"probe"}}} {
				_, err := once.SeedBrokers()[0].Request(ctx, request)
				w.Must(err)
			}
			once.Close()
			w.Wait(time.Second)
			expectNothing(w, "with only health checks")
		}
	}, misadvertised, "minnow.topics=orders")
}
