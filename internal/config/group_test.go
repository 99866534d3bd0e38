package config

import (
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

func resolveOne(values map[string]string) (*Settings, error) {
	return Resolve(Layer{Source: "test", Values: values})
}

func TestGroupConfigsAreHeldToTheBrokersBounds(t *testing.T) {
	settings, err := resolveOne(map[string]string{"group.consumer.min.session.timeout.ms": "100"})
	if err != nil {
		t.Fatal(err)
	}
	for edit, wantError := range map[string]string{
		"consumer.session.timeout.ms=6000":             "",
		"consumer.session.timeout.ms=99":               "allow from 100 to 60000",
		"consumer.session.timeout.ms=5000":             "must be above consumer.heartbeat.interval.ms",
		"consumer.session.timeout.ms=soon":             "must be",
		"consumer.sesion.timeout.ms=6000":              "did you mean consumer.session.timeout.ms",
		"share.delivery.count.limit=11":                "allow from 2 to 10",
		"streams.num.standby.replicas=3":               "to 2",
		"share.auto.offset.reset=earliest":             "",
		"share.auto.offset.reset=by_duration:P1DT0.5S": "",
		"share.auto.offset.reset=by_duration:PT":       "ISO 8601",
		"share.auto.offset.reset=none":                 "ISO 8601",
		"errors.deadletterqueue.topic.name=dead":       "dead-letter queues",
	} {
		name, text, _ := strings.Cut(edit, "=")
		_, err := settings.EditGroup(nil, []Edit{{Name: name, Value: &text}})
		if wantError == "" && err != nil || wantError != "" && (errcode.Of(err) != errcode.InvalidConfig || !strings.Contains(err.Error(), wantError)) {
			t.Errorf("%s: got %v, want %q", edit, err, wantError)
		}
	}

	got := settings.Group(map[string]string{"consumer.session.timeout.ms": "6000", "consumer.heartbeat.interval.ms": "1"}).ConsumerTimings()
	if want := (GroupTimings{6 * time.Second, 5 * time.Second, time.Second}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBrokerDefaultsForGroupsAreHeldToItsBounds(t *testing.T) {
	_, err := resolveOne(map[string]string{"group.consumer.heartbeat.interval.ms": "100"})
	if err == nil || !strings.Contains(err.Error(), "group.consumer.min.heartbeat.interval.ms") {
		t.Errorf("got %v", err)
	}
}

func TestResetAgeIsAnISODuration(t *testing.T) {
	if age, ok := resetAge("by_duration:P1DT2H3M4.5S"); !ok || age != 26*time.Hour+3*time.Minute+4500*time.Millisecond {
		t.Errorf("got %v, %t", age, ok)
	}
}
