package config

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// The keys that fit a broker to a small machine.
const (
	DiskBudget  Int64 = "minnow.disk.budget"
	MemoryLimit Int64 = "minnow.memory.limit"
)

// The values of the topic config minnow.drop.
const (
	DropNever     = "never"
	DropForwarded = "forwarded"
	DropOldest    = "oldest"
)

const (
	dropKey     = "minnow.drop"
	priorityKey = "minnow.priority"

	minDiskBudget = 16 << 20
	// MinMemoryLimit is the least in which a broker can work.
	MinMemoryLimit = 48 << 20
)

func capacityKeys() []key {
	return []key{
		sizeKey(DiskBudget, "0").zeroOrAtLeast(minDiskBudget).
			honoured("The most that the data directory may take. 0 leaves that to the volume."),
		sizeKey(MemoryLimit, "0").zeroOrAtLeast(MinMemoryLimit).
			honoured("The memory that the broker is sized for. 0 is no limit. The command's default is its cgroup's limit."),
	}
}

// Kafka's tools should list the same configs as on Kafka, so these are described only when set.
func ownTopicKeys() []key {
	return []key{
		stringKey(dropKey, DropNever).oneOf(DropNever, DropForwarded, DropOldest).inherits(dropKey).internal().
			honoured("What may be deleted when the disk is full: nothing, what the uplink has forwarded, or that and then the oldest records. A compacted topic does not inherit it."),
		intKey(priorityKey, "0").internal().
			honoured("How much the topic matters. A higher one is forwarded sooner and dropped later."),
	}
}

// sizeKey is a number of bytes that may have a unit. Kafka's keys may not, as on Kafka.
func sizeKey(name Int64, fallback string) key {
	k := longKey(name, fallback)
	k.hasUnits = true
	return k
}

func (k key) zeroOrAtLeast(minBytes int64) key {
	return k.with(rule{
		func(v value) bool { return v.integer == 0 || v.integer >= minBytes },
		"0, or at least " + strconv.FormatInt(minBytes>>20, 10) + "MiB",
	})
}

// parseSize reads a number of bytes, such as 1.5GiB or "500 MB". A bare K, M, G
// or T is binary, as it is to Docker, systemd and Java.
func parseSize(text string) (value, bool) {
	text = strings.ToLower(trim(text))
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit, digits := text[len(digits):], trim(digits)
	if unit == "" || unit == "b" {
		return parseInteger(digits, 64)
	}
	base, isUnit := map[string]float64{"": 1024, "i": 1024, "ib": 1024, "b": 1000}[unit[1:]]
	power := strings.IndexByte("kmgt", unit[0]) + 1
	number, err := strconv.ParseFloat(digits, 64)
	bytes := number * math.Pow(base, float64(power))
	if !isUnit || power == 0 || err != nil || strings.Trim(digits, "0123456789.") != "" || bytes >= math.MaxInt64 {
		return value{}, false
	}
	return integerValue(int64(math.Ceil(bytes))), true
}

// fitToCapacity lowers the defaults that would not fit the disk budget or the
// memory limit. A key that is set keeps its value.
func (s *Settings) fitToCapacity() error {
	if s.profile == nil {
		s.profile = make(map[string]string)
	}
	lower := func(name string, most int64, cause Int64) {
		if s.value(name).integer > most && !s.isStatic(name) {
			s.profile[name], s.sources[name] = strconv.FormatInt(most, 10), string(cause)
		}
	}
	if budget := DiskBudget.Get(s); budget > 0 {
		// Data is dropped and compacted a segment at a time.
		const leastSegmentBytes = 2 << 20 // A batch must fit one.
		for _, name := range []string{
			"log.segment.bytes", string(OffsetsTopicSegmentBytes), string(TransactionStateLogSegmentBytes), string(ShareStateTopicSegmentBytes),
		} {
			lower(name, max(budget/32, leastSegmentBytes), DiskBudget)
		}
	}
	if limit := MemoryLimit.Get(s); limit > 0 {
		for name, divisor := range memoryShares() {
			lower(name, limit/divisor, MemoryLimit)
		}
	}
	s.derive()
	return nil
}

// memoryShares returns, for each key that the memory limit bounds, by how much it is divided.
func memoryShares() map[string]int64 {
	return map[string]int64{
		string(SASLServerMaxReceiveSize):     2048,
		string(RequestMemoryBytes):           16,
		string(ReplicaFetchResponseMaxBytes): 32,
		string(UplinkBufferBytes):            16,
		string(LogCleanerDedupeBufferSize):   32,
	}
}

// MemoryShare returns the memory limit divided by divisor or, without one, the greatest int32.
func (s *Settings) MemoryShare(divisor int64) int64 {
	if limit := s.values[string(MemoryLimit)]; limit != nil && limit.integer > 0 {
		return min(limit.integer/divisor, math.MaxInt32)
	}
	return math.MaxInt32
}
