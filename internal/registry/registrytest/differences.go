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
		// Confluent's registry takes some schemas that their own languages forbid. Minnow may refuse them.
		reply, _ := got["json"].(map[string]any)
		return reply["error_code"] == 42201.0
	case strings.Contains(step.Path, "format=serialized") && got["status"] == http.StatusOK:
		// The descriptor is a compiler's, so its bytes differ.
		return canonical(withoutSchema(got)) == canonical(withoutSchema(step.Expect))
	}
	return false
}

func withoutSchema(reply map[string]any) map[string]any {
	rest := maps.Clone(reply)
	delete(rest, "text")
	if fields, isObject := rest["json"].(map[string]any); isObject {
		fields = maps.Clone(fields)
		delete(fields, "schema")
		rest["json"] = fields
	}
	return rest
}
