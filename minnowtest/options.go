package minnowtest

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

// Option changes what [Start] starts. Of two that disagree, the later wins. The zero
// Option changes nothing.
type Option struct{ apply func(*choices) }

// WithBrokers starts a cluster of n brokers, from 1 to 15, that replicate and fail
// over as separate processes would. Topics get up to three replicas by default.
func WithBrokers(n int) Option {
	return Option{func(c *choices) { c.brokers = n }}
}

// WithTopic creates a topic, as [Cluster.CreateTopic] does, at the start and after each
// [Cluster.Reset].
func WithTopic(name string, partitions int32, configs ...string) Option {
	return Option{func(c *choices) { c.topics = append(c.topics, topic{name, partitions, configs}) }}
}

// WithSeed loads topics, their configs and their records from a YAML or JSON file, in
// the format of the command's --seed, at the start and after each [Cluster.Reset].
func WithSeed(path string) Option { return WithSetting(string(config.Seed), path) }

// WithSetting gives every broker a setting: a key of Kafka's server.properties, or one
// of Minnow's own, which begin with "minnow.". An unknown key or a bad value fails the test.
//
// Brokers start from the dev profile, with heartbeats every 100 ms in consumer and share
// groups. Setting minnow.profile replaces both, for a test of Kafka's own timing.
func WithSetting(key, value string) Option {
	return Option{func(c *choices) { c.settings[key] = value }}
}

// WithoutSockets puts the cluster on a network in memory, which clients reach through
// [Cluster.Dial]. It can then run inside [testing/synctest.Test], where session
// timeouts, back-offs and delays pass in no time.
func WithoutSockets() Option {
	return Option{func(c *choices) { c.inMemory = true }}
}

// WithTimeout sets how long Start and each method may take before they fail the test.
// The default is 30 seconds.
func WithTimeout(d time.Duration) Option {
	return Option{func(c *choices) { c.timeout = d }}
}

// WithLogger sends the brokers' log to logger, and not to the output of a failed test.
func WithLogger(logger *slog.Logger) Option {
	return Option{func(c *choices) { c.logger = logger }}
}

// WithExtension is for this package's subpackages, such as schemaregistry. Tests cannot call it.
func WithExtension(extension localcluster.Extension) Option {
	return Option{func(c *choices) { c.extension = extension }}
}

// choices is the result of applying the options.
type choices struct {
	brokers   int
	topics    []topic
	settings  map[string]string
	inMemory  bool
	timeout   time.Duration
	logger    *slog.Logger
	extension localcluster.Extension
}

type topic struct {
	name       string
	partitions int32
	configs    []string
}

func defaults() choices {
	return choices{brokers: 1, settings: make(map[string]string), timeout: 30 * time.Second}
}

func (c *choices) plan() (localcluster.Plan, error) {
	if c.timeout <= 0 {
		return localcluster.Plan{}, fmt.Errorf("the timeout must be above zero, not %v", c.timeout)
	}
	fixed := []string{string(config.Ephemeral), string(config.TestControls), string(config.HTTP), string(config.SchemaRegistry), string(config.NodeID), string(config.BrokerID)}
	for key := range c.settings {
		if slices.Contains(fixed, key) || strings.HasPrefix(key, "minnow.uplink.") {
			return localcluster.Plan{}, fmt.Errorf("%s cannot be set for a test's cluster", key)
		}
	}
	host := "127.0.0.1"
	if c.inMemory {
		host = brokersHost
	}
	base := map[string]string{string(config.Ephemeral): "true", string(config.HTTP): config.HTTPOff}
	if _, found := c.settings[string(config.Listeners)]; !found {
		base[string(config.Listen)] = host + ":0"
	}
	if _, found := c.settings[string(config.Profile)]; !found {
		for _, kind := range []string{"consumer", "share"} {
			base["group."+kind+".heartbeat.interval.ms"] = "100"
			base["group."+kind+".min.heartbeat.interval.ms"] = "1"
			base["group."+kind+".assignment.interval.ms"] = "0"
		}
	}
	settings, err := config.Resolve(config.Layer{Values: base}, config.Layer{Source: "WithSetting", Values: c.settings})
	if err != nil {
		return localcluster.Plan{}, err
	}
	return localcluster.NewPlan(c.brokers, settings)
}
