//go:build linux

package main

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/minnow/minnow/integration/harness"
)

// measureTools runs Kafka's own load generators. Their JVMs take most of two cores, and start cold each time.
func measureTools(s *session) {
	s.compete(contest{products: s.products, size: 1, mode: cached}, func(d *deployment, add func(row, float64), _ bool) {
		const recordBytes = 1000
		records := s.scaled(500_000)
		quiesce(d.t, records*recordBytes)
		written := d.newTopic(4)
		defer d.remove(written)
		run := func(tool string, arguments ...string) string {
			arguments = append(arguments, "--topic", written.name, "--bootstrap-server", d.addresses[0], "--num-records", strconv.Itoa(records))
			lines := strings.Split(strings.TrimSpace(harness.Output(d.t, harness.JavaWith(d.t, []string{"-Xmx512M"}, nil, harness.ToolClass(tool), arguments...))), "\n")
			return lines[len(lines)-1]
		}
		number := func(text string) float64 {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			harness.Must(d.t, err)
			return value
		}

		summary := run("producer-perf-test", "--record-size", strconv.Itoa(recordBytes), "--throughput", "-1")
		rate := regexp.MustCompile(`([0-9.]+) records/sec`).FindStringSubmatch(summary)
		if found, err := countRecords(written); rate == nil || err != nil || found != int64(records)+4 {
			d.t.Fatalf("%s has %d of %d records (%v), and the tool says %q", d.name, found, records, err, summary)
		}
		add(toolProduce, number(rate[1]))

		const consumedColumn, fetchRateColumn = 4, 9 // The rate leaves out the time of joining the group.
		summary = run("consumer-perf-test", "--timeout", "60000")
		columns := strings.Split(summary, ",")
		if len(columns) <= fetchRateColumn || number(columns[consumedColumn]) < float64(records) {
			d.t.Fatalf("%s: the tool says %q", d.name, summary)
		}
		add(toolConsume, number(columns[fetchRateColumn]))
	})
}
