package fresh

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/minnowtest"
)

func TestRoundTrip(t *testing.T) {
	cluster := minnowtest.Start(t, minnowtest.WithTopic("greetings", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	if got := cluster.Records("greetings"); len(got) != 1 || string(got[0].Value) != "hello" {
		t.Errorf("got %v", got)
	}
}
