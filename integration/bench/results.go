//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// row is one line of the table, in its order.
type row int

const (
	firstMetadata row = iota
	firstRecord
	idleMemory
	peakMemory
	defaultBulk
	defaultSmall
	defaultSpanning
	defaultWide
	defaultTransactions
	defaultCommits
	bulkProduce
	bulkProduceCPU
	bulkFetch
	bulkFetchCPU
	oldFetch
	oldFetchCPU
	smallProduce
	medianLatency
	tailLatency
	fsyncedBulk
	fsyncedSmall
	fsyncedSpanning
	createMany
	manyMemory
	restartMany
	clusterBulk
	clusterSmall
	toolProduce
	toolConsume
	rowCount
)

// heading describes a row. A unit that ends in /s is one of which more is better.
type heading struct {
	label, unit string
}

func (r row) heading() heading {
	return [rowCount]heading{
		firstMetadata:       {"Launch to first Metadata reply", "ms"},
		firstRecord:         {"Launch to first record read by a group", "ms"},
		idleMemory:          {"Idle RSS after that", "MB"},
		peakMemory:          {"Peak RSS under load", "MB"},
		defaultBulk:         {"Defaults, bulk produce", "MB/s"},
		defaultSmall:        {"Defaults, small produces", "requests/s"},
		defaultSpanning:     {"Defaults, 100 partitions a request", "requests/s"},
		defaultWide:         {"Defaults, 2,000 busy partitions", "requests/s"},
		defaultTransactions: {"Defaults, transactions", "commits/s"},
		defaultCommits:      {"Defaults, offset commits", "requests/s"},
		bulkProduce:         {"Bulk produce", "MB/s"},
		bulkProduceCPU:      {"Bulk produce, broker CPU", "s/GB"},
		bulkFetch:           {"Bulk fetch", "MB/s"},
		bulkFetchCPU:        {"Bulk fetch, broker CPU", "s/GB"},
		oldFetch:            {"Bulk fetch of old records", "MB/s"},
		oldFetchCPU:         {"Bulk fetch of old records, broker CPU", "s/GB"},
		smallProduce:        {"Small produces", "requests/s"},
		medianLatency:       {"Send to waiting consumer, p50", "ms"},
		tailLatency:         {"Send to waiting consumer, p99", "ms"},
		fsyncedBulk:         {"Fsynced bulk", "MB/s"},
		fsyncedSmall:        {"Fsynced small produces", "requests/s"},
		fsyncedSpanning:     {"Fsynced, 100 partitions a request", "requests/s"},
		createMany:          {"Create 100 topics of 50 partitions", "ms"},
		manyMemory:          {"RSS with them", "MB"},
		restartMany:         {"Restart with them after kill -9", "ms"},
		clusterBulk:         {"Three replicas, bulk", "MB/s"},
		clusterSmall:        {"Three replicas, small produces", "requests/s"},
		toolProduce:         {"kafka-producer-perf-test", "records/s"},
		toolConsume:         {"kafka-consumer-perf-test", "records/s"},
	}[r]
}

type cell struct {
	row    row
	column string
}

// results has every measurement of each cell.
type results map[cell][]float64

func (r results) add(to row, column string, value float64) {
	r[cell{to, column}] = append(r[cell{to, column}], value)
	fmt.Fprintf(os.Stderr, "%-16s %-40s %s %s\n", column, to.heading().label, figure(value), to.heading().unit)
}

// median returns NaN for a cell without measurements.
func (r results) median(of row, column string) float64 {
	sorted := slices.Sorted(slices.Values(r[cell{of, column}]))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// advantage returns how many times better Minnow is than another column.
func (r results) advantage(in row, over string) float64 {
	ratio := r.median(in, minnow) / r.median(in, over)
	if strings.HasSuffix(in.heading().unit, "/s") {
		return ratio
	}
	return 1 / ratio
}

// figure rounds to three significant digits, and groups thousands.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for place := len(text) - 3; rounded >= 1000 && place > 0; place -= 3 {
		text = text[:place] + "," + text[place:]
	}
	return text
}

func times(ratio float64) string {
	if math.IsNaN(ratio) || ratio == 0 {
		return ""
	}
	return figure(ratio) + "×"
}

// table returns Markdown, with each cell's median and half the distance between its extremes.
func (r results) table() string {
	columns := []string{minnow, kafka, kfake, limit}
	var text strings.Builder
	fmt.Fprintf(&text, "| Row | %s | Against Kafka | Against kfake |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)+2))
	for current := range rowCount {
		heading := current.heading()
		cells, isMeasured := []string{heading.label + ", " + heading.unit}, false
		for _, column := range columns {
			shown := ""
			if values := r[cell{current, column}]; len(values) > 0 {
				median := r.median(current, column)
				shown, isMeasured = fmt.Sprintf("%s ±%.0f%%", figure(median), 50*(slices.Max(values)-slices.Min(values))/median), true
			}
			cells = append(cells, shown)
		}
		cells = append(cells, times(r.advantage(current, kafka)), times(r.advantage(current, kfake)))
		if isMeasured {
			fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		}
	}
	return text.String()
}
