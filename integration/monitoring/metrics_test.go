package monitoring

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

var (
	metricName = regexp.MustCompile(`minnow_\w+`)
	labelName  = regexp.MustCompile(`(\w+)(?:=~?|!=)"`)
	// grouping matches the labels by which a query groups, or that a legend or an alert shows.
	grouping = regexp.MustCompile(`(?:by|on) \(([\w, ]+)\)|\{\{(\w+)\}\}|\$labels\.(\w+)`)
)

func promtool(t *testing.T, arguments ...string) *exec.Cmd {
	return harness.Program(t, "promtool", "Prometheus's promtool (apt-get install prometheus)", arguments...)
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), path))
	harness.Must(t, err)
	return string(text)
}

// labelsByMetric returns the names of the labels of each metric in a scrape.
func labelsByMetric(scrape string) map[string][]string {
	labels := make(map[string][]string)
	for line := range strings.Lines(scrape) {
		if name := metricName.FindString(line); strings.HasPrefix(line, "minnow_") && labels[name] == nil {
			labels[name] = []string{"job", "instance"} // Prometheus adds these.
			for _, match := range labelName.FindAllStringSubmatch(line, -1) {
				labels[name] = append(labels[name], match[1])
			}
		}
	}
	return labels
}

// scrapeOfEverything returns that of a broker which has had cause to show every family.
func scrapeOfEverything(t *testing.T) string {
	upstream, _ := serve(t)
	kafka, web := serveWith(t, "--data-dir", directoryWithALoss(t), "--topic", "orders:2", "--disk-budget", "1GiB",
		"--set", "minnow.uplink.bootstrap.servers="+upstream, "--set", "minnow.uplink.topics=orders")
	harness.Output(t, withInput(harness.Kcat(t, "-b", kafka, "-P", "-t", "orders"), "one\ntwo\n"))
	harness.Output(t, harness.Kcat(t, "-b", kafka, "-G", "billing", "-X", "auto.offset.reset=earliest", "-c", "2", "orders"))
	harness.Run(t, harness.Kcat(t, "-b", kafka, "-L", "-t", "not a name"))
	var scrape []byte
	harness.Eventually(t, func() error {
		response, err := http.Get("http://" + web + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if scrape, err = io.ReadAll(response.Body); err == nil && !strings.Contains(string(scrape), "minnow_uplink_backlog_records") {
			return fmt.Errorf("the uplink has yet to start:\n%s", scrape)
		}
		return err
	})
	return string(scrape)
}

// dashboardQueries returns each query, with its legend as a comment.
func dashboardQueries(t *testing.T) (queries []string, variables []string) {
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	harness.Must(t, json.Unmarshal([]byte(read(t, "deploy/monitoring/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr+" # "+target.LegendFormat)
		}
	}
	for _, variable := range dashboard.Templating.List[1:] {
		variables = append(variables, variable.Query)
	}
	return queries, variables
}

// checkNames fails unless a text names a metric, and only metrics and labels that exist.
func checkNames(t *testing.T, labels map[string][]string, text string) {
	var known []string
	for _, name := range metricName.FindAllString(text, -1) {
		if known = append(known, labels[name]...); labels[name] == nil {
			t.Errorf("there is no %s, for %s", name, text)
		}
	}
	if known == nil {
		t.Errorf("no metric is in %s", text)
	}
	for _, match := range append(labelName.FindAllStringSubmatch(text, -1), grouping.FindAllStringSubmatch(text, -1)...) {
		for label := range strings.SplitSeq(strings.Join(match[1:], ""), ", ") {
			if !slices.Contains(known, label) {
				t.Errorf("there is no label %s, for %s", label, text)
			}
		}
	}
}

func TestMetricsAndWhatIsBuiltOnThem(t *testing.T) {
	t.Parallel()
	scrape := scrapeOfEverything(t)
	labels := labelsByMetric(scrape)

	t.Run("promtool accepts the metrics", func(t *testing.T) {
		harness.Output(t, withInput(promtool(t, "check", "metrics"), scrape))
	})
	t.Run("dashboard queries parse and name what exists", func(t *testing.T) {
		queries, variables := dashboardQueries(t)
		t.Logf("%d queries", len(queries))
		for _, query := range append(variables, queries...) {
			checkNames(t, labels, query)
		}
		rules := "groups:\n- name: dashboard\n  rules:\n"
		for i, query := range queries {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
		}
		path := filepath.Join(t.TempDir(), "rules.yml")
		harness.Must(t, os.WriteFile(path, []byte(rules), 0o600))
		harness.Output(t, promtool(t, "check", "rules", path))
	})
	t.Run("alerts name what exists", func(t *testing.T) {
		// The first is about Prometheus's own metric.
		for _, alert := range strings.Split(read(t, "deploy/monitoring/alerts.yml"), "- alert: ")[2:] {
			checkNames(t, labels, alert)
		}
	})
	t.Run("the manual lists every family and no other", func(t *testing.T) {
		var families []string
		for _, match := range regexp.MustCompile(`(?m)^# TYPE minnow_(\w+)`).FindAllStringSubmatch(scrape, -1) {
			if !strings.HasPrefix(match[1], "uplink_") { // Those have their own page.
				families = append(families, match[1])
			}
		}
		_, manual, _ := strings.Cut(read(t, "docs/monitoring.md"), "### Families")
		manual, _, _ = strings.Cut(manual, "\n## ")
		var listed []string
		for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)").FindAllStringSubmatch(manual, -1) {
			listed = append(listed, strings.FieldsFunc(row[1], func(char rune) bool { return strings.ContainsRune("`, ", char) })...)
		}
		slices.Sort(listed)
		if !slices.Equal(listed, families) {
			t.Errorf("the manual has\n%v\nand the broker\n%v", listed, families)
		}
	})
}

func TestEachAlertFiresOnItsFaultAndNoneWithout(t *testing.T) {
	t.Parallel()
	harness.Output(t, promtool(t, "check", "rules", filepath.Join(harness.Root(t), "deploy/monitoring/alerts.yml")))
	harness.Output(t, promtool(t, "test", "rules", "testdata/alerts.yml"))
	cases := read(t, "integration/monitoring/testdata/alerts.yml")
	for _, match := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/monitoring/alerts.yml"), -1) {
		if !strings.Contains(cases, `"`+match[1]+`"`) {
			t.Errorf("%s has no test", match[1])
		}
	}
}
