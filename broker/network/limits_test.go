package network

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
)

func TestConnectionLimits(t *testing.T) {
	settings, err := config.Resolve(config.Layer{Values: map[string]string{
		"listeners":                             "INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0",
		"listener.security.protocol.map":        "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT",
		"inter.broker.listener.name":            "INSIDE",
		"max.connections":                       "4",
		"listener.name.outside.max.connections": "3",
		"max.connections.per.ip":                "1",
		"max.connections.per.ip.overrides":      "127.0.0.2:9,[0:0:0:0:0:0:0:1]:0",
	}})
	if err != nil || len(settings.Notes()) > 0 {
		t.Fatal(err, settings.Notes())
	}
	var all []*listener
	for _, l := range settings.Listeners() {
		all = append(all, &listener{Listener: l})
	}
	a := newConnectionLimits(func() *config.Settings { return settings }, all, 100, lograte.New(slog.New(slog.DiscardHandler)))
	try := func(listener, host, refusal string) {
		t.Helper()
		if _, err := a.acquire(listener, host); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("%s from %s: got %v, want %q", listener, host, err, refusal)
		}
	}
	try("OUTSIDE", "::1", "overrides is 0")
	try("OUTSIDE", "127.0.0.1", "")
	try("INSIDE", "127.0.0.1", "max.connections.per.ip is 1")
	try("OUTSIDE", "127.0.0.2", "")
	try("OUTSIDE", "127.0.0.2", "")
	try("OUTSIDE", "127.0.0.2", "of the listener OUTSIDE is 3")
	a.release("OUTSIDE", "127.0.0.1")
	for range 3 {
		try("INSIDE", "127.0.0.2", "")
	}
	try("OUTSIDE", "127.0.0.1", "max.connections is 4")

	settings = settings.WithDynamic(map[string]string{
		"max.connections": "9", "listener.name.outside.max.connections": "9", "max.connections.per.ip.overrides": "127.0.0.2:5",
	}, nil)
	try("OUTSIDE", "::1", "")
	try("OUTSIDE", "127.0.0.1", "")
	try("OUTSIDE", "127.0.0.2", "overrides is 5")
}
