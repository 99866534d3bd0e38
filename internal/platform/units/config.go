package units

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// isRetention reports whether -1 means "no limit" for a config.
func isRetention(name string) bool { return name == "retention.ms" || name == "retention.bytes" }

// ParseConfig converts a duration or size as a person types it, such as "7 days", to the number that
// Kafka expects for a config whose name ends in .ms or .bytes. A whole number is already in the unit
// that the name states. Other configs are returned unchanged.
func ParseConfig(name, typed string) (string, error) {
	var parse func(string) (int64, error)
	word := strings.ToLower(strings.TrimSpace(typed))
	_, notNumber := strconv.ParseInt(word, 10, 64)
	switch {
	case notNumber == nil:
		return typed, nil
	case isRetention(name) && slices.Contains([]string{"forever", "unlimited", "infinite", "no limit"}, word):
		return "-1", nil
	case strings.HasSuffix(name, ".ms"):
		parse = ParseDuration
	case strings.HasSuffix(name, ".bytes"):
		parse = ParseSize
	default:
		return typed, nil
	}
	number, err := parse(typed)
	if err != nil {
		return "", fmt.Errorf("%.80s: %w", name, err)
	}
	return strconv.FormatInt(number, 10), nil
}

// DescribeConfig returns a duration or size in words, such as "7 days". It returns ""
// for any other config.
func DescribeConfig(name, value string) string {
	number, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	switch {
	case err != nil:
		return ""
	case number == math.MaxInt64, number < 0 && isRetention(name):
		return "no limit"
	case strings.HasSuffix(name, ".ms"):
		return FormatDuration(number)
	case strings.HasSuffix(name, ".bytes"):
		return FormatSize(number)
	}
	return ""
}
