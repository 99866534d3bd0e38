package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// Edit is one operation of IncrementalAlterConfigs (KIP-339).
type Edit struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value *string // may be nil only for a deletion
}

// CheckEdits refuses duplicate names and null values, with an *errcode.Error. Call it
// before any other function that takes edits.
func CheckEdits(edits []Edit) error {
	seen := make(map[string]bool, len(edits))
	for _, edit := range edits {
		if seen[edit.Name] {
			return errcode.New(errcode.InvalidRequest, "the config %s is given twice", quote(edit.Name))
		}
		seen[edit.Name] = true
		if edit.Value == nil && edit.Op != kmsg.IncrementalAlterConfigOpDelete {
			return errcode.New(errcode.InvalidRequest, "the config %s has a null value", quote(edit.Name))
		}
	}
	return nil
}

// EditTopic returns a topic's overrides as they are after edits, without
// changing the given map. Its error is an *errcode.Error.
func EditTopic(overrides map[string]string, edits []Edit) (map[string]string, error) {
	// For a topic, Kafka answers an unknown operation with UNKNOWN_SERVER_ERROR.
	next, err := topicTable.edit(overrides, edits, errcode.UnknownServerError)
	if err != nil {
		return nil, err
	}
	return next, ValidateTopic(next)
}

// InertTopicConfigs returns the names among a topic's overrides that have no effect.
func InertTopicConfigs(overrides map[string]string) []string {
	return topicTable.withoutEffect(overrides)
}

// InertBrokerConfigs returns the names among a broker's configs that have no effect.
func InertBrokerConfigs(configs map[string]string) []string {
	return slices.DeleteFunc(brokerTable.withoutEffect(configs), func(name string) bool {
		return isListenerLimit(name) || isListenerSecurity(name)
	})
}

func (t *table) edit(configs map[string]string, edits []Edit, unknownOpCode int16) (map[string]string, error) {
	next := make(map[string]string, len(configs))
	maps.Copy(next, configs)
	for _, edit := range edits {
		if edit.Op == kmsg.IncrementalAlterConfigOpDelete {
			delete(next, edit.Name)
			continue
		}
		if err := checkSize(edit.Name, *edit.Value); err != nil {
			return nil, errcode.New(errcode.InvalidConfig, "%v", err)
		}
		switch edit.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			next[edit.Name] = *edit.Value
		case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
			k := t.byName[edit.Name]
			if k == nil || k.kind != kindList {
				return nil, errcode.New(errcode.InvalidConfig, "%s is not a list, so it cannot be appended to or subtracted from", quote(edit.Name))
			}
			list, ok := next[edit.Name]
			if !ok {
				list = k.defaultValue.text // Kafka starts from the built-in default, not the inherited value.
			}
			next[edit.Name] = editList(list, edit)
		default:
			return nil, errcode.New(unknownOpCode, "%d is not a config operation", edit.Op)
		}
	}
	return next, nil
}

// editList appends or subtracts items. Like Kafka it compares them untrimmed.
func editList(list string, edit Edit) string {
	items := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	operands := strings.Split(strings.TrimRight(*edit.Value, ","), ",")
	counts := make(map[string]int)
	if edit.Op == kmsg.IncrementalAlterConfigOpSubtract {
		for _, operand := range operands {
			counts[operand]++
		}
		items = slices.DeleteFunc(items, func(item string) bool {
			counts[item]--
			return counts[item] >= 0
		})
		return strings.Join(items, ",")
	}
	for _, item := range items {
		counts[item]++
	}
	for _, operand := range operands {
		counts[operand]++
		if counts[operand] == 1 {
			items = append(items, operand)
		}
	}
	return strings.Join(items, ",")
}

// checkSize keeps a stored config within what every version of DescribeConfigs
// can carry.
func checkSize(name, text string) error {
	if len(name) > math.MaxInt16 || len(text) > math.MaxInt16 {
		return fmt.Errorf("the config %s has a name or a value of more than %d bytes", quote(name), math.MaxInt16)
	}
	return nil
}

// maxDynamicBytes limits the dynamic configs of one broker, and the cluster-wide defaults.
// As on Kafka, unknown names are stored too, so nothing else limits their number.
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
		// The defaults must also be valid on a broker that does not override them.
		if err := s.WithDynamic(configs, nil).checkCrossKeyRules(); err != nil {
			return err
		}
		next = s.WithDynamic(configs, s.thisBroker)
	}
	if err := next.checkCrossKeyRules(); err != nil {
		return err
	}
	return checkTransition(s, next)
}

func (s *Settings) checkDynamicKey(name, text string, level scope) error {
	k := brokerTable.byName[name]
	overridesListener := k == nil
	if overridesListener {
		k = listenerOverride(name)
	}
	if k == nil {
		return nil // Like Kafka, store an unknown name, which some tool may use.
	}
	switch {
	case k.missingFeature != "":
		return fmt.Errorf("%s asks for %s, which this version of Minnow does not have", quote(name), k.missingFeature)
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

// checkTransition applies Kafka's rules for dynamic changes to some inert keys, so that a
// script that fails on Kafka also fails here.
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
