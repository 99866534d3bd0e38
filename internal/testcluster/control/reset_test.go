package control

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantTimeout(t *testing.T, control string, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Reason != TimedOut {
		t.Errorf("%s returned %v, want a timeout", control, err)
	}
}

func start(t *testing.T) (context.Context, *Controls) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	settings, err := config.Resolve(config.Layer{Values: map[string]string{string(config.Ephemeral): "true", string(config.Listen): "127.0.0.1:0"}})
	must(t, err)
	plan, err := localcluster.NewPlan(3, settings)
	must(t, err)
	cluster, err := localcluster.Start(ctx, plan, localcluster.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	controls, err := New(cluster)
	must(t, err)
	return ctx, controls
}

func TestAControlThatGivesUpBeforeItBeginsDoesNothing(t *testing.T) {
	ctx, c := start(t)
	must(t, c.CreateTopic(ctx, "kept", 1, nil))
	must(t, c.lock(ctx))
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	tryAll := func() {
		wantTimeout(t, "Reset", c.Reset(brief, nil))
		wantTimeout(t, "Kill", c.Kill(brief, 1))
		wantTimeout(t, "Advance", c.Advance(brief, time.Hour))
		_, err := c.MoveLeader(brief, "kept", 0, nil)
		wantTimeout(t, "MoveLeader", err)
	}
	tryAll()
	c.unlock()
	tryAll()
	if _, err := c.topic("kept"); err != nil || len(c.cluster.Nodes()) != 3 {
		t.Errorf("%d brokers run, and the topic gives %v", len(c.cluster.Nodes()), err)
	}
}

func TestAResetOutlivesItsCaller(t *testing.T) {
	ctx, c := start(t)
	caller, giveUp := context.WithCancel(ctx)
	gone := make(chan struct{})
	err := c.Reset(caller, func(ctx context.Context) error {
		giveUp()
		<-gone
		return c.CreateTopic(ctx, "prepared", 1, nil)
	})
	close(gone)
	wantTimeout(t, "Reset", err)
	must(t, c.lock(ctx))
	_, err = c.topic("prepared")
	must(t, err)
	if faults := c.Faults(); len(faults) > 0 {
		t.Errorf("the reset has left %d faults", len(faults))
	}
}

func TestAClientCannotGetAheadOfAReset(t *testing.T) {
	ctx, c := start(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.cluster.Addrs()...), kgo.DisableClientMetrics())
	must(t, err)
	defer client.Close()
	var response *kmsg.MetadataResponse
	answered := make(chan error, 1)
	must(t, c.Reset(ctx, func(resetting context.Context) error {
		go func() {
			request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}}
			var err error
			response, err = request.RequestWith(ctx, client)
			answered <- err
		}()
		if err := c.WaitHits(ctx, c.Faults()[0], 1); err != nil {
			return err
		}
		return c.CreateTopic(resetting, "orders", 5, nil)
	}))
	must(t, <-answered)
	if got := len(response.Topics[0].Partitions); got != 5 {
		t.Errorf("the client sees %d partitions, want 5", got)
	}
}
