package registrytest

import (
	"maps"
	"net/http"
	"strings"
)

// isAllowed reports whether a reply is as recorded, or differs in a way that docs/registry.md lists.
func isAllowed(scenario string, step step, got map[string]any) bool {
	switch {
	case canonical(got) == canonical(step.Expect):
		return true
	case strings.HasPrefix(scenario, "lax:"):
		// Confluent's registry accepts some schemas that their own languages forbid. Minnow may refuse them,
		// which shifts the ids of the others.
		reply, _ := got["json"].(map[string]any)
		return reply["error_code"] == 42201.0 || canonical(without(got, "id")) == canonical(without(step.Expect, "id"))
	case strings.Contains(step.Path, "format=serialized") && got["status"] == http.StatusOK:
		// Minnow builds the descriptor as a Protobuf compiler would, so its bytes differ from Confluent's.
		return got["text"] != nil && step.Expect["text"] != nil || canonical(without(got, "schema")) == canonical(without(step.Expect, "schema"))
	}
	return false
}

// without returns a reply without one field of its JSON.
func without(reply map[string]any, field string) map[string]any {
	rest := maps.Clone(reply)
	if fields, isObject := rest["json"].(map[string]any); isObject {
		fields = maps.Clone(fields)
		delete(fields, field)
		rest["json"] = fields
	}
	return rest
}
