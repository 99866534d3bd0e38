package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/internal/registry/service"
)

// BenchmarkRequests has 8 clients for each core use HTTP on a broker with 10,000 subjects, which syncs each registration to disk.
func BenchmarkRequests(b *testing.B) {
	const subjects, clientsPerCore = 10_000, 8
	cluster := start(b, 1, withRegistry(), "minnow.ephemeral=false", "log.dirs="+b.TempDir())
	server := httptest.NewServer(registry.Handler{Backend: service.Of(cluster.Nodes()[0]), Limits: registry.LimitsFor(0)})
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	defer client.CloseIdleConnections()
	send := func(method, path string, body []byte) error {
		request, _ := http.NewRequestWithContext(b.Context(), method, server.URL+path, bytes.NewReader(body))
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		return errors.Join(err, registry.Response{Status: response.StatusCode, Body: reply}.Err())
	}
	post := func(number int64, suffix string) error {
		return send(http.MethodPost, fmt.Sprint("/subjects/s", number, suffix), fmt.Appendf(nil, `{"schema":%q}`, record(fmt.Sprint("R", number)).Text))
	}
	var registered atomic.Int64
	var filling sync.WaitGroup
	for range 50 {
		filling.Go(func() {
			for range subjects / 50 {
				if err := post(registered.Add(1), "/versions"); err != nil {
					b.Error(err)
				}
			}
		})
	}
	filling.Wait()

	run := func(name string, request func(number int64) error) {
		b.Run(name, func(b *testing.B) {
			var count atomic.Int64
			b.SetParallelism(clientsPerCore)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := request(1 + count.Add(7919)%subjects); err != nil {
						b.Error(err)
						return
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
		})
	}
	run("by id", func(number int64) error { return send(http.MethodGet, fmt.Sprint("/schemas/ids/", number), nil) })
	run("latest", func(number int64) error {
		return send(http.MethodGet, fmt.Sprintf("/subjects/s%d/versions/latest", number), nil)
	})
	run("by text", func(number int64) error { return post(number, "") })
	run("register", func(int64) error { return post(registered.Add(1), "/versions") })
}

// BenchmarkProduce sends batches of 100 Avro records of 67 bytes, one batch at a time, to a broker that does not sync.
func BenchmarkProduce(b *testing.B) {
	cluster := start(b, 1, withRegistry())
	client := connect(b, cluster, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing())
	for _, test := range []struct{ topic, ids, payloads string }{{"off", "false", "false"}, {"ids", "true", "false"}, {"payloads", "true", "true"}} {
		configs := map[string]*string{"confluent.value.schema.validation": &test.ids, "minnow.schema.payload.validation": &test.payloads}
		_, err := kadm.NewClient(client).CreateTopic(b.Context(), 1, 1, configs, test.topic)
		must(b, err)
		registered, err := registryOf(cluster, 0).Register(b.Context(), test.topic+"-value", record("R"))
		must(b, err)
		value := schema.WithPrefix(registered.ID, append([]byte{2, 120}, make([]byte, 60)...))
		const batchRecords = 100
		produce := func(b *testing.B) {
			outcome := kgo.AbortingFirstErrPromise(client)
			for range batchRecords {
				client.Produce(b.Context(), &kgo.Record{Topic: test.topic, Value: value}, outcome.Promise())
			}
			must(b, client.Flush(b.Context()))
			must(b, outcome.Err())
		}
		b.Run(test.topic, func(b *testing.B) {
			produce(b)
			for b.Loop() {
				produce(b)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batchRecords), "ns/record")
		})
	}
}
