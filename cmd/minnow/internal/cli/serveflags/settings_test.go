package serveflags

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/minnow/minnow/internal/config"
)

func gather(t *testing.T, environment []string, arguments ...string) (settings *config.Settings, log string) {
	t.Helper()
	flags := New()
	if err := flags.Parse(arguments); err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	settings, err := Settings(flags, environment, slog.New(slog.NewTextHandler(&output, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return settings, output.String()
}

func TestFlagsBeatEnvironmentBeatsFileBeatsProfile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(file, []byte("group.initial.rebalance.delay.ms=1 \n"), 0o600); err != nil {
		t.Fatal(err)
	}
	variable := []string{"MINNOW_GROUP_INITIAL_REBALANCE_DELAY_MS=2"}
	for want, given := range []struct{ environment, arguments []string }{
		{nil, nil},
		{[]string{"MINNOW_CONFIG=" + file}, nil},
		{variable, []string{"--config", file}},
		{variable, []string{"--set", "group.initial.rebalance.delay.ms=3", "--config", file}},
	} {
		settings, log := gather(t, given.environment, given.arguments...)
		if got := config.GroupInitialRebalanceDelayMs.Get(settings); int(got) != want || log != "" {
			t.Errorf("%v: got %d and the log %q; want %d", given, got, log, want)
		}
	}
}

func TestEachFlagSetsItsKey(t *testing.T) {
	s, _ := gather(t, nil, "--listen", "[::]:1", "--advertise", "example.com:2", "--http", "off", "--data-dir", "a b",
		"--ephemeral", "--durability", "os", "--profile", "edge", "--topic", "a:3:1", "--topic", "b", "--set", "broker.rack=x=y,z")
	listeners := []config.Listener{{Name: "PLAINTEXT", Host: "::", Port: 1, Protocol: config.Plaintext, AdvertisedHost: "example.com", AdvertisedPort: 2}}
	topics := []config.TopicSpec{{Name: "a", Partitions: 3, Replicas: 1}, {Name: "b", Partitions: -1, Replicas: -1}}
	if !slices.Equal(s.Listeners(), listeners) || !slices.Equal(s.StartupTopics(), topics) || s.DataDir() != "a b" ||
		!config.Ephemeral.Get(s) || config.Durability.Get(s) != config.DurabilityOS || config.Profile.Get(s) != "edge" ||
		config.BrokerRack.Get(s) != "x=y,z" {
		t.Errorf("got %v, %v and %v", s.Listeners(), s.StartupTopics(), s.Static())
	}
}

func TestAVariableThatIsNoSettingIsLogged(t *testing.T) {
	if _, log := gather(t, []string{"MINNOW_VERSION=1"}); !strings.Contains(log, "MINNOW_VERSION") {
		t.Errorf("the log is %q", log)
	}
}

func TestEveryFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	New().VisitAll(func(flag *pflag.Flag) {
		if !bytes.Contains(page, []byte("| `--"+flag.Name)) {
			t.Errorf("docs/configuration.md lacks --%s", flag.Name)
		}
	})
}

func TestUserFlagTakesPasswordsAndOneFileAndQuotesNeither(t *testing.T) {
	layer, err := userLayer([]string{"a:x,y:z", "@users.txt", "b:@"})
	if err != nil || layer.Values["minnow.users"] != "a:x,y:z\nb:@\n" || layer.Values["minnow.users.file"] != "users.txt" {
		t.Fatalf("got %v, %v", layer, err)
	}
	for _, values := range [][]string{{"hunter2"}, {":hunter2"}, {"a:hunter2\nb:c"}, {"@one", "@two"}} {
		if _, err := userLayer(values); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", values, err)
		}
	}
}
