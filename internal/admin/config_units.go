package admin

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/platform/units"
)

// isRetention reports whether -1 means "no limit" for a config.
func isRetention(name string) bool { return name == "retention.ms" || name == "retention.bytes" }

// ParseConfigValue converts a typed duration or size, such as "7 days", to the number
// that Kafka expects for a config whose name ends in .ms or .bytes. A whole number is
// already in the unit that the name states. Other configs are returned unchanged.
func ParseConfigValue(name, typed string) (string, error) {
	var parse func(string) (int64, error)
	word := strings.ToLower(strings.TrimSpace(typed))
	_, notNumber := strconv.ParseInt(word, 10, 64)
	switch {
	case notNumber == nil:
		return typed, nil
	case isRetention(name) && slices.Contains([]string{"forever", "unlimited", "infinite", "no limit"}, word):
		return "-1", nil
	case strings.HasSuffix(name, ".ms"):
		parse = units.ParseDuration
	case strings.HasSuffix(name, ".bytes"):
		parse = units.ParseSize
	default:
		return typed, nil
	}
	number, err := parse(typed)
	if err != nil {
		return "", errorf(Invalid, "%.80s: %v", name, err).withCode(kerr.InvalidConfig.Message)
	}
	return strconv.FormatInt(number, 10), nil
}

// DescribeConfigValue returns a duration or size in words, such as "7 days". It returns ""
// for any other config.
func DescribeConfigValue(name, value string) string {
	number, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	switch {
	case err != nil:
		return ""
	case number == math.MaxInt64, number < 0 && isRetention(name):
		return "no limit"
	case strings.HasSuffix(name, ".ms"):
		return units.FormatDuration(number)
	case strings.HasSuffix(name, ".bytes"):
		return units.FormatSize(number)
	}
	return ""
}

// parseConfigValues applies ParseConfigValue to every value that is not nil.
func parseConfigValues(typed map[string]*string) (map[string]*string, error) {
	parsed := maps.Clone(typed)
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		if typed[name] == nil {
			continue
		}
		value, err := ParseConfigValue(name, *typed[name])
		if err != nil {
			return nil, err
		}
		parsed[name] = &value
	}
	return parsed, nil
}
