package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Layer is one source of settings.
type Layer struct {
	// Source begins an error about one of the values, as in "--set: ...". It
	// may be empty.
	Source string
	Values map[string]string
}

// Resolve merges layers, of which a later one wins, over the defaults of the
// profile that they choose. Its error is one sentence for a person.
func Resolve(layers ...Layer) (*Settings, error) {
	s := &Settings{static: make(map[string]string)}
	sources := make(map[string]string)
	for _, layer := range layers {
		for name := range layer.Values {
			delete(s.static, supersedes(name))
		}
		for name, text := range layer.Values {
			s.static[name], sources[name] = text, layer.Source
		}
	}
	if err := s.resolve(); err != nil {
		if blamed, ok := errors.AsType[*keyError](err); ok && sources[blamed.name] != "" {
			return nil, fmt.Errorf("%s: %w", sources[blamed.name], err)
		}
		return nil, err
	}
	return s, nil
}

// supersedes returns the key of an earlier layer that would otherwise win over
// name or contradict it, or "".
func supersedes(name string) string {
	switch name {
	case string(Listeners):
		return string(Listen)
	case string(AdvertisedListeners):
		return string(Advertise)
	case string(LogDir):
		return string(LogDirs)
	case string(NodeID):
		return string(BrokerID)
	case string(BrokerID):
		return string(NodeID)
	}
	return ""
}

// keyError is a fault that one key is to blame for.
type keyError struct {
	name string
	error
}

func blame[Key ~string](name Key, format string, args ...any) error {
	return &keyError{string(name), fmt.Errorf(format, args...)}
}

func (s *Settings) resolve() error {
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		if err := checkStatic(name, s.static[name]); err != nil {
			return &keyError{name, err}
		}
	}
	profile := brokerTable.byName[string(Profile)].fallback.text
	if text, ok := s.static[string(Profile)]; ok {
		profile = trim(text)
	}
	s.profile = profileDefaults(profile)
	s.derive()
	for _, step := range []func() error{
		s.resolveNodeID, s.resolveListeners, s.resolveStartupTopics, s.checkAlone, s.checkDataDir, s.checkTogether,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	s.derive()
	return nil
}

func checkStatic(name, text string) error {
	k := brokerTable.byName[name]
	if k == nil {
		return checkForeign(name, text)
	}
	v, err := k.parse(text)
	if err != nil {
		return err
	}
	return k.supports(v)
}

// resolveNodeID gives node.id and broker.id each other's value, as Kafka does.
func (s *Settings) resolveNodeID() error {
	node, broker := string(NodeID), string(BrokerID)
	switch {
	case s.isStatic(broker) && BrokerID.Get(s) >= 0 && !s.isStatic(node):
		s.static[node] = s.static[broker]
		s.derive()
	case s.isStatic(broker) && BrokerID.Get(s) >= 0 && BrokerID.Get(s) != NodeID.Get(s):
		return blame(BrokerID, "broker.id is %d but node.id is %d: set only node.id", BrokerID.Get(s), NodeID.Get(s))
	case s.isStatic(node):
		s.static[broker] = s.static[node]
	}
	return nil
}

// checkAlone refuses the settings of a node that expects others.
func (s *Settings) checkAlone() error {
	const alone = "this version of Minnow runs as a single node"
	if roles := ProcessRoles.Get(s); !slices.Contains(roles, "broker") || !slices.Contains(roles, "controller") {
		return blame(ProcessRoles, "process.roles must be broker,controller: %s", alone)
	}
	for _, voter := range ControllerQuorumVoters.Get(s) {
		id, address, _ := strings.Cut(voter, "@")
		number, ok := kindInt.parse(id)
		if _, _, err := splitAddress(address); err != nil || !ok {
			return blame(ControllerQuorumVoters, "controller.quorum.voters has %s, which is not ID@HOST:PORT", quote(voter))
		}
		if number.integer != int64(s.NodeID()) {
			return blame(ControllerQuorumVoters, "controller.quorum.voters names node %d, but node.id is %d and %s", number.integer, s.NodeID(), alone)
		}
	}
	// A host name may be an alias of this machine, so the port has to tell.
	servers := ControllerQuorumBootstrapServers.Get(s)
	for _, server := range servers {
		_, port, err := splitAddress(server)
		own := func(l Listener) bool { return l.Controller && (l.Port == port || l.AdvertisedPort == port) }
		if err != nil || len(servers) > 1 || !slices.ContainsFunc(s.listeners, own) {
			return blame(ControllerQuorumBootstrapServers, "controller.quorum.bootstrap.servers may name only this node's controller listener: %s", alone)
		}
	}
	return nil
}

func (s *Settings) checkDataDir() error {
	name := s.dataDirKey()
	if count := len(name.Get(s)); count > 1 {
		return blame(name, "%s is a comma-separated list of %d directories, but Minnow keeps its data in one", name, count)
	}
	return nil
}

// checkTogether holds the rules that span keys, and those that Kafka applies
// only once it has read them all. Dynamic changes must keep them too.
func (s *Settings) checkTogether() error {
	for _, name := range topicTable.byName["retention.ms"].parents {
		if v := s.value(name); !v.null {
			if v.integer == 0 {
				return blame(name, "%s is 0, but must be at least 1, or -1 for no limit", name)
			}
			break
		}
	}
	if topic := s.topicDefaults; topic.MinCompactionLagMillis > topic.MaxCompactionLagMillis {
		return blame("log.cleaner.min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms must not be above log.cleaner.max.compaction.lag.ms")
	}
	if s.value("max.connections.per.ip").integer == 0 && s.value("max.connections.per.ip.overrides").text == "" {
		return blame("max.connections.per.ip", "max.connections.per.ip is 0, which lets no client in")
	}
	if GroupMinSessionTimeoutMs.Get(s) > GroupMaxSessionTimeoutMs.Get(s) {
		return blame(GroupMinSessionTimeoutMs, "%s must not be above %s", GroupMinSessionTimeoutMs, GroupMaxSessionTimeoutMs)
	}
	return nil
}
