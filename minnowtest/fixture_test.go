package minnowtest_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/minnowtest"
)

const waitTimeout = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// connect returns a client that retries at once, and is closed with the test.
func connect(t minnowtest.TB, kafka *minnowtest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(kafka.Addrs()...), kgo.Dialer(kafka.Dial), kgo.MetadataMinAge(10 * time.Millisecond), kgo.ProducerLinger(0),
		kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }), kgo.AlwaysRetryEOF(), kgo.DisableClientMetrics(),
		kgo.FetchMaxWait(100 * time.Millisecond), kgo.HeartbeatInterval(20 * time.Millisecond),
	}, options...)...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(client.Close)
	return client
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t testing.TB, client *kgo.Client, topic, value string) error {
	return client.ProduceSync(bounded(t), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr()
}

// once sends one request to one broker, with no retry. The client is new, because franz-go reports a closed connection
// before it drops it, and would fail a next request without sending it.
func once(t testing.TB, kafka *minnowtest.Cluster, broker int, request kmsg.Request) (kmsg.Response, error) {
	return connect(t, kafka).Broker(broker).Request(bounded(t), request)
}

func nameOf(code int16) string {
	if code == 0 {
		return "NONE"
	}
	return kerr.TypedErrorForCode(code).Message
}

func value(text string) minnowtest.Record { return minnowtest.Record{Value: []byte(text)} }

func wantValues(t testing.TB, records []minnowtest.Record, want ...string) {
	t.Helper()
	var got []string
	for _, record := range records {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the topic has %q, want %q", got, want)
	}
}

// member runs a member of a group, which hands each record to work and then commits.
func member(t *testing.T, kafka *minnowtest.Cluster, group, topic string, work func(*kgo.Record), options ...kgo.Opt) {
	client := connect(t, kafka, append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, options...)...)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; {
			records := client.PollFetches(ctx).Records()
			for _, record := range records {
				work(record)
			}
			// A refused commit has its records delivered again, or is covered by the next.
			_ = client.CommitRecords(ctx, records...)
		}
	})
}

func ignore(*kgo.Record) {}

// recorder is a TB that keeps its failures for a test to look at.
type recorder struct {
	mu       sync.Mutex
	output   strings.Builder
	failed   bool
	cleanups []func()
}

func (r *recorder) Helper()          {}
func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Failed() bool     { return r.failed }

func (r *recorder) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.output, format+"\n", args...)
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *recorder) end() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// failure returns what a call failed its test with.
func (r *recorder) failure(call func()) string {
	r.output.Reset()
	var calling sync.WaitGroup
	calling.Go(call)
	calling.Wait()
	return r.output.String()
}

// failing is a cluster whose failures are expected.
type failing struct {
	*minnowtest.Cluster
	t        *testing.T
	recorder *recorder
}

func startFailing(t *testing.T, options ...minnowtest.Option) failing {
	t.Helper()
	f := failing{t: t, recorder: new(recorder)}
	t.Cleanup(f.recorder.end)
	if output := f.recorder.failure(func() { f.Cluster = minnowtest.Start(f.recorder, options...) }); output != "" {
		t.Fatal(output)
	}
	return f
}

// want checks that a call fails with a text or, if that is empty, that it does not fail.
func (f failing) want(text string, call func()) {
	f.t.Helper()
	if got := f.recorder.failure(call); !strings.Contains(got, text) || (got == "") != (text == "") {
		f.t.Errorf("the test failed with %q, want %q", got, text)
	}
}
