package config

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestVariablesSetTheirKeys(t *testing.T) {
	layers, ignored, err := FromEnvironment([]string{
		"MINNOW_LISTEN=:2", "MINNOW_LISTENERS=A_B://:1", "MINNOW_LISTENER_NAME_A__B_MAX_CONNECTIONS=3",
		"MINNOW_NUM_PARTITIONS=3", "MINNOW_DATA_DIR=a=b", "MINNOW_CLUSTER_ID=c", "MINNOW_PROFILE=",
		"MINNOW_VERSION=1", "MINNOW_HOME=/", "KAFKA_NUM_PARTITIONS=4",
		"MINNOW_PORT=tcp://10.0.0.1:9092", "MINNOW_PORT_9092_TCP_ADDR=10.0.0.1", "MINNOW_SERVICE_HOST=10.0.0.1", "MINNOW_0_SERVICE_PORT_KAFKA=9092",
	})
	if want := []string{"MINNOW_HOME", "MINNOW_VERSION"}; err != nil || !slices.Equal(ignored, want) {
		t.Fatalf("ignored %q, %v; want %q", ignored, err, want)
	}
	s, err := Resolve(layers...)
	if err != nil {
		t.Fatal(err)
	}
	want := pairs("minnow.listen=:2 | listeners=A_B://:2 | listener.name.a_b.max.connections=3 | num.partitions=3 | log.dirs=a=b | minnow.cluster.id=c")
	if !maps.Equal(s.Static(), want) {
		t.Errorf("got %v", s.Static())
	}
}

func TestEveryKeyHasAVariableOfItsOwn(t *testing.T) {
	for _, k := range brokerTable.keys {
		if got := keyOfVariable(variableOfKey(k.name)); got != k.name {
			t.Errorf("%s sets %s, not %s", variableOfKey(k.name), got, k.name)
		}
	}
}

func TestAMisspeltVariableIsRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"MINNOW_NUM_PARTITONS=1": "MINNOW_NUM_PARTITIONS",
		"MINNOW_DATADIR=a":       "MINNOW_DATA_DIR",
		"MINNOW_EPHEMERLA=true":  "MINNOW_EPHEMERAL",
	} {
		if _, _, err := FromEnvironment([]string{entry}); err == nil || !strings.HasSuffix(err.Error(), "did you mean "+want+"?") {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}
