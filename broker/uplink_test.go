package broker

import (
	"strings"
	"testing"
)

func TestAnUplinkIsRefusedSinceNothingWouldRunIt(t *testing.T) {
	const key = "minnow.uplink.bootstrap.servers"
	_, err := Start(t.Context(), Config{Settings: map[string]string{key: "localhost:1", "minnow.listen": "localhost:0", "minnow.ephemeral": "true"}})
	if err == nil || !strings.Contains(err.Error(), key) {
		t.Errorf("Start returns %v", err)
	}
}
