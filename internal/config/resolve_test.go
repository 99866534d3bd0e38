package config

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// pairs reads KEY=VALUE pairs that are separated by " | ".
func pairs(text string) map[string]string {
	values := make(map[string]string)
	for pair := range strings.SplitSeq(text, " | ") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			values[name] = value
		}
	}
	return values
}

// resolve resolves one layer for each text, and checks that flattening the
// layers, as the command does for the broker, changes nothing.
func resolve(t testing.TB, texts ...string) *Settings {
	t.Helper()
	var layers []Layer
	for _, text := range texts {
		layers = append(layers, Layer{Values: pairs(text)})
	}
	s, err := Resolve(layers...)
	if err != nil {
		t.Fatalf("%q: %v", texts, err)
	}
	again, err := Resolve(Layer{Values: s.Static()})
	if err != nil || !maps.Equal(again.Static(), s.Static()) || !slices.Equal(again.Listeners(), s.Listeners()) {
		t.Fatalf("%q: resolving %v again gives %+v, %v", texts, s.Static(), again, err)
	}
	return s
}

func TestNoSettingsAreAWorkingBroker(t *testing.T) {
	s := resolve(t)
	want := []Listener{{Name: "PLAINTEXT", Host: "localhost", Port: 9092, Protocol: Plaintext, AdvertisedHost: "localhost", AdvertisedPort: 9092}}
	if !slices.Equal(s.Listeners(), want) || s.NodeID() != 1 || s.DataDir() != "minnow-data" || s.Notes() != nil || Durability.Get(s) != DurabilitySync {
		t.Errorf("got %v, node %d, %q, %q", s.Listeners(), s.NodeID(), s.DataDir(), s.Notes())
	}
}

func TestAProfileIsOnlyDefaults(t *testing.T) {
	for _, test := range []struct {
		settings string
		delay    time.Duration
		capped   bool
	}{
		{"", 0, true},
		{"minnow.profile=kafka ", 3 * time.Second, false},
		{"minnow.profile=edge", 3 * time.Second, true},
		{"minnow.profile=dev | group.initial.rebalance.delay.ms=5 | minnow.cap.replication.factor.enable=FALSE", 5 * time.Millisecond, false},
	} {
		s := resolve(t, test.settings)
		if delay, capped := GroupInitialRebalanceDelayMs.Duration(s), CapReplicationFactor.Get(s); delay != test.delay || capped != test.capped {
			t.Errorf("%+v: got %v, %v", test, delay, capped)
		}
	}
}

func TestALaterLayerBeatsASynonymInAnEarlierOne(t *testing.T) {
	for _, layers := range [][]string{
		{"broker.id=7 | log.dirs=new | log.dir=old"},
		{"node.id=1 | log.dirs=old", "broker.id=7 | log.dir=new"},
		{"broker.id=1 | log.dir=old", "node.id=7 | log.dirs=new"},
		{"broker.id=-1 | node.id=7 | log.dir=new"},
	} {
		if s := resolve(t, layers...); s.NodeID() != 7 || s.DataDir() != "new" {
			t.Errorf("%q: got node %d in %q", layers, s.NodeID(), s.DataDir())
		}
	}
}

func TestDurationsTakeTheirUnitFromTheNameAndSaturate(t *testing.T) {
	s := resolve(t, "offsets.retention.minutes=2 | connections.max.idle.ms=9223372036854775807")
	if got := OffsetsRetentionMinutes.Duration(s); got != 2*time.Minute {
		t.Errorf("got %v", got)
	}
	if got := ConnectionsMaxIdleMs.Duration(s); got < math.MaxInt64-time.Millisecond {
		t.Errorf("got %v", got)
	}
}

func TestKeysWithoutEffectAreNamedOnce(t *testing.T) {
	s := resolve(t, "num.io.threads=8 | num.partitions=2 | zookeeper.connect=z:2181 | confluent.balancer.enable=false | "+
		"listener.name.plaintext.max.connections=5 | log.retention.hours=1")
	want := []string{"these settings have no effect in Minnow: confluent.balancer.enable, " +
		"num.io.threads, zookeeper.connect"}
	if !slices.Equal(s.Notes(), want) {
		t.Errorf("got %q", s.Notes())
	}
}

func TestASettingThatIsOverruledIsNamed(t *testing.T) {
	s := resolve(t, "minnow.ephemeral=true | log.dirs=a | min.insync.replicas=2 | log.retention.hours=1 | message.max.bytes=05 | super.users=User:a")
	notes := s.WithDynamic(pairs("min.insync.replicas=1 | message.max.bytes=5"), pairs("log.retention.ms=1")).Notes()
	for i, note := range notes {
		notes[i], _, _ = strings.Cut(note, " has no effect")
	}
	if want := []string{"super.users", "log.dirs", "log.retention.hours", "min.insync.replicas"}; !slices.Equal(notes, want) {
		t.Errorf("got %q", notes)
	}
}

func TestABadSettingIsNamedWithItsSourceAndCause(t *testing.T) {
	for settings, want := range map[string]string{
		"num.partitons=1":                          `"num.partitons" is not a setting: did you mean num.partitions?`,
		"NUM_PARTITIONS=1":                         "did you mean num.partitions?",
		"data-dir=d":                               "did you mean log.dirs?",
		"minnow.data.dir=d":                        "did you mean log.dirs?",
		"minnow.priority=1":                        "is not a setting, but a topic config",
		"minnow.users=":                            "must be other than empty",
		"minnow.users.file=":                       "must be the path of a file",
		"minnow.jaas.file=":                        "must be the path of a file",
		"ssl.endpoint.identification.algorithm=no": "must be one of https, empty",
		"durability=os":                            "did you mean minnow.durability?",
		"retention.ms=1":                           "did you mean log.retention.ms?",
		"max.message.bytes=1":                      "did you mean message.max.bytes?",
		"line\nbreak=1":                            `"line\nbreak" is not a setting`,
		"num.partitions=3 # three":                 "must be a whole number",
		"num.partitions=2147483648":                "fits 32 bits",
		"num.io.threads=0":                         "must be at least 1",
		"delete.topic.enable=yes":                  "must be true or false",
		"log.cleanup.policy=compact,":              "without empty items",
		"log.cleanup.policy=keep":                  "must be any of compact, delete",
		"log.cleaner.min.cleanable.ratio=2":        "must be from 0 to 1",
		"log.retention.hours=0":                    "must be at least 1, or -1",
		"log.dirs=a,b":                             "list of 2 directories",
		"node.id=1 | broker.id=2":                  "broker.id is 2 but node.id is 1",
		"process.roles=broker":                     "needs controller.quorum",
		"controller.quorum.voters=a:1":             "is not ID@HOST:PORT",
		"authorizer.class.name=x":                  "must be empty or org.apache.kafka",
		"super.users=User:a;b":                     "separated by semicolons",
		"security.inter.broker.protocol=SSL":       "not one of the listeners",
		"ssl.provider=Conscrypt":                   "asks for a security feature",
		"remote.log.storage.system.enable=true":    "asks for tiered storage",
		"advertised.host.name=a":                   "set advertised.listeners instead",
		"group.min.session.timeout.ms=1800001":     "must not be above",
		"minnow.cluster.id=a b":                    "must be up to 255 letters",
		"minnow.topics=a:1:1:1":                    "is not NAME[:PARTITIONS[:REPLICAS]]",
		"minnow.topics=../a":                       "is not a topic name",
		"minnow.topics=a:1,a:2":                    "given twice",
		"minnow.listen=:65536":                     "whose port is not a number",
		"minnow.listen=::1:9092":                   "goes in brackets",
		"minnow.advertise=0.0.0.0:1":               "no client can dial",
		"listeners=localhost:9092":                 "is not NAME://HOST:PORT",
		"listeners=A://:1,a://:2":                  "names the listener A twice",
		"listeners=A://:1,B://localhost:1":         "uses port 1 twice",
		"listeners=CONTROLLER://:1":                "add one for clients",
		"minnow.users=a:b | listeners=SSL://:1 | ssl.client.auth=required": "no listener asks for a login",
		"listeners=A://:1 | listener.security.protocol.map=A:TLS":          "is not NAME:PROTOCOL",
		"listeners=A://:1 | listener.security.protocol.map=B:PLAINTEXT":    "add A:PLAINTEXT",
		"advertised.listeners=OTHER://a:1":                                 "which is not in listeners",
		"advertised.listeners=PLAINTEXT://[::]:1":                          "no client can dial",
	} {
		_, err := Resolve(Layer{Source: "the file", Values: pairs(settings)})
		if err == nil || !strings.HasPrefix(err.Error(), "the file: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v; want %q", settings, err, want)
		}
	}
}

func TestAnErrorNeverShowsASecret(t *testing.T) {
	for _, name := range []string{"sasl.jaas.config", "delegation.token.secret.key", "listener.name.a.plain.sasl.jaas.config", "ssl.key.pasword"} {
		if _, err := Resolve(Layer{Values: map[string]string{name: "hunter2"}}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestListeners(t *testing.T) {
	const file = "listeners=CONTROLLER://:9093,PLAINTEXT://127.0.0.1:9092 | advertised.listeners=PLAINTEXT://kafka:9092"
	controller := Listener{"CONTROLLER", "", 9093, Plaintext, hostName(), 9093, true}
	for _, test := range []struct {
		layers []string
		want   []Listener
	}{
		{[]string{"minnow.listen=[::1]:0"}, []Listener{{"PLAINTEXT", "::1", 0, Plaintext, "::1", 0, false}}},
		{[]string{"minnow.listen=0.0.0.0:1"}, []Listener{{"PLAINTEXT", "0.0.0.0", 1, Plaintext, "", 1, false}}},
		{[]string{"minnow.listen=:1 | minnow.advertise=kafka:2"}, []Listener{{"PLAINTEXT", "", 1, Plaintext, "kafka", 2, false}}},
		{[]string{"minnow.listen=:1", "listeners=A://a:2"}, []Listener{{"A", "a", 2, Plaintext, "a", 2, false}}},
		{[]string{file, "minnow.listen=:0"}, []Listener{controller, {"PLAINTEXT", "", 0, Plaintext, "kafka", 0, false}}},
		{[]string{file, "minnow.advertise=b:2"}, []Listener{controller, {"PLAINTEXT", "127.0.0.1", 9092, Plaintext, "b", 2, false}}},
		{
			[]string{"listeners=four://127.0.0.1:1, six://[::1]:1"},
			[]Listener{{"FOUR", "127.0.0.1", 1, Plaintext, "127.0.0.1", 1, false}, {"SIX", "::1", 1, Plaintext, "::1", 1, false}},
		},
		{
			[]string{"listeners=INTERNAL://:29092,QUORUM://:29093,HOST://0.0.0.0:9092 | controller.listener.names=QUORUM | " +
				"advertised.listeners=INTERNAL://broker:29092, HOST://localhost:19092 | " +
				"listener.security.protocol.map=QUORUM:PLAINTEXT,INTERNAL:PLAINTEXT,HOST:PLAINTEXT,SSL:SSL"},
			[]Listener{{"INTERNAL", "", 29092, Plaintext, "broker", 29092, false}, {"QUORUM", "", 29093, Plaintext, hostName(), 29093, true}, {"HOST", "0.0.0.0", 9092, Plaintext, "localhost", 19092, false}},
		},
	} {
		if got := resolve(t, test.layers...).Listeners(); !slices.Equal(got, test.want) {
			t.Errorf("%q:\n got %v\nwant %v", test.layers, got, test.want)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	layer := Layer{Values: pairs("node.id=1 | minnow.listen=localhost:0 | log.dirs=data | num.partitions=3 | log.retention.hours=1")}
	for b.Loop() {
		if _, err := Resolve(layer); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzResolve(f *testing.F) {
	f.Add("listeners=A://[::1]:1,CONTROLLER://:2 | minnow.listen=:0 | advertised.listeners=A://a:1 | minnow.topics=a:1")
	f.Add("broker.id=2 | controller.quorum.voters=2@a:1 | log.cleaner.min.cleanable.ratio=1e-4 | listener.name.a.max.connections=1")
	f.Fuzz(func(t *testing.T, settings string) {
		if _, err := Resolve(Layer{Values: pairs(settings)}); err == nil {
			resolve(t, settings).DescribeBroker()
		}
	})
}
