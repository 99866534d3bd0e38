package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
	"github.com/minnow/minnow/internal/admin"
)

const workloadPartitions = 3

// workload is a cluster of three brokers, and the random things that are done to it.
type workload struct {
	*testing.T
	random    *rand.Rand
	service   *service
	topics    []string
	plain     *kgo.Client
	producers []*kgo.Client
	// groups has the topics that each group has committed in.
	groups map[string][]string
}

// counts has figures by names such as "orders", "orders/0", "billing", "billing:orders" and "billing:orders/0".
type counts map[string]int64

// TestEveryCountAndLagEqualsWhatAConsumerThenReads holds the commands, the JSON API and the metrics to one truth.
func TestEveryCountAndLagEqualsWhatAConsumerThenReads(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := startWorkload(t, seed)
			for round := range 3 {
				if round == 2 {
					w.must(w.service.cluster.Stop(2 + w.random.Int32N(2)))
				}
				for range 12 {
					w.step()
				}
				w.compare(round)
			}
		})
	}
}

func startWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{T: t, random: rand.New(rand.NewPCG(seed, 18)), topics: []string{"orders", "refunds"}, groups: make(map[string][]string)}
	flags, logger := serveflags.New(), slog.New(slog.DiscardHandler)
	w.must(flags.Parse(strings.Fields("--ephemeral --brokers 3 --listen 127.0.0.1:0 --http 127.0.0.1:0 --topic orders:3:3 --topic refunds:3:3 " +
		"--set offsets.topic.num.partitions=3 --set transaction.state.log.num.partitions=3 --set group.initial.rebalance.delay.ms=0")))
	settings, err := serveflags.Settings(flags, nil, logger)
	w.must(err)
	w.service, err = startService(t.Context(), cli.Process{}, flags, settings, logger)
	w.must(err)
	t.Cleanup(func() { _ = w.service.close() })
	w.plain = w.client()
	w.producers = []*kgo.Client{w.client(kgo.TransactionalID("first")), w.client(kgo.TransactionalID("second"))}
	return w
}

func (w *workload) must(err error) {
	if err != nil {
		w.Helper()
		w.Fatal(err)
	}
}

func (w *workload) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(w.service.cluster.Addrs()[0]), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(10*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))...)
	w.must(err)
	w.Cleanup(client.Close)
	return client
}

// retry repeats an attempt until it succeeds, since leaders move and markers are written in the background.
func (w *workload) retry(attempt func() error) {
	w.Helper()
	deadline := time.Now().Add(time.Minute)
	for range time.Tick(10 * time.Millisecond) {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			w.must(err)
			return
		}
	}
}

func (w *workload) produce(client *kgo.Client) {
	records := make([]*kgo.Record, 1+w.random.IntN(20))
	for i := range records {
		records[i] = &kgo.Record{Topic: w.topics[w.random.IntN(len(w.topics))], Partition: w.random.Int32N(workloadPartitions)}
	}
	w.must(client.ProduceSync(w.Context(), records...).FirstErr())
}

// randomOffset returns one partition of a topic with an offset that is not beyond its end.
func (w *workload) randomOffset(topic string) (offsets kadm.Offsets) {
	partition, fraction := w.random.Int32N(workloadPartitions), w.random.Float64()
	w.retry(func() error {
		ends, err := kadm.NewClient(w.plain).ListEndOffsets(w.Context(), topic)
		if err != nil {
			return err
		}
		offsets = nil
		offsets.AddOffset(topic, partition, int64(fraction*float64(ends[topic][partition].Offset+1)), -1)
		return ends.Error()
	})
	return offsets
}

func (w *workload) step() {
	operator, topic := kadm.NewClient(w.plain), w.topics[w.random.IntN(len(w.topics))]
	switch w.random.IntN(6) {
	case 0:
		w.produce(w.plain)
	case 1, 2: // Two transactions and a plain producer, interleaved.
		for _, producer := range w.producers {
			w.must(producer.BeginTransaction())
		}
		for _, producer := range []*kgo.Client{w.producers[0], w.plain, w.producers[1], w.producers[0]} {
			w.produce(producer)
		}
		for _, producer := range w.producers {
			w.must(producer.EndTransaction(w.Context(), w.random.IntN(2) == 0))
		}
	case 3:
		before := w.randomOffset(topic)
		w.retry(func() error {
			deleted, err := operator.DeleteRecords(w.Context(), before)
			if err != nil {
				return err
			}
			return deleted.Error()
		})
	default:
		group, offsets := fmt.Sprint("group", w.random.IntN(3)), w.randomOffset(topic)
		w.retry(func() error { return operator.CommitAllOffsets(w.Context(), group, offsets) })
		if !slices.Contains(w.groups[group], topic) {
			w.groups[group] = append(w.groups[group], topic)
		}
	}
}

func (w *workload) consumer(group string, topics []string) *kgo.Client {
	options := []kgo.Opt{kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50 * time.Millisecond)}
	if group != "" {
		options = append(options, kgo.ConsumerGroup(group), kgo.DisableAutoCommit())
	}
	return w.client(options...)
}

// compare takes every figure, writes a last record to each partition, and has consumers read up to those records.
func (w *workload) compare(round int) {
	// This group has a member and no commit. The others have commits and no member.
	newGroup := fmt.Sprint("new", round)
	newcomer := w.consumer(newGroup, w.topics)
	var shown map[string]counts
	w.retry(func() (err error) {
		shown, err = w.figures(newGroup)
		return err
	})

	last := fmt.Sprint("end of round ", round)
	for _, topic := range w.topics {
		for partition := range int32(workloadPartitions) {
			w.must(w.plain.ProduceSync(w.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte(last)}).FirstErr())
		}
	}
	read := make(counts)
	w.read(read, "", w.consumer("", w.topics), w.topics, last)
	w.read(read, newGroup, newcomer, w.topics, last)
	for group, topics := range w.groups {
		w.read(read, group, w.consumer(group, topics), topics, last)
	}
	for source, figures := range shown {
		want := maps.Clone(read)
		if source == "metrics" {
			maps.DeleteFunc(want, func(name string, _ int64) bool { return !strings.Contains(name, ":") || strings.Contains(name, "/") })
		}
		if !maps.Equal(figures, want) {
			w.Errorf("round %d, %s:\nshown %v\nread  %v", round, source, figures, want)
		}
	}
}

func (w *workload) read(read counts, group string, consumer *kgo.Client, topics []string, last string) {
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	for unfinished := len(topics) * workloadPartitions; unfinished > 0; {
		fetches := consumer.PollFetches(ctx)
		w.must(ctx.Err())
		for record := range fetches.RecordsAll() {
			amount, names := int64(1), []string{record.Topic, fmt.Sprint(record.Topic, "/", record.Partition)}
			if string(record.Value) == last {
				amount, unfinished = 0, unfinished-1
			}
			if group != "" {
				names = []string{group, group + ":" + names[0], group + ":" + names[1]}
			}
			for _, name := range names {
				read[name] += amount
			}
		}
	}
}

// figures returns what each source shows. It fails while one says that a figure is unknown
// or, for any reason but a missing commit, only an upper bound.
func (w *workload) figures(newGroup string) (map[string]counts, error) {
	shown := make(map[string]counts)
	groups := append(slices.Collect(maps.Keys(w.groups)), newGroup)
	sources := map[string]func(noun, name string, into any) error{"commands": w.fromCommand, "API": w.fromAPI}
	for source, load := range sources {
		figures, err := w.figuresFrom(load, groups)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		shown[source] = figures
	}
	page, err := w.get("/metrics")
	shown["metrics"] = make(counts)
	for _, match := range regexp.MustCompile(`(?m)^minnow_group_lag_records{group="(\w+)",node="\d",topic="(\w+)"} (\d+)$`).FindAllStringSubmatch(string(page), -1) {
		shown["metrics"][match[1]+":"+match[2]], _ = strconv.ParseInt(match[3], 10, 64)
	}
	return shown, err
}

func (w *workload) figuresFrom(load func(noun, name string, into any) error, groups []string) (figures counts, err error) {
	figures = make(counts)
	add := func(name string, value *int64, atMost bool) {
		if value == nil || atMost {
			err = fmt.Errorf("%s is unknown or only an upper bound", name)
		} else if earlier, isListed := figures[name]; isListed && earlier != *value {
			err = fmt.Errorf("%s is %d in the list and %d by itself", name, earlier, *value)
		} else {
			figures[name] = *value
		}
	}
	var lists struct {
		Topics []admin.Topic
		Groups []admin.Group
	}
	if err := load("topic", "", &lists); err != nil {
		return nil, err
	}
	for _, listed := range slices.DeleteFunc(lists.Topics, func(topic admin.Topic) bool { return topic.Internal }) {
		var topic admin.TopicDetail
		if err := load("topic", listed.Name, &topic); err != nil {
			return nil, err
		}
		add(listed.Name, listed.Records, listed.RecordsAtMost)
		add(topic.Name, topic.Records, topic.RecordsAtMost)
		for _, partition := range topic.Partitions {
			add(fmt.Sprint(topic.Name, "/", partition.Partition), partition.Records, partition.RecordsAtMost)
		}
	}
	if err := load("group", "", &lists); err != nil {
		return nil, err
	}
	for _, listed := range lists.Groups {
		if slices.Contains(groups, listed.Name) {
			add(listed.Name, listed.Lag, false)
		}
	}
	for _, name := range groups {
		var group admin.GroupDetail
		if err := load("group", name, &group); err != nil {
			return nil, err
		}
		add(name, group.Lag, false)
		for _, topic := range group.TopicLags {
			add(name+":"+topic.Topic, topic.Lag, false)
		}
		for _, row := range group.Offsets {
			add(fmt.Sprint(name, ":", row.Topic, "/", row.Partition), row.Lag, row.LagAtMost && row.Offset != nil)
		}
	}
	return figures, err
}

// fromCommand runs "NOUN describe NAME", or "NOUN list" for no name.
func (w *workload) fromCommand(noun, name string, into any) error {
	arguments, format := []string{noun, "describe", name}, "%s"
	if name == "" {
		arguments, format = []string{noun, "list"}, `{"`+noun+`s":%s}`
	}
	code, stdout, stderr := runToEnd(w.T, []string{"MINNOW_BOOTSTRAP=" + w.service.cluster.Addrs()[0]}, append(arguments, "--json")...)
	if code != cli.ExitSuccess {
		return fmt.Errorf("%v: %s", arguments, stderr)
	}
	return json.Unmarshal(fmt.Appendf(nil, format, stdout), into)
}

func (w *workload) fromAPI(noun, name string, into any) error {
	body, err := w.get(strings.TrimSuffix("/api/v1/"+noun+"s/"+name, "/"))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (w *workload) get(path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(w.Context(), http.MethodGet, w.service.web.URL()+path, nil)
	w.must(err)
	response, err := http.DefaultClient.Do(request)
	w.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", path, body)
	}
	return body, err
}
