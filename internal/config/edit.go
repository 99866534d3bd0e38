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

// Edit is one change to one config.
type Edit struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value *string // may be nil only for a deletion
}

// CheckEdits refuses edits that are wrong whatever they are applied to. Its
// error is an *errcode.Error. The other functions on edits rely on it.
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
	// For a topic, Kafka stumbles over an unknown operation instead of refusing it.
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
				list = k.fallback.text // Kafka starts from here, not from what is inherited.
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
		if counts[operand]++; counts[operand] == 1 {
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
