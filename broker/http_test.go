package broker_test

import (
	"strings"
	"testing"

	"github.com/minnow/minnow/broker"
)

func TestAnAddressForHTTPIsRefused(t *testing.T) {
	settings := map[string]string{"minnow.listen": "127.0.0.1:0", "minnow.ephemeral": "true", "minnow.http": "127.0.0.1:0"}
	if _, err := broker.Start(t.Context(), broker.Config{Settings: settings}); err == nil || !strings.Contains(err.Error(), "minnow.http must be off") {
		t.Errorf("got %v", err)
	}
}
