//go:build soak

package dropin

import (
	"testing"
	"time"
)

func TestReplacementTimeUnderDev(t *testing.T) {
	eachReader(t, func(t *testing.T, client, protocol string) {
		if took := replace(t, "dev", client, protocol, "its connection closed"); took > 4*time.Second {
			t.Errorf("the successor waited %v", took)
		}
	})
}

func TestReplacementTimeUnderKafka(t *testing.T) {
	eachReader(t, func(t *testing.T, client, protocol string) {
		t.Parallel()
		// The session of 45 s began at the last heartbeat, at most 5 s before the kill.
		if took := replace(t, "kafka", client, protocol, "its session timed out"); took < 39*time.Second {
			t.Errorf("the successor waited only %v", took)
		}
	})
}
