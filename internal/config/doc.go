// Package config owns the registry of settings: every broker and topic key of
// Kafka, and Minnow's own, each with its type, default, validation and help.
// Flags, files, the environment, the config APIs and docs/configuration.md are
// all driven by it.
//
// A key is in one of three states. An honoured key is read by the broker. An
// inert key is checked and described as Kafka would, has no effect, and is named
// in Settings.Notes when it is set. A refused key stops start-up when its value
// asks for something that Minnow cannot do.
//
// The registry, a Settings and a Topic never change once made, so any goroutine
// may read them. A dynamic change makes a new Settings.
package config
