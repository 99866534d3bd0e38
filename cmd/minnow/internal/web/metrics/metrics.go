// Package metrics serves the metrics of a process's nodes in Prometheus's formats. It reads their
// state when it is scraped, and does nothing in between.
//
// Every name begins with "minnow_", and every sample of a node has the label "node". A family with
// a label that clients choose, such as a topic name, has a limited number of series. The largest
// are kept, and minnow_omitted_series counts the rest.
//
// The handler is safe for concurrent use.
package metrics

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/node"
)

const (
	prefix = "minnow_"
	// maxSeries is how many topics, partitions or groups of one node a family has.
	maxSeries = 2000
	// maxScrapes is how many scrapes are served at once. Any more get status 503.
	maxScrapes = 4
	// scrapeTimeout limits a scrape's wait for coordinators and for other brokers.
	scrapeTimeout = 2 * time.Second
)

// Handler returns the handler of /metrics. nodes returns those that are running.
func Handler(nodes func() []*node.Node, version string) http.Handler {
	return handlerOf(collector{nodes: nodes, version: version, started: time.Now(), maxSeries: maxSeries})
}

func handlerOf(c collector) http.Handler {
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(c)
		// One invalid sample must not fail the whole scrape.
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

type collector struct {
	nodes     func() []*node.Node
	version   string
	started   time.Time
	maxSeries int
}

// Describe sends no descriptions, which makes this an unchecked collector. Other packages add
// families while the process runs.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	c.newScrape(samples, nil).process(c.version, c.started)
	var scraping sync.WaitGroup
	for _, n := range c.nodes() {
		scraping.Go(func() {
			s := c.newScrape(samples, prometheus.Labels{"node": strconv.Itoa(int(n.Settings().NodeID()))})
			s.quorum(n)
			s.cluster(n.Image())
			if s.diskStall(ctx, n) {
				return // The other families take locks that a stalled disk may be holding.
			}
			s.disk(n)
			if n.IsBroker() {
				s.requests(n.Recorder())
				s.connections(n)
				s.traffic(n.Recorder(), n.Replicas())
				s.partitions(n)
				s.losses(n)
				s.transactions(ctx, n.Transactions())
				s.groups(ctx, n)
			}
			n.EmitMetrics(s.emit)
		})
	}
	scraping.Wait()
}

// scrape sends the samples of one node, or those of the process.
type scrape struct {
	samples      chan<- prometheus.Metric
	labels       prometheus.Labels
	descriptions map[string]*prometheus.Desc
	maxSeries    int
}

func (c collector) newScrape(samples chan<- prometheus.Metric, labels prometheus.Labels) *scrape {
	return &scrape{samples, labels, make(map[string]*prometheus.Desc), c.maxSeries}
}

func gauge(name, help string, labels ...string) monitor.Metric {
	return monitor.Metric{Name: name, Help: help, Labels: labels}
}

func counter(name, help string, labels ...string) monitor.Metric {
	return monitor.Metric{Name: name, Help: help, Labels: labels, Counter: true}
}

func (s *scrape) describe(metric monitor.Metric) *prometheus.Desc {
	if s.descriptions[metric.Name] == nil {
		s.descriptions[metric.Name] = prometheus.NewDesc(prefix+metric.Name, metric.Help, metric.Labels, s.labels)
	}
	return s.descriptions[metric.Name]
}

func (s *scrape) emit(metric monitor.Metric, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if metric.Counter {
		kind = prometheus.CounterValue
	}
	s.send(prometheus.NewConstMetric(s.describe(metric), kind, value, labels...))
}

func (s *scrape) count(metric monitor.Metric, value int64, labels ...string) {
	s.emit(metric, float64(value), labels...)
}

func (s *scrape) flag(metric monitor.Metric, isSet bool, labels ...string) {
	if isSet {
		s.emit(metric, 1, labels...)
	} else {
		s.emit(metric, 0, labels...)
	}
}

func (s *scrape) histogram(metric monitor.Metric, histogram *monitor.Histogram, labels ...string) {
	count, sum, upTo := histogram.Read()
	s.send(prometheus.NewConstHistogram(s.describe(metric), count, sum, upTo, labels...))
}

func (s *scrape) send(sample prometheus.Metric, err error) {
	if err != nil {
		sample = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	s.samples <- sample
}

// largest returns up to maxSeries of items, and counts the rest as omitted. Items of
// equal size keep their order, so that the same ones are chosen each time.
func largest[Item any](s *scrape, kind string, items []Item, size func(Item) int64) []Item {
	if len(items) > s.maxSeries {
		slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(size(b), size(a)) })
	}
	kept := min(len(items), s.maxSeries)
	s.count(gauge("omitted_series", "Topics, partitions, groups or losses that were left out of this scrape.", "kind"), int64(len(items)-kept), kind)
	return items[:kept]
}
