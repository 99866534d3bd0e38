package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/platform/wording"
)

const (
	variablePrefix = "MINNOW_"
	ownPrefix      = "minnow."
)

// FromEnvironment returns a layer for each MINNOW_* variable that names a key. The entries
// have the form NAME=VALUE, and an empty value counts as unset.
//
// Scripts and Kubernetes also create variables with this prefix. So a variable that names
// no key is returned in ignored, and is an error only if it looks like a misspelling.
func FromEnvironment(environment []string) (layers []Layer, ignored []string, err error) {
	var own []Layer
	for _, entry := range slices.Sorted(slices.Values(environment)) {
		variable, text, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(variable, variablePrefix) || text == "" || IsServiceLink(variable, text) {
			continue
		}
		name := keyOfVariable(variable)
		layer := Layer{Source: variable, Values: map[string]string{name: text}}
		switch {
		case strings.HasPrefix(name, ownPrefix):
			own = append(own, layer)
		case IsBrokerKey(name):
			layers = append(layers, layer)
		case strings.HasPrefix(name, listenerPrefix):
			return nil, nil, fmt.Errorf("the variable %s is not a setting: write an underscore in a listener's name as two, and a dash as three", quote(variable))
		default:
			if match := suggestVariable(variable); match != "" {
				return nil, nil, fmt.Errorf("the variable %s is not a setting: did you mean %s?", quote(variable), match)
			}
			ignored = append(ignored, variable)
		}
	}
	// MINNOW_LISTEN refines MINNOW_LISTENERS, so it has to come later.
	return append(layers, own...), ignored, nil
}

// flagVariables are the variables that are named after a flag, not after its key.
func flagVariables() map[string]string {
	return map[string]string{"MINNOW_DATA_DIR": string(LogDirs), "MINNOW_TOPIC": string(Topics)}
}

// IsBrokerKey reports whether name is a broker key, or sets one for a listener.
func IsBrokerKey(name string) bool {
	return brokerTable.byName[name] != nil || listenerOverride(name) != nil
}

// MisspeltBrokerKey returns the key for which name is probably a typo, or "".
func MisspeltBrokerKey(name string) string {
	if match := brokerTable.suggest(name); match != "" && match != name && wording.EditDistance(name, match) <= 2 {
		return match
	}
	return ""
}

// KeyOfVariableName converts a variable's name, without its prefix, to a key. As in Kafka's
// Docker images, one underscore is a dot, two are an underscore and three are a dash.
func KeyOfVariableName(spelling string) string {
	return strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(strings.ToLower(spelling))
}

func keyOfVariable(variable string) string {
	name := KeyOfVariableName(strings.TrimPrefix(variable, variablePrefix))
	if brokerTable.byName[ownPrefix+name] != nil {
		return ownPrefix + name
	}
	return cmp.Or(flagVariables()[variable], name)
}

func variableOfKey(name string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(strings.TrimPrefix(name, ownPrefix), ".", "_"))
}

// suggestVariable returns the variable for which the given one is probably a typo, or "".
func suggestVariable(variable string) string {
	candidates := slices.Sorted(maps.Keys(flagVariables()))
	for i := range brokerTable.keys {
		candidates = append(candidates, variableOfKey(brokerTable.keys[i].name))
	}
	maxEdits := 2
	if len(variable) <= len("MINNOW_HTTP") {
		maxEdits = 1 // Two edits can turn one short word into another.
	}
	return wording.Closest(variable, candidates, maxEdits)
}

// IsServiceLink reports whether Kubernetes made a variable, as it does in every
// pod of a namespace that has a service whose name begins with "minnow" or "kafka".
func IsServiceLink(variable, text string) bool {
	return strings.HasPrefix(text, "tcp://") && strings.Contains(variable, "_PORT") ||
		strings.Contains(variable, "_PORT_") && strings.Contains(variable, "_TCP_") ||
		strings.HasSuffix(variable, "_SERVICE_HOST") || strings.Contains(variable, "_SERVICE_PORT")
}
