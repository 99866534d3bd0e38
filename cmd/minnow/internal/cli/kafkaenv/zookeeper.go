package kafkaenv

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

const (
	zooKeeperKey = "zookeeper.connect"
	// The suggested controller ports are far from those that compose files give to clients.
	// Each node gets its own, so that the advice also fits brokers on one machine.
	firstControllerPort = 9700
	// usualBrokers and maxSuggestedBrokers bound the size of the suggested cluster.
	usualBrokers, maxSuggestedBrokers = 3, 9
)

// given is a value, with its variable or key as the user spelt it.
type given struct{ name, text string }

// zooKeeperBroker is a broker whose settings name a ZooKeeper and no quorum.
type zooKeeperBroker struct {
	settings *config.Settings
	// values is indexed by key. It includes variables that are not Minnow settings.
	values map[string]given
	// variablePrefix is empty if the settings are not variables.
	variablePrefix string
}

// CheckZooKeeper refuses the settings of a broker that expects to find others through
// ZooKeeper. Each broker would run alone, and clients would see only some of the records.
// environment is nil unless --kafka-env is set.
func CheckZooKeeper(settings *config.Settings, environment []string) error {
	b := readZooKeeperBroker(settings, environment)
	connect := b.values[zooKeeperKey]
	hasQuorum := len(settings.Voters()) > 0 || len(config.ControllerQuorumBootstrapServers.Get(settings)) > 0
	if strings.TrimSpace(connect.text) == "" || hasQuorum {
		return nil
	}
	evidence, brokers := b.clusterEvidence()
	if evidence == "" {
		return nil
	}
	return fmt.Errorf("%s with %s describes one of several brokers, but Minnow has no ZooKeeper, so each would run alone with a part of the records. "+
		"For a lone broker, remove %[1]s. For a cluster, start every broker on an empty data directory, with its own id and controller port, and "+
		"the same list of all their ids and hosts. For this one, set %[3]s",
		connect.name, evidence, strings.Join(b.clusterSettings(brokers), " "))
}

func readZooKeeperBroker(settings *config.Settings, environment []string) zooKeeperBroker {
	b := zooKeeperBroker{settings: settings, values: make(map[string]given)}
	for key, text := range settings.Static() {
		b.values[key] = given{key, text}
		if source := settings.SourceOf(key); keyOf(source) != "" {
			b.values[key] = given{source, text}
		}
	}
	for _, entry := range slices.Sorted(slices.Values(environment)) {
		variable, text, _ := strings.Cut(entry, "=")
		key := cmp.Or(keyOf(variable), map[string]string{"BROKER_ID_COMMAND": "broker.id.command"}[variable])
		if key == "" || text == "" {
			continue
		}
		if _, isSet := b.values[key]; !isSet {
			b.values[key] = given{variable, text}
		}
		if strings.HasPrefix(variable, bitnamiPrefix) {
			b.variablePrefix = bitnamiPrefix
		} else if key == zooKeeperKey && b.variablePrefix == "" {
			b.variablePrefix = prefix
		}
	}
	return b
}

// clusterEvidence returns a setting that a single broker would not have, or "", and the
// smallest number of brokers that the settings imply.
func (b zooKeeperBroker) clusterEvidence() (evidence string, brokers int) {
	for _, key := range slices.Sorted(maps.Keys(b.values)) {
		countsReplicas := strings.HasSuffix(key, "replication.factor") || strings.HasSuffix(key, ".min.isr") || key == "min.insync.replicas"
		if count, _ := strconv.Atoi(strings.TrimSpace(b.values[key].text)); countsReplicas && count > max(brokers, 1) {
			evidence, brokers = fmt.Sprintf("%s=%d", b.values[key].name, count), count
		}
	}
	for _, topic := range b.settings.StartupTopics() {
		if count := int(topic.Replicas); count > max(brokers, 1) {
			evidence, brokers = fmt.Sprintf("%d replicas of the topic %s", count, topic.Name), count
		}
	}
	id, source := b.id()
	if !isFirstID(id) {
		evidence = cmp.Or(evidence, source)
	}
	return cmp.Or(evidence, b.values["broker.id.command"].name), brokers
}

// id returns the broker's id and where it comes from. ZooKeeper could assign ids, in which
// case only a host name such as kafka2 identifies the broker.
func (b zooKeeperBroker) id() (id int, source string) {
	if own, isSet := b.values[string(config.NodeID)]; isSet {
		return int(b.settings.NodeID()), fmt.Sprintf("%s=%d", own.name, b.settings.NodeID())
	}
	for _, l := range b.settings.Listeners() {
		if match := regexp.MustCompile(`^(?:kafka|broker|kafka[-_]?broker)[-_]?(\d{1,2})(?:\.|$)`).FindStringSubmatch(l.AdvertisedHost); match != nil {
			id, _ = strconv.Atoi(match[1])
			return id, "the host name " + l.AdvertisedHost
		}
	}
	return int(b.settings.NodeID()), ""
}

// isFirstID reports whether people begin to count brokers at id: 0, 1, 10, 11, 100, 101 and so on.
func isFirstID(id int) bool { return regexp.MustCompile(`^(10*)?[01]$`).MatchString(strconv.Itoa(id)) }

// clusterSettings returns the assignments that make this broker a node of a cluster.
func (b zooKeeperBroker) clusterSettings(brokers int) (assignments []string) {
	assign := func(key, text string) {
		if b.variablePrefix != "" {
			key = variableOf(b.variablePrefix, key)
		}
		assignments = append(assignments, key+"="+text)
	}
	id, _ := b.id()
	first := min(id, id-id%10+1)
	portOf := func(id int) string { return strconv.Itoa(firstControllerPort + id%100) }
	controller := config.ControllerListenerNames.Get(b.settings)[0]

	var listeners, voters []string
	var between config.Listener
	for _, l := range b.settings.Listeners() {
		if l.Name == b.settings.InterBrokerListener() {
			between = l
		}
		if !l.Controller {
			listeners = append(listeners, l.Name+"://"+net.JoinHostPort(l.Host, strconv.Itoa(l.Port)))
		}
	}
	for offset := range min(max(brokers, usualBrokers, id-first+1), maxSuggestedBrokers) {
		other := first + offset
		voters = append(voters, fmt.Sprintf("%d@%s", other, net.JoinHostPort(b.guessHost(between.AdvertisedHost, id, other), portOf(other))))
	}
	if _, isSet := b.values[string(config.NodeID)]; !isSet {
		assign(string(config.NodeID), strconv.Itoa(id))
	}
	assign(string(config.Listeners), strings.Join(append(listeners, controller+"://:"+portOf(id)), ","))
	assign(string(config.ControllerQuorumVoters), strings.Join(voters, ","))
	if between.Protocol != config.Plaintext {
		// The quorum must be no less protected than replication.
		protocols := []string{controller + ":" + string(between.Protocol)}
		for _, l := range b.settings.Listeners() {
			protocols = append(protocols, l.Name+":"+string(l.Protocol))
		}
		assign(string(config.ListenerSecurityProtocolMap), strings.Join(protocols, ","))
	}
	return assignments
}

// guessHost guesses the host name of the broker other from host, which belongs to the
// broker id: kafka1 suggests kafka2. It returns a placeholder if it cannot.
func (b zooKeeperBroker) guessHost(host string, id, other int) string {
	label, domain, hasDomain := strings.Cut(host, ".")
	stem := strings.TrimRight(label, "0123456789")
	number, err := strconv.Atoi(label[len(stem):])
	switch isLocal := host == "localhost" || host == "127.0.0.1"; {
	case isLocal && b.variablePrefix == "", !isLocal && host != "" && other == id:
		return host
	case err != nil || stem == "" || number+other-id < 0 || net.ParseIP(host) != nil:
		return fmt.Sprintf("HOST-OF-BROKER-%d", other)
	case hasDomain:
		domain = "." + domain
	}
	return fmt.Sprintf("%s%0*d%s", stem, len(label)-len(stem), number+other-id, domain)
}
