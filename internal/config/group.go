package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

// Group is the configuration of one group: its overrides on top of the broker's
// settings. It is a cheap view, meant to be made for each use.
type Group struct {
	settings  *Settings
	overrides map[string]string
}

// GroupTimings is the timeouts and intervals of a consumer group (KIP-848) or a share group
// (KIP-932).
type GroupTimings struct {
	SessionTimeout, HeartbeatInterval, AssignmentInterval time.Duration
}

// Group returns the configuration of a group with the given overrides.
func (s *Settings) Group(overrides map[string]string) Group { return Group{s, overrides} }

// ConsumerTimings returns the group's timings as a consumer group.
func (g Group) ConsumerTimings() GroupTimings {
	return GroupTimings{
		g.duration("consumer.session.timeout.ms"), g.duration("consumer.heartbeat.interval.ms"), g.duration("consumer.assignment.interval.ms"),
	}
}

// ShareTimings returns the group's timings as a share group.
func (g Group) ShareTimings() GroupTimings {
	return GroupTimings{
		g.duration("share.session.timeout.ms"), g.duration("share.heartbeat.interval.ms"), g.duration("share.assignment.interval.ms"),
	}
}

func (g Group) duration(name string) time.Duration {
	return time.Duration(g.value(name).integer) * time.Millisecond
}

// value returns a group config. An override is clamped to the broker's minimum and maximum,
// which may have changed since it was set.
func (g Group) value(name string) value {
	k := groupTable.byName[name]
	if text, ok := g.overrides[name]; ok {
		if v, ok := k.convert(text); ok {
			if lowest, highest := g.settings.rangeOf(name); k.kind == kindInt {
				return integerValue(min(max(v.integer, lowest), highest))
			}
			return v
		}
	}
	if len(k.parents) > 0 {
		return *g.settings.value(k.parents[0])
	}
	return k.defaultValue
}

// boundsOf returns the names of the broker keys for a group config's minimum and maximum.
// They may not exist.
func boundsOf(name string) (lowest, highest string) {
	protocol, rest, _ := strings.Cut(name, ".")
	rest = strings.TrimPrefix(rest, "num.")
	return "group." + protocol + ".min." + rest, "group." + protocol + ".max." + rest
}

func (s *Settings) rangeOf(name string) (lowest, highest int64) {
	lowest, highest = -1<<31, 1<<31-1
	lowestName, highestName := boundsOf(name)
	if brokerTable.byName[lowestName] != nil {
		lowest = s.value(lowestName).integer
	}
	if brokerTable.byName[highestName] != nil {
		highest = s.value(highestName).integer
	}
	return lowest, highest
}

// EditGroup returns a group's overrides as they are after edits, without
// changing the given map. Its error is an *errcode.Error.
func (s *Settings) EditGroup(overrides map[string]string, edits []Edit) (map[string]string, error) {
	next, err := groupTable.edit(overrides, edits, errcode.UnknownServerError)
	if err != nil {
		return nil, err
	}
	if err := s.checkGroup(next); err != nil {
		return nil, errcode.New(errcode.InvalidConfig, "%v", err)
	}
	return next, nil
}

// InertGroupConfigs returns the names among a group's overrides that have no effect.
func InertGroupConfigs(overrides map[string]string) []string {
	return groupTable.withoutEffect(overrides)
}

func (s *Settings) checkGroup(overrides map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		k := groupTable.byName[name]
		if k == nil {
			return groupTable.unknownKeyError(name, "group config")
		}
		v, err := k.parse(overrides[name])
		if err == nil {
			err = k.checkSupported(v)
		}
		if err != nil {
			return err
		}
		if lowest, highest := s.rangeOf(name); k.kind == kindInt && (v.integer < lowest || v.integer > highest) {
			return fmt.Errorf("%s is %d, but the broker's settings allow from %d to %d", name, v.integer, lowest, highest)
		}
	}
	for _, protocol := range []string{"consumer", "share", "streams"} {
		session, heartbeat := protocol+".session.timeout.ms", protocol+".heartbeat.interval.ms"
		if group := s.Group(overrides); group.duration(session) <= group.duration(heartbeat) {
			return fmt.Errorf("%s must be above %s", session, heartbeat)
		}
	}
	return nil
}

// checkGroupDefaults checks that the broker's defaults for groups are within its minimums
// and maximums.
func (s *Settings) checkGroupDefaults() error {
	for _, k := range groupTable.keys {
		if k.kind != kindInt || k.help == "" {
			continue
		}
		name := k.parents[0]
		if lowest, highest := s.rangeOf(k.name); s.value(name).integer < lowest || s.value(name).integer > highest {
			lowestName, highestName := boundsOf(k.name)
			return keyErrorf(name, "%s must be from %s to %s, which are %d and %d", name, lowestName, highestName, lowest, highest)
		}
	}
	for _, protocol := range []string{"group.consumer", "group.share"} {
		session, heartbeat := protocol+".session.timeout.ms", protocol+".heartbeat.interval.ms"
		if s.value(session).integer <= s.value(heartbeat).integer {
			return keyErrorf(session, "%s must be above %s", session, heartbeat)
		}
	}
	return nil
}

var byDuration = regexp.MustCompile(`^by_duration:(?i:P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{0,9})?)S)?)?)$`)

// resetAge parses the by_duration form of share.auto.offset.reset. The age is capped at 290
// years, to fit a Duration.
func resetAge(text string) (age time.Duration, ok bool) {
	match := byDuration.FindStringSubmatch(text)
	if match == nil || strings.ContainsAny(text[len(text)-1:], "PpTt") {
		return 0, false
	}
	var seconds float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		count, _ := strconv.ParseFloat(match[i+1], 64) // An absent part counts as 0.
		seconds += count * unit
	}
	return time.Duration(min(seconds, 290*365*86400) * float64(time.Second)), true
}

// ShareDelivery says how records are delivered to a share group.
type ShareDelivery struct {
	DeliveryLimit int16
	MaxLocks      int64
	LockDuration  time.Duration
	Renewable     bool
	ReadCommitted bool
	// StartAge says where the group starts in a partition that it has never fetched from. It is
	// StartLatest, StartEarliest, or the age of the oldest record to deliver.
	StartAge time.Duration
}

// The values of ShareDelivery.StartAge that are not ages.
const (
	StartLatest   time.Duration = -1
	StartEarliest time.Duration = -2
)

// ShareDelivery returns the group's delivery settings as a share group.
func (g Group) ShareDelivery() ShareDelivery {
	delivery := ShareDelivery{
		DeliveryLimit: int16(g.value("share.delivery.count.limit").integer),
		MaxLocks:      g.value("share.partition.max.record.locks").integer,
		LockDuration:  g.duration("share.record.lock.duration.ms"),
		Renewable:     g.value("share.renew.acknowledge.enable").text == "true",
		ReadCommitted: g.value("share.isolation.level").text == "read_committed",
	}
	switch reset := g.value("share.auto.offset.reset").text; reset {
	case "latest":
		delivery.StartAge = StartLatest
	case "earliest":
		delivery.StartAge = StartEarliest
	default:
		delivery.StartAge, _ = resetAge(reset)
	}
	return delivery
}
