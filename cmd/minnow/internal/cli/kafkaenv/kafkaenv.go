// Package kafkaenv turns the environment of a Kafka container into settings. It supports
// the variables of the Apache, Confluent, Bitnami and wurstmeister images.
//
// Clients, tools and Kubernetes also use the KAFKA_ prefix, so a variable that is not a
// setting is never an error. A value may be a secret, so warnings name only the variables.
//
// The package has no state.
package kafkaenv

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

const (
	prefix        = "KAFKA_"
	bitnamiPrefix = "KAFKA_CFG_"
	// SecretsDir is where the images look for key stores and their passwords.
	SecretsDir = "/etc/kafka/secrets"
)

// Options describes what Translate reads.
type Options struct {
	// Environment holds NAME=VALUE.
	Environment []string
	// Others holds the settings from all other sources, such as files and flags. The images' default
	// listeners apply only if none of these sets listeners.
	Others     []config.Layer
	SecretsDir string
}

// Translation is the settings that an environment gives.
type Translation struct {
	// Layers has one layer for each variable that sets a key, lowest precedence first.
	Layers []config.Layer
	// Notes are warnings to log once, about the variables that were ignored.
	Notes []string
}

// translator takes variables out of the environment as it uses them.
type translator struct {
	Options
	Translation
	variables map[string]string
}

// Translate converts an environment. It fails only if a variable names a credentials file
// that cannot be read.
func Translate(options Options) (Translation, error) {
	t := &translator{Options: options, variables: make(map[string]string)}
	for _, entry := range options.Environment {
		// Compose turns an unset variable into an empty one, so empty means unset. The exception is
		// ssl.endpoint.identification.algorithm, where empty turns the host name check off.
		variable, text, _ := strings.Cut(entry, "=")
		if (text != "" || strings.HasSuffix(variable, "_ENDPOINT_IDENTIFICATION_ALGORITHM")) && !config.IsServiceLink(variable, text) {
			t.variables[variable] = text
		}
	}
	t.clusterID()
	t.topics()
	t.clientCertificates()
	t.javaOptions()
	t.settings()
	if err := t.stores(); err != nil {
		return Translation{}, err
	}
	t.listeners()
	t.warnOfUnused()
	return t.Translation, nil
}

// take returns a variable's value, and keeps it from being used again.
func (t *translator) take(variable string) string {
	text := t.variables[variable]
	delete(t.variables, variable)
	return text
}

func (t *translator) set(source, name, text string) {
	t.Layers = append(t.Layers, config.Layer{Source: source, Values: map[string]string{name: text}})
}

func (t *translator) names() []string { return slices.Sorted(maps.Keys(t.variables)) }

// keyOf returns the key that a variable stands for, or "" if it has neither prefix.
func keyOf(variable string) string {
	for _, known := range []string{bitnamiPrefix, prefix} {
		if rest, ok := strings.CutPrefix(variable, known); ok {
			return config.KeyOfVariableName(rest)
		}
	}
	return ""
}

// variableOf is the reverse of keyOf.
func variableOf(prefix, key string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// settings converts the variables that name a broker key. Bitnami's KAFKA_CFG_ variables
// come last and win, because Bitnami's image reads only those.
func (t *translator) settings() {
	for _, bitnami := range []bool{false, true} {
		for _, variable := range t.names() {
			// sasl.jaas.config without a listener prefix is meant for clients. Kafka ignores it too.
			name := keyOf(variable)
			if strings.HasPrefix(variable, bitnamiPrefix) == bitnami && config.IsBrokerKey(name) && name != string(config.SASLJAASConfig) {
				t.set(variable, name, t.take(variable))
			}
		}
	}
}

func (t *translator) clusterID() {
	for _, variable := range []string{"KAFKA_KRAFT_CLUSTER_ID", "KAFKA_CLUSTER_ID", "CLUSTER_ID"} {
		if id := t.take(variable); id != "" {
			t.set(variable, string(config.ClusterID), id)
		}
	}
}

func (t *translator) topics() {
	const variable = "KAFKA_CREATE_TOPICS"
	separator := cmp.Or(t.take(variable+"_SEPARATOR"), ",")
	// The wurstmeister image documents a newline separator as $'\n', which arrives literally.
	list := strings.NewReplacer(strings.ReplaceAll(separator, `$'\n'`, "\n"), ",", "\n", ",").Replace(t.take(variable))
	specs := slices.DeleteFunc(strings.Split(list, ","), func(spec string) bool { return strings.TrimSpace(spec) == "" })
	if len(specs) > 0 {
		t.set(variable, string(config.Topics), strings.Join(specs, ","))
	}
}
