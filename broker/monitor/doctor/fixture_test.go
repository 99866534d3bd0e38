//go:build synctests

package doctor_test

import (
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/monitor/monitortest"
	"github.com/minnow/minnow/broker/monitor/report"
)

type testCluster = monitortest.Cluster

func lone(t *testing.T, test func(*testCluster), settings ...string) {
	monitortest.Run(t, 1, settings, test)
}

// trio spreads a client's story over brokers, none of which sees all of it.
func trio(t *testing.T, test func(*testCluster), settings ...string) {
	monitortest.Run(t, 3, settings, test)
}

func diagnose(w *testCluster) report.Findings {
	w.T.Helper()
	return monitortest.Reports[report.Findings](w, report.FindingsName)[0]
}

func expectNothing(w *testCluster, when string) {
	w.T.Helper()
	if found := diagnose(w).Findings; len(found) > 0 {
		w.T.Fatalf("%s, the doctor found %s", when, monitortest.JSON(found))
	}
}

// expect returns the only finding, which must be of a kind and have each phrase.
func expect(w *testCluster, kind string, phrases ...string) report.Finding {
	w.T.Helper()
	found := diagnose(w).Findings
	if len(found) != 1 || found[0].Kind != kind {
		w.T.Fatalf("wanted one %s, and the doctor found %s", kind, monitortest.JSON(found))
	}
	finding := found[0]
	if finding.Title == "" || finding.Evidence == "" || finding.Remedy == "" || finding.Time.IsZero() {
		w.T.Errorf("a part is missing from %s", monitortest.JSON(finding))
	}
	text := strings.Join([]string{finding.Title, finding.Evidence, finding.Remedy}, "\n")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			w.T.Errorf("%q is not in\n%s", phrase, text)
		}
	}
	return finding
}
