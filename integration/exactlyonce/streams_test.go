package exactlyonce

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// testdata/ViewCounter.java says what the application does. Views flow in all the time, so that each kill finds it in
// the middle of a transaction.
func TestStreamsIsExactWhileItAndTheBrokerAreKilled(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, nil)
	for _, topic := range []string{"users", "views", "located", "counts"} {
		broker.CreateTopic(t, topic, 2, nil)
	}
	stateDir := t.TempDir()
	settings := harness.Properties{
		"bootstrap.servers":    broker.Address,
		"application.id":       "view-counter",
		"processing.guarantee": "exactly_once_v2",
		"state.dir":            stateDir,
		// A static member takes its forerunner's place without waiting for a session timeout.
		"group.instance.id": "only",
		// Without a cache every single count is written, so none can be wrong unnoticed.
		"statestore.cache.max.bytes":    "0",
		"repartition.purge.interval.ms": "1000",
	}.File(t)
	classes := []string{harness.CompileJava(t, "testdata/ViewCounter.java")}
	start := func() *harness.Process { return harness.Start(t, harness.Java(t, classes, "ViewCounter", settings)) }

	feed := startViewFeed(t, broker)
	counts := follow(t, broker, "counts")
	application := start()
	awaitProgress := func() { counts.await(application, counts.count()+100) }
	for range harness.Size(3, 15) {
		awaitProgress()
		broker.Restart()
		awaitProgress()
		application.Kill()

		// The stores go, and the process id beside them stays: with it the next run fences this one's transaction.
		tasks, err := filepath.Glob(filepath.Join(stateDir, "view-counter", "*_*"))
		harness.Must(t, err)
		for _, task := range tasks {
			harness.Must(t, os.RemoveAll(task))
		}
		application = start()
		application.AwaitLine("restored counts ")
	}
	awaitProgress()
	counts.await(application, feed.Stop())

	requireViewCounts(t, counts.records, feed.counts)
	requireViewCounts(t, broker.ReadCommitted(t, "counts"), feed.counts)
	unseen := maps.Clone(feed.regions)
	for _, record := range broker.ReadCommitted(t, "located") {
		view := string(record.Key)
		if unseen[view] != string(record.Value) {
			t.Fatalf("%s is located in %s, and its region is %q: it is wrong or a duplicate", view, record.Value, feed.regions[view])
		}
		delete(unseen, view)
	}
	if len(unseen) > 0 {
		t.Errorf("these views are not located: %v", slices.Sorted(maps.Keys(unseen)))
	}
	t.Logf("%d views in %d windows", len(feed.regions), len(feed.counts))
}

// requireViewCounts fails unless each window was counted up from 1 to its number of views, step by step.
func requireViewCounts(t *testing.T, records []*kgo.Record, want map[string]int) {
	t.Helper()
	windows := map[string][]string{}
	for _, record := range records {
		windows[string(record.Key)] = append(windows[string(record.Key)], string(record.Value))
	}
	got := map[string]int{}
	for window, values := range windows {
		requireCounting(t, window, values, 1)
		got[window] = len(values)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the counts are\n%v\nwant\n%v", got, want)
	}
}

// viewFeed produces views until it is stopped. After that, its maps hold what the application must make of them.
type viewFeed struct {
	*harness.Feed

	regions map[string]string // by view
	counts  map[string]int    // by region and window
}

func startViewFeed(t *testing.T, broker *harness.Broker) *viewFeed {
	t.Helper()
	const users, regions = 50, 7
	user := func(number int) []byte { return fmt.Append(nil, "user-", number%users) }
	region := func(number int) string { return fmt.Sprint("region-", number%users%regions) }

	// The users are older than every view, so the join sees them first.
	client, origin := broker.Client(t), time.Now().Add(-time.Hour)
	for number := range users {
		record := &kgo.Record{Topic: "users", Key: user(number), Value: []byte(region(number)), Timestamp: origin.Add(-time.Hour)}
		harness.Must(t, client.ProduceSync(harness.Context(t), record).FirstErr())
	}

	feed := &viewFeed{regions: map[string]string{}, counts: map[string]int{}}
	feed.Feed = broker.StartFeed(t, func(number int) *kgo.Record {
		view := fmt.Sprint("view-", number)
		at := origin.Add(time.Duration(number%3000) * 100 * time.Millisecond) // Five minutes, again and again.
		feed.regions[view] = region(number)
		feed.counts[fmt.Sprint(region(number), "@", at.Truncate(time.Minute).UnixMilli())]++
		return &kgo.Record{Topic: "views", Partition: int32(number % 2), Key: []byte(view), Value: user(number), Timestamp: at}
	})
	return feed
}
