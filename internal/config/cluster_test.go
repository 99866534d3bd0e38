package config

import (
	"slices"
	"strings"
	"testing"
)

const (
	combined    = "node.id=1 | listeners=PLAINTEXT://:9092,CONTROLLER://:9093 | "
	threeVoters = "controller.quorum.voters=1@a:9093, 2@b:9093,3@[::2]:9093"
)

func TestALoneNodeMayNameItselfAsTheQuorum(t *testing.T) {
	for _, quorum := range []string{
		"controller.quorum.voters=1@no-such-host:9093",
		"controller.quorum.bootstrap.servers=localhost:9093",
		"controller.quorum.bootstrap.servers=" + hostName() + ":9093",
		"controller.quorum.bootstrap.servers=kafka:9093 | advertised.listeners=CONTROLLER://kafka:9093",
	} {
		s := resolve(t, combined+quorum)
		if controller, ok := s.ControllerListener(); s.HasPeers() || Profile.Get(s) != "dev" || s.Listeners()[0].AdvertisedHost != "" || !ok || controller.AdvertisedHost == "" {
			t.Errorf("%s: peers %q, profile %s, listeners %v", quorum, s.BootstrapPeers(), Profile.Get(s), s.Listeners())
		}
	}
	if _, ok := resolve(t).ControllerListener(); ok {
		t.Error("a node without settings has a controller listener")
	}
}

func TestANodeWithPeersHasKafkasDefaultsAndAName(t *testing.T) {
	s := resolve(t, combined+threeVoters)
	listeners := []Listener{{"PLAINTEXT", "", 9092, Plaintext, hostName(), 9092, false}, {"CONTROLLER", "", 9093, Plaintext, "a", 9093, true}}
	if !slices.Equal(s.Voters(), []Voter{{1, "a:9093"}, {2, "b:9093"}, {3, "[::2]:9093"}}) || !slices.Equal(s.Listeners(), listeners) ||
		Profile.Get(s) != "kafka" || CapReplicationFactor.Get(s) {
		t.Errorf("voters %v, listeners %v, profile %s", s.Voters(), s.Listeners(), Profile.Get(s))
	}
	if !CapReplicationFactor.Get(resolve(t, combined+threeVoters, "minnow.profile=dev")) {
		t.Error("the profile cannot be chosen")
	}
	joining := resolve(t, combined+"controller.quorum.bootstrap.servers=a:9093,localhost:9093,localhost:9094")
	if got := joining.BootstrapPeers(); !slices.Equal(got, []string{"a:9093", "localhost:9094"}) || !joining.HasPeers() {
		t.Errorf("the peers are %q", got)
	}
}

func TestRoles(t *testing.T) {
	broker := resolve(t, "node.id=4 | process.roles=broker | listeners=A://:1,B://:2 | inter.broker.listener.name=b | "+threeVoters)
	if _, ok := broker.ControllerListener(); ok || !broker.IsBroker() || broker.IsController() || broker.InterBrokerListener() != "B" {
		t.Errorf("the broker has %v and replicates on %q", broker.Listeners(), broker.InterBrokerListener())
	}
	controller := resolve(t, "process.roles=controller | listeners=CONTROLLER://:9093 | "+threeVoters)
	if _, ok := controller.ControllerListener(); !ok || controller.IsBroker() || !controller.IsController() || controller.InterBrokerListener() != "" {
		t.Errorf("the controller has %v", controller.Listeners())
	}
	for listeners, want := range map[string]string{"CONTROLLER://:1,A://:2,B://:3": "A", "A://:2,PLAINTEXT://:3": "PLAINTEXT"} {
		if got := resolve(t, "listeners="+listeners).InterBrokerListener(); got != want {
			t.Errorf("%s: brokers meet on %s", listeners, got)
		}
	}
}

func TestAClusterThatCannotWorkIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		threeVoters: "needs a listener for them",
		combined + "controller.quorum.voters=2@b:1":        "lacks this node, 1",
		combined + "controller.quorum.voters=1@a:1,1@b:1":  "twice",
		combined + "controller.quorum.voters=1@a:1,2@a:1":  "twice",
		combined + "controller.quorum.bootstrap.servers=a": "is not HOST:PORT",
		combined + "inter.broker.listener.name=CONTROLLER": "not one of the listeners for clients",
		combined + "process.roles=controller":              "serves no clients",
		combined + "process.roles=broker":                  "does not include controller",
		"process.roles=broker | " + threeVoters:            "must include controller",
		"broker.heartbeat.interval.ms=3000":                "must be below broker.session.timeout.ms",
		"replica.lag.time.max.ms=499":                      "must not be below",
		"replica.selector.class=com.example.Selector":      "must be empty or",
	} {
		if _, err := Resolve(Layer{Values: pairs(settings)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", settings, err, want)
		}
	}
}

func TestEachProfileResolvesOnANodeWithPeers(t *testing.T) {
	for _, profile := range []string{"kafka", "dev", "edge"} {
		s := resolve(t, combined+threeVoters, "minnow.profile="+profile)
		if Profile.Get(s) != profile || !s.HasPeers() || DefaultReplicationFactor.Get(s) != clusterReplicationFactor {
			t.Errorf("%s: profile %s, peers %q, replication factor %d", profile, Profile.Get(s), s.BootstrapPeers(), DefaultReplicationFactor.Get(s))
		}
	}
}
