package config

import (
	"strings"
	"testing"
)

func TestTheUplinkCoversWholeNamesAndNothingInternal(t *testing.T) {
	s, err := Resolve(Layer{Values: map[string]string{
		string(UplinkBootstrapServers): "hub:9092", string(UplinkTopics): `sensors\..*,a|b,__.*,minnow.*`, string(UplinkTopicsExclude): `.*\.debug`,
	}})
	if err != nil {
		t.Fatal(err)
	}
	for topic, want := range map[string]bool{
		"sensors.heat": true, "a": true, "b": true,
		"ab": false, "old.sensors.heat": false, "sensors.debug": false, "__consumer_offsets": false, "minnow-uplink-positions": false,
	} {
		if got := s.WithDynamic(nil, nil).Forwards(topic); got != want {
			t.Errorf("Forwards(%q) = %v", topic, got)
		}
	}
}

func TestAnUplinkWithoutAnUpstreamCoversNothingAndSaysSo(t *testing.T) {
	s, err := Resolve(Layer{Values: map[string]string{string(UplinkTopics): "orders"}})
	if err != nil {
		t.Fatal(err)
	}
	if notes := strings.Join(s.Notes(), "\n"); s.Forwards("orders") || !strings.Contains(notes, string(UplinkTopics)) {
		t.Errorf("it forwards: %v, with the notes %q", s.Forwards("orders"), notes)
	}
}

func TestABadUplinkSettingIsRefusedByName(t *testing.T) {
	for _, bad := range [][2]string{
		{string(UplinkBootstrapServers), "hub"},
		{string(UplinkBootstrapServers), "kafka://hub:9092"},
		{string(UplinkTopics), "*"},
		{string(UplinkTopics), "a)|(b"},
		{string(UplinkTopics), ""},
		{string(UplinkTopicPrefix), "site/"},
		{string(UplinkDeadLetterTopic), "minnow-uplink-positions"},
		{string(UplinkBytesPerSecond), "10"},
	} {
		values := map[string]string{string(UplinkBootstrapServers): "hub:9092"}
		values[bad[0]] = bad[1]
		if _, err := Resolve(Layer{Values: values}); err == nil || !strings.Contains(err.Error(), bad[0]) {
			t.Errorf("%s=%s gives %v", bad[0], bad[1], err)
		}
	}
}
