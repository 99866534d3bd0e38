package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Layer is one source of settings.
type Layer struct {
	// Source begins an error about one of the values, as in "--set: ...". It
	// may be empty.
	Source string
	Values map[string]string
}

// Resolve merges layers over the defaults of the profile that they select, and validates
// the result. A later layer overrides an earlier one. The error is one sentence for the
// user, and names the layer at fault.
func Resolve(layers ...Layer) (*Settings, error) {
	sources := make(map[string]string)
	s := &Settings{static: make(map[string]string), sources: sources}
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

// supersedes returns the key that name replaces when a later layer sets name, or "". If the
// earlier key stayed, it would override name or contradict it.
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

// keyError is an error in one key. Resolve adds where that key was set.
type keyError struct {
	name string
	error
}

func keyErrorf[Key ~string](name Key, format string, args ...any) error {
	return &keyError{string(name), fmt.Errorf(format, args...)}
}

func (s *Settings) resolve() error {
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		if err := checkStatic(name, s.static[name]); err != nil {
			return &keyError{name, err}
		}
	}
	s.derive()
	for _, step := range []func() error{
		s.resolveNodeID, s.resolveListeners, s.resolveQuorum, s.checkSecurity, s.resolveProfile, s.fitToCapacity,
		s.resolveStartupTopics, s.resolveUplink, s.checkDataDir, s.checkCrossKeyRules,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func checkStatic(name, text string) error {
	k := brokerTable.byName[name]
	if k == nil {
		return checkUnknownKey(name, text)
	}
	v, err := k.parse(text)
	if err != nil {
		return err
	}
	return k.checkSupported(v)
}

// resolveNodeID gives node.id and broker.id each other's value, as Kafka does.
func (s *Settings) resolveNodeID() error {
	node, broker := string(NodeID), string(BrokerID)
	switch {
	case s.isStatic(broker) && BrokerID.Get(s) >= 0 && !s.isStatic(node):
		s.static[node], s.sources[node] = s.static[broker], s.sources[broker]
		s.derive()
	case s.isStatic(broker) && BrokerID.Get(s) >= 0 && BrokerID.Get(s) != NodeID.Get(s):
		return keyErrorf(BrokerID, "broker.id is %d but node.id is %d: set only node.id", BrokerID.Get(s), NodeID.Get(s))
	case s.isStatic(node):
		s.static[broker], s.sources[broker] = s.static[node], s.sources[node]
	}
	return nil
}

func (s *Settings) checkDataDir() error {
	name := s.dataDirKey()
	if count := len(name.Get(s)); count > 1 {
		return keyErrorf(name, "%s is a comma-separated list of %d directories, but Minnow keeps its data in one", name, count)
	}
	return nil
}

// checkCrossKeyRules checks the rules that involve several keys, and the rules that Kafka
// applies only after parsing. Dynamic config changes are checked against them too.
func (s *Settings) checkCrossKeyRules() error {
	for _, name := range topicTable.byName["retention.ms"].parents {
		if v := s.value(name); !v.null {
			if v.integer == 0 {
				return keyErrorf(name, "%s is 0, but must be at least 1, or -1 for no limit", name)
			}
			break
		}
	}
	if topic := s.topicDefaults; topic.MinCompactionLagMillis > topic.MaxCompactionLagMillis {
		return keyErrorf("log.cleaner.min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms must not be above log.cleaner.max.compaction.lag.ms")
	}
	if s.value("max.connections.per.ip").integer == 0 && s.value("max.connections.per.ip.overrides").text == "" {
		return keyErrorf("max.connections.per.ip", "max.connections.per.ip is 0, which lets no client in")
	}
	if BrokerHeartbeatIntervalMs.Get(s) >= BrokerSessionTimeoutMs.Get(s) {
		return keyErrorf(BrokerHeartbeatIntervalMs, "%s must be below %s, which is %d", BrokerHeartbeatIntervalMs, BrokerSessionTimeoutMs, BrokerSessionTimeoutMs.Get(s))
	}
	if int64(ReplicaFetchWaitMaxMs.Get(s)) > ReplicaLagTimeMaxMs.Get(s) {
		return keyErrorf(ReplicaLagTimeMaxMs, "%s must not be below %s, or idle followers would fall out of sync", ReplicaLagTimeMaxMs, ReplicaFetchWaitMaxMs)
	}
	if GroupMinSessionTimeoutMs.Get(s) > GroupMaxSessionTimeoutMs.Get(s) {
		return keyErrorf(GroupMinSessionTimeoutMs, "%s must not be above %s", GroupMinSessionTimeoutMs, GroupMaxSessionTimeoutMs)
	}
	return s.checkGroupDefaults()
}
