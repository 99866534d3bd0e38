package config

import (
	"math"
	"strings"
	"time"
)

// A typed key is the name of a broker key, with the type of its value. A key
// that has no value gives the zero value.
type (
	// Bool is a key that is true or false.
	Bool string
	// Int16 is a key of Kafka's type short.
	Int16 string
	// Int32 is a key of Kafka's type int.
	Int32 string
	// Int64 is a key of Kafka's type long.
	Int64 string
	// String is a key whose value is text.
	String string
	// List is a key whose value is comma-separated items.
	List string
)

// Get returns the key's value in s.
func (k Bool) Get(s *Settings) bool { return s.value(string(k)).text == "true" }

// Get returns the key's value in s.
func (k Int16) Get(s *Settings) int16 { return int16(s.value(string(k)).integer) }

// Get returns the key's value in s.
func (k Int32) Get(s *Settings) int32 { return int32(s.value(string(k)).integer) }

// Get returns the key's value in s.
func (k Int64) Get(s *Settings) int64 { return s.value(string(k)).integer }

// Get returns the key's value in s.
func (k String) Get(s *Settings) string { return s.value(string(k)).text }

// Get returns the key's items in s. The caller must not change them.
func (k List) Get(s *Settings) []string { return s.value(string(k)).items }

// Duration returns the key's value in s, in the unit that ends its name.
func (k Int32) Duration(s *Settings) time.Duration { return Int64(k).Duration(s) }

// Duration returns the key's value in s, in the unit that ends its name. More
// than a Duration can hold gives the longest one.
func (k Int64) Duration(s *Settings) time.Duration {
	unit := unitOf(string(k))
	limit := int64(math.MaxInt64 / unit)
	return time.Duration(max(-limit, min(k.Get(s), limit))) * unit
}

func unitOf(name string) time.Duration {
	switch {
	case strings.HasSuffix(name, ".hours"):
		return time.Hour
	case strings.HasSuffix(name, ".minutes"):
		return time.Minute
	case strings.HasSuffix(name, ".seconds"):
		return time.Second
	default:
		return time.Millisecond
	}
}
