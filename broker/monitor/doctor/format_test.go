package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestMisspellingsAreToldFromSeries(t *testing.T) {
	slips := [][2]string{
		{"ordres", "orders"}, {"order", "orders"}, {"orders", "order"}, {"oders", "orders"}, {"orderss", "orders"}, {"orderz", "orders"},
		{"Orders", "orders"}, {"order_events", "order-events"}, {"orderEvents", "order.events"}, {"paymnets.v2", "payments.v2"},
		{"user-evants", "user-events"}, {"ORDRES", "ORDERS"}, {"paymen", "payment"}, {"orders-1", "orders1"},
	}
	others := [][2]string{
		{"orders", "orders"}, {"orders-1", "orders-2"}, {"orders2", "orders"}, {"orders-v1", "orders-v2"}, {"events-eu", "events-us"},
		{"topic-a", "topic-b"}, {"topicA", "topicB"}, {"topica", "topicb"}, {"topicA", "topic"}, {"topic", "topica"}, {"logs", "jobs"},
		{"input", "output"}, {"orders-dlq", "orders"}, {"shard-1-12", "shard-11-2"}, {"a", "b"}, {"t", "t1"}, {"prices-usd", "prices-uds"},
		{"topicAB", "topicBA"}, {"sales", "tales"}, {"-", "a"}, {"orders-12", "orders-21"}, {"sensors-east", "sensors-west"},
	}
	for want, pairs := range map[bool][][2]string{true: slips, false: others} {
		for _, pair := range pairs {
			if got := isMisspelling(pair[0], pair[1]); got != want {
				t.Errorf("isMisspelling(%q, %q) = %v", pair[0], pair[1], got)
			}
		}
	}
}

func FuzzMisspellingNeverPanics(f *testing.F) {
	f.Add("orders", "ordres")
	f.Add("", "abcd")
	f.Fuzz(func(t *testing.T, typed, meant string) {
		if isMisspelling(typed, meant) && typed == meant {
			t.Error("a name is a misspelling of itself")
		}
	})
}

func TestNameInACommandStaysOneWord(t *testing.T) {
	for name, want := range map[string]string{
		"orders.v1": "orders.v1", "User:alice": "User:alice", "my group": "'my group'", "$(id);x": "'$(id);x'", "größe": "'größe'",
		"it's": "NAME", "a`b": "NAME", "a\nb": "NAME", "\x1b[2J": "NAME", "--all": "NAME", "": "NAME", "\xff": "NAME",
	} {
		if got := shellArgument(name, "NAME"); got != want {
			t.Errorf("%q is written as %s, not %s", name, got, want)
		}
	}
}

func TestFindingsAreBoundedAndErrorsComeFirst(t *testing.T) {
	var found []report.Finding
	for i := range 2 * (maxOfKind + 7) {
		found = append(found, report.Finding{Kind: report.IdleMembers, Severity: report.SeverityWarning, Title: fmt.Sprint(i / 2), Time: time.Unix(int64(i), 0)})
	}
	kept, omitted := selectFindings(append(found, report.Finding{Kind: report.LoginFailed, Severity: report.SeverityError, Title: "login"}))
	if len(kept) != maxOfKind+1 || omitted != 7 || kept[0].Title != "login" {
		t.Fatalf("%d were kept, beginning with %q, and %d omitted", len(kept), kept[0].Title, omitted)
	}
	for _, finding := range kept[1:] {
		if at := finding.Time.Unix(); at < 2*7 || at%2 == 0 {
			t.Errorf("%q of time %d was kept over a later one", finding.Title, at)
		}
	}
}

func TestAStorageErrorIsToldHowToMakeRoom(t *testing.T) {
	if remedy := remedyFor(errcode.KafkaStorageError, "readings"); !strings.Contains(remedy, "minnow topic alter readings --config minnow.drop=oldest") {
		t.Errorf("the remedy is %q", remedy)
	}
}
