package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/minnow/minnow/protocol/errcode"
)

// maxDynamicBytes bounds the dynamic configs of one broker, and the cluster's
// defaults. Kafka stores any name that it does not know, so nothing else would.
const maxDynamicBytes = 1 << 20

// EditBroker returns a broker's dynamic configs as they are after edits, without
// changing the given map. s holds the dynamic configs that are in force on that
// broker. The error is an *errcode.Error.
func (s *Settings) EditBroker(configs map[string]string, edits []Edit) (map[string]string, error) {
	return s.editDynamic(configs, edits, perBroker)
}

// EditClusterDefaults is EditBroker for the dynamic configs that all brokers share.
func (s *Settings) EditClusterDefaults(configs map[string]string, edits []Edit) (map[string]string, error) {
	return s.editDynamic(configs, edits, clusterWide)
}

func (s *Settings) editDynamic(configs map[string]string, edits []Edit, level scope) (map[string]string, error) {
	next, err := brokerTable.edit(configs, edits, errcode.InvalidRequest)
	if err != nil {
		return nil, err
	}
	// Kafka answers INVALID_REQUEST here, where a topic gets INVALID_CONFIG.
	if err := s.checkDynamic(next, level); err != nil {
		return nil, errcode.New(errcode.InvalidRequest, "%v", err)
	}
	return next, nil
}

func (s *Settings) checkDynamic(configs map[string]string, level scope) error {
	size := 0
	for name, text := range configs {
		size += len(name) + len(text)
	}
	if size > maxDynamicBytes {
		return fmt.Errorf("the dynamic configs would take %d bytes, but the limit is %d", size, maxDynamicBytes)
	}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if err := s.checkDynamicKey(name, configs[name], level); err != nil {
			return err
		}
	}
	next := s.WithDynamic(s.clusterWide, configs)
	if level == clusterWide {
		// The defaults must hold on a broker that does not override them, too.
		if err := s.WithDynamic(configs, nil).checkTogether(); err != nil {
			return err
		}
		next = s.WithDynamic(configs, s.thisBroker)
	}
	if err := next.checkTogether(); err != nil {
		return err
	}
	return checkTransition(s, next)
}

func (s *Settings) checkDynamicKey(name, text string, level scope) error {
	k := brokerTable.byName[name]
	overridesListener := k == nil
	if overridesListener {
		if k = listenerOverride(name); k == nil {
			return nil // As in Kafka, it is stored for whichever tool set it.
		}
	}
	switch {
	case k.lacking != "":
		return fmt.Errorf("%s asks for %s, which this version of Minnow does not have", quote(name), k.lacking)
	case isAuthenticationKey(k) && level == perBroker:
		return s.checkDynamicSecurity(name, text, k)
	case k.scope == readOnly && !overridesListener, name == string(Listeners), name == string(ListenerSecurityProtocolMap):
		return fmt.Errorf("%s cannot be changed while the broker runs", name)
	case level == clusterWide && overridesListener && !slices.Contains([]string{"max.connections", "max.connection.creation.rate", "num.network.threads"}, k.name),
		level == clusterWide && k.scope == perBroker:
		return fmt.Errorf("%s can be set only for one broker, not as the default of all", quote(name))
	}
	_, err := k.parse(text)
	return err
}

// checkTransition holds Kafka's rules for dynamic changes to keys that have no
// effect here, so that a script which Kafka would refuse does not seem to work.
func checkTransition(old, next *Settings) error {
	for _, name := range []Int32{
		"background.threads", "log.cleaner.threads", "num.io.threads", "num.network.threads",
		"num.recovery.threads.per.data.dir", "num.replica.fetchers",
	} {
		from, to := int64(name.Get(old)), int64(name.Get(next))
		if from != to && (to < max(1, from/2) || to > from*2) {
			return fmt.Errorf("%s is %d, and one change may at most halve or double it", name, from)
		}
	}
	for _, limit := range []struct {
		local Int64
		total int64
	}{
		{"log.local.retention.ms", next.topicDefaults.RetentionMillis},
		{"log.local.retention.bytes", next.topicDefaults.RetentionBytes},
	} {
		if local := limit.local.Get(next); limit.total >= 0 && (local == -1 || local > limit.total) {
			return fmt.Errorf("%s must not be above the whole retention, which is %d", limit.local, limit.total)
		}
	}
	for _, dir := range List("cordoned.log.dirs").Get(next) {
		if dir != "*" && dir != next.DataDir() {
			return fmt.Errorf("cordoned.log.dirs has %s, which is not the data directory", quote(dir))
		}
	}
	return nil
}
