// Package config defines every setting: Kafka's broker, topic and group configs, and
// Minnow's own, whose names begin with "minnow.". Flags, files, environment variables, the
// config APIs and docs/configuration.md are all driven by these definitions. The package
// does the job of Kafka's ConfigDef, KafkaConfig and DynamicBrokerConfig.
//
// A key is one of three kinds. The broker reads an honoured key. An inert key is validated
// and described as on Kafka but has no effect, and [Settings.Notes] warns if it is set. A
// refused key stops start-up if its value asks for a feature that Minnow lacks.
//
// The files form three groups:
//
//   - Definitions. The keys_*.go files list the keys, with their defaults and help. key.go,
//     rules.go and value.go define a key, its validation and its value, and table.go
//     indexes the keys by name.
//   - Reading and changing. resolve.go merges the file, the environment (environment.go)
//     and the flags over a profile (profiles.go) into a [Settings]. describe.go and
//     alter.go serve the config APIs.
//   - Views. listeners.go, cluster.go, security.go, topic.go, group.go and uplink.go each
//     check the keys of one area together, and offer them as typed values.
//
// To add a setting, add a typed constant and a row to a keys_*.go file, and read it with
// Get, as in config.NumPartitions.Get(settings).
//
// The tables, a Settings and a Topic are immutable, so any goroutine may read them. A
// dynamic config change makes a new Settings.
package config
