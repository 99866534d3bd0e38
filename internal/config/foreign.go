package config

import (
	"fmt"
	"slices"
	"strings"
)

// checkForeign judges a name that is not in the registry. It returns nil for
// one that a working Kafka's file may well hold, and that is safe to ignore.
func checkForeign(name, text string) error {
	if base := listenerOverride(name); base != nil {
		v, err := base.parse(text)
		if err != nil {
			return err
		}
		override := *base
		override.name = name
		return override.supports(v)
	}
	switch name {
	case "port", "host.name":
		return fmt.Errorf("%s was removed from Kafka: set listeners instead", name)
	case "advertised.port", "advertised.host.name":
		return fmt.Errorf("%s was removed from Kafka: set advertised.listeners instead", name)
	}
	if isRetired(name) || isPlugIn(name) {
		return nil
	}
	return brokerTable.unknown(name, "setting")
}

// listenerOverride returns the key that a name of the form
// listener.name.LISTENER.[MECHANISM.]KEY sets for one listener, or nil.
func listenerOverride(name string) *key {
	rest, ok := strings.CutPrefix(name, listenerPrefix)
	if !ok {
		return nil
	}
	for range 2 {
		_, rest, _ = strings.Cut(rest, ".")
		if k := brokerTable.byName[rest]; k != nil {
			return k
		}
	}
	return nil
}

// isRetired reports whether name is a key of Kafka 2 or 3 that Kafka 4 ignores.
func isRetired(name string) bool {
	return strings.HasPrefix(name, "zookeeper.") || strings.HasPrefix(name, "password.encoder.") || slices.Contains([]string{
		"auto.include.jmx.reporter",
		"broker.id.generation.enable",
		"control.plane.listener.name",
		"controlled.shutdown.max.retries",
		"controlled.shutdown.retry.backoff.ms",
		"inter.broker.protocol.version",
		"log.message.downconversion.enable",
		"log.message.format.version",
		"log.message.timestamp.difference.max.ms",
		"offsets.commit.required.acks",
		"quota.consumer.default",
		"quota.producer.default",
		"reserved.broker.max.id",
	}, name)
}

// isPlugIn reports whether name belongs to a vendor's or a plug-in's family of keys.
func isPlugIn(name string) bool {
	return slices.ContainsFunc(
		[]string{"confluent.", "cruise.control.", "kafka.csv.metrics.", "metrics.jmx.", "rlmm.config.", "rsm.config."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
