//go:build synctests

package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/node"
)

const testSeries = 20

// page is the lines of a scrape.
type page struct {
	t     *testing.T
	lines []string
}

func scrapeOf(w *monitortest.Cluster, nodes ...*node.Node) page {
	w.T.Helper()
	recorder := httptest.NewRecorder()
	handlerOf(collector{nodes: func() []*node.Node { return nodes }, version: "1.2.3", maxSeries: testSeries}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if recorder.Code != http.StatusOK {
		w.T.Fatalf("%d: %s", recorder.Code, recorder.Body)
	}
	return page{w.T, strings.Split(strings.TrimSpace(recorder.Body.String()), "\n")}
}

// sum adds up the samples that match a name, followed by labels with spaces between.
func (p page) sum(query string) (total float64, series int) {
	words := strings.Fields(query)
	for _, line := range p.lines {
		matches := strings.HasPrefix(line, prefix+words[0]+"{")
		for _, label := range words[1:] {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			total, series = total+value, series+1
		}
	}
	return total, series
}

func (p page) expect(sums map[string]float64) {
	p.t.Helper()
	for query, want := range sums {
		if got, series := p.sum(query); got != want || series == 0 {
			p.t.Errorf("%s is %v in %d series, not %v", query, got, series, want)
		}
	}
}

func commit(w *monitortest.Cluster, operator *kadm.Client, group, topic string, offsets ...int64) {
	var positions kadm.Offsets
	for partition, offset := range offsets {
		positions.AddOffset(topic, int32(partition), offset, -1)
	}
	w.Must(operator.CommitAllOffsets(w.T.Context(), group, positions))
}

func TestMetricsFollowAClusterThroughWorkAndAFailure(t *testing.T) {
	monitortest.Run(t, 3, []string{"minnow.topics=orders:3:3,frail:3:1", "min.insync.replicas=3"}, func(w *monitortest.Cluster) {
		operator := w.Admin()
		w.Produce(w.Client("shop", "till", kgo.RecordPartitioner(kgo.RoundRobinPartitioner())), "orders", 30)
		w.Poll(w.Client("backend", "reader", kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("readers")))
		commit(w, operator, "billing", "orders", 10, 4, 1)
		for _, group := range []string{"a", "b", "c"} { // One for each coordinator.
			commit(w, operator, group, "frail", 0, 0, 0)
		}
		_, _ = operator.CreateTopic(w.T.Context(), 1, 1, nil, "orders")
		w.Wait(6 * time.Second)
		transactor := w.Client("shop", "till", kgo.TransactionalID("till"))
		w.Must(transactor.BeginTransaction())
		w.Produce(transactor, "frail", 2)

		p := scrapeOf(w, w.Nodes...)
		p.expect(map[string]float64{
			`topic_produced_records_total topic="orders"`: 30, `topic_fetched_records_total topic="orders"`: 30, "produced_records_total": 32,
			`partition_high_watermark topic="orders"`: 3 * 30, `group_lag_records group="billing" topic="orders"`: 15,
			`group_lag_records group="readers"`: 0, `group_members group="readers"`: 1, `groups state="Stable" type="classic"`: 1,
			`requests_total api="CreateTopics"`: 1, `request_duration_seconds_count api="CreateTopics"`: 1,
			`request_errors_total api="CreateTopics" error="TOPIC_ALREADY_EXISTS"`: 1, "open_transactions": 1, "unstable_records": 2,
			"raft_is_leader": 1, "raft_has_leader": 3, `raft_voters node="1"`: 3, `cluster_brokers node="2" state="live"`: 3,
			"under_replicated_partitions": 0, "led_partitions": 12, "leader_changes_total": 0, `build_info version="1.2.3"`: 1,
		})
		produced, _ := p.sum(`topic_produced_bytes_total topic="orders"`)
		p.expect(map[string]float64{`topic_size_bytes topic="orders"`: 3 * produced, `partition_size_bytes topic="orders"`: 3 * produced})
		for _, query := range []string{
			`fsync_duration_seconds_count log="partition"`, `fsync_duration_seconds_count log="metadata"`, "replicated_bytes_total",
			"metadata_commits_total", `connections listener="PLAINTEXT"`, `requests_total api="Produce"`, `requests_total api="Fetch"`,
		} {
			if got, _ := p.sum(query); got == 0 {
				t.Errorf("%s is zero", query)
			}
		}
		for _, line := range p.lines {
			if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, prefix) {
				t.Errorf("no prefix: %s", line)
			}
		}

		w.Must(w.Nodes[2].Close())
		w.Wait(5 * time.Second)
		p = scrapeOf(w, w.Nodes[:2]...)
		p.expect(map[string]float64{
			`cluster_brokers node="1" state="fenced"`: 1, `cluster_offline_partitions node="1"`: 1, "raft_is_leader": 1,
			"under_replicated_partitions": 9, "under_min_isr_partitions": 6, "leader_changes_total": 3, "isr_shrinks_total": 9,
			`group_lag_records group="billing"`: 15,
		})
		if _, series := p.sum(`group_lag_records topic="frail"`); series > 0 {
			t.Error("a topic with an offline partition has a lag")
		}
		// A node may stop between being listed and being read.
		scrapeOf(w, w.Nodes...).expect(map[string]float64{`raft_voters node="1"`: 3})
	})
}

func TestNamesStayTextAndOtherPackagesAddFamilies(t *testing.T) {
	monitortest.Run(t, 1, []string{"minnow.topics=orders"}, func(w *monitortest.Cluster) {
		operator, long := w.Admin(), strings.Repeat("g", 300)
		w.Produce(w.Client("shop", "till"), "orders", 5)
		for _, group := range []string{"a\"}\nminnow_forged{} 1\xff", long + "1", long + "2"} {
			commit(w, operator, group, "orders", 0)
		}
		w.Nodes[0].Metrics(func(emit monitor.Emit) {
			emit(counter("visits_total", "Visits.", "door"), 1, "\xff")
			emit(counter("visits_total", "Visits.", "door"), 7, "front")
		})
		p := scrapeOf(w, w.Nodes...)
		p.expect(map[string]float64{
			`group_lag_records group="a\"}\nminnow_forged`: 5, `group_lag_records group="ggg`: 10, `visits_total door="front" node="1"`: 7,
		})
		if _, series := p.sum("forged"); series > 0 {
			t.Error("a group's name made a sample")
		}
	})
}

func TestOnlyTheLargestPartitionsGetSeries(t *testing.T) {
	const partitions = testSeries + 5
	monitortest.Run(t, 1, []string{fmt.Sprint("minnow.topics=wide:", partitions)}, func(w *monitortest.Cluster) {
		producer := w.Client("shop", "till", kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
		records := []*kgo.Record{{Topic: "wide", Partition: partitions - 1, Value: make([]byte, 1000)}}
		for partition := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: "wide", Partition: partition})
		}
		w.Must(producer.ProduceSync(w.T.Context(), records...).FirstErr())
		p := scrapeOf(w, w.Nodes...)
		p.expect(map[string]float64{
			`omitted_series kind="partition"`: 5, fmt.Sprintf(`partition_high_watermark partition="%d"`, partitions-1): 2, "produced_records_total": partitions + 1,
		})
		if _, series := p.sum("partition_size_bytes"); series != testSeries {
			t.Errorf("there are %d series", series)
		}
	})
}
