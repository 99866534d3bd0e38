//go:build synctests

package uplink

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

// wantFindings compares the doctor's findings, as SEVERITY:KIND, and looks for phrases in them.
func (m *machine) wantFindings(want string, phrases ...string) {
	m.Helper()
	client, err := admin.New(kgo.SeedBrokers(m.name+":9092"), kgo.Dialer(m.clients.Dial))
	m.must(err)
	defer client.Close()
	found, err := client.Doctor(m.Context())
	m.must(err)
	var kinds, texts []string
	for _, finding := range found.Findings {
		kinds, texts = append(kinds, finding.Severity+":"+finding.Kind), append(texts, finding.Title, finding.Evidence, finding.Remedy)
	}
	for _, phrase := range append(phrases, "") {
		if text := strings.Join(texts, "\n"); strings.Join(kinds, " ") != want || !strings.Contains(text, phrase) {
			m.Fatalf("wanted [%s] with %q, and the doctor found %v:\n%s", want, phrase, kinds, text)
		}
	}
}

func TestTheDoctorReportsAnUplinkThatIsDownUntilItIsBack(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.kill()
		site := w.startSite()
		site.createTopic("t", 1)
		site.wantFindings("") // One failed attempt is no outage.
		w.wait(10 * time.Minute)
		site.wantFindings("warning:uplink_down", "Broker 1 cannot forward to hub:9092.", "has failed for 10 min", "No record waits")
		site.produce(numbered("t", 0, 0, 20, 100)...)
		site.wantFindings("error:uplink_down", "Its backlog is 20 records.")

		w.hub.start()
		site.awaitCaughtUp()
		site.wantFindings("")
		if since := site.report().FailingSince; !since.IsZero() {
			w.Errorf("a connected uplink is failing since %v", since)
		}
	})
}

func TestTheDoctorReportsATopicThatIsStoppedAtARefusedRecord(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.createTopic("site.t", 2, "max.message.bytes", "5000")
		site := w.startSite()
		site.createTopic("t", 2)
		site.produce(append(numbered("t", 0, 0, 3, 9000), numbered("t", 1, 0, 2, 9000)...)...)
		site.awaitStop("MESSAGE_TOO_LARGE")
		site.wantFindings("error:uplink_stopped", `Broker 1 has stopped forwarding 2 partitions of topic "t".`, "offset 0", "MESSAGE_TOO_LARGE", "The backlog is 5 records.")

		w.hub.alter("site.t", "max.message.bytes", "100000")
		site.awaitCaughtUp()
		site.wantFindings("")
	})
}
