package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// specification is the parts of openapi.json that the tests hold the server to.
type specification struct {
	Paths      map[string]map[string]specifiedOperation
	Components struct {
		Schemas    map[string]*schema
		Responses  map[string]specifiedBody
		Parameters map[string]specifiedParameter
	}
}

type specifiedOperation struct {
	Tags        []string
	Parameters  []specifiedParameter
	RequestBody specifiedBody
	Responses   map[string]specifiedBody
}

type specifiedParameter struct {
	Ref      string `json:"$ref"`
	Name, In string
}

type specifiedBody struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref                         string `json:"$ref"`
	Type                        string
	AnyOf                       []*schema
	Properties                  map[string]*schema
	Required                    []string
	Items, AdditionalProperties *schema
}

var parsedOpenAPI = sync.OnceValues(func() (s specification, err error) {
	err = json.Unmarshal([]byte(openAPI), &s)
	return s, err
})

func readSpecification(t testing.TB) specification {
	t.Helper()
	s, err := parsedOpenAPI()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func nameIn(reference string) string { return reference[strings.LastIndex(reference, "/")+1:] }

// operationOf finds the operation whose path fits a request's.
func (s specification) operationOf(r *http.Request) (specifiedOperation, bool) {
	fits := func(wanted, given string) bool { return wanted == given || strings.HasPrefix(wanted, "{") }
	for template, methods := range s.Paths {
		operation, found := methods[strings.ToLower(r.Method)]
		if found && slices.EqualFunc(strings.Split(template, "/"), strings.Split(r.URL.EscapedPath(), "/"), fits) {
			return operation, true
		}
	}
	return specifiedOperation{}, false
}

// checkAgainstOpenAPI runs on every exchange of every test. A request's body is
// checked only if the server took it.
func checkAgainstOpenAPI(t testing.TB, sent string, r reply) {
	t.Helper()
	s := readSpecification(t)
	operation, found := s.operationOf(r.Request)
	if !found {
		return
	}
	response, isListed := operation.Responses[strconv.Itoa(r.StatusCode)]
	if !isListed && r.StatusCode >= http.StatusBadRequest {
		response, isListed = s.Components.Responses[nameIn(operation.Responses["default"].Ref)]
	}
	content, hasType := response.Content[r.Header.Get("Content-Type")]
	var err error
	switch {
	case !isListed || hasType != (r.body != "") || hasType != (len(response.Content) > 0):
		err = fmt.Errorf("there is no reply %d of the type %q", r.StatusCode, r.Header.Get("Content-Type"))
	case hasType:
		err = s.check(content.Schema, parseJSON(t, r.body))
	}
	if err == nil && sent != "" && r.StatusCode < http.StatusBadRequest {
		err = s.check(operation.RequestBody.Content["application/json"].Schema, parseJSON(t, strings.TrimPrefix(sent, "\ufeff")))
	}
	if err != nil {
		t.Errorf("%s %s does not fit openapi.json: %v", r.Request.Method, r.Request.URL.Path, err)
	}
}

// check is stricter than JSON Schema: it refuses a field that is not listed.
func (s specification) check(wanted *schema, value any) error {
	switch {
	case wanted == nil:
		return errors.New("it is not described")
	case wanted.Ref != "":
		return s.check(s.Components.Schemas[nameIn(wanted.Ref)], value)
	case len(wanted.AnyOf) > 0:
		if slices.ContainsFunc(wanted.AnyOf, func(choice *schema) bool { return s.check(choice, value) == nil }) {
			return nil
		}
		return s.check(wanted.AnyOf[0], value)
	case wanted.Type == "":
		return nil
	case wanted.Type != typeOf(value) && (wanted.Type != "number" || typeOf(value) != "integer"):
		return fmt.Errorf("%s is not %s", typeOf(value), wanted.Type)
	}
	items, _ := value.([]any)
	for _, item := range items {
		if err := s.check(wanted.Items, item); err != nil {
			return err
		}
	}
	fields, _ := value.(object)
	for _, name := range wanted.Required {
		if _, found := fields[name]; !found {
			return fmt.Errorf("%s is missing", name)
		}
	}
	for name, field := range fields {
		described, isListed := wanted.Properties[name]
		if !isListed {
			described = wanted.AdditionalProperties
		}
		if err := s.check(described, field); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func typeOf(value any) string {
	switch value := value.(type) {
	case object:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case json.Number:
		if strings.ContainsAny(value.String(), ".eE") {
			return "number"
		}
		return "integer"
	}
	return "null"
}

func TestOpenAPIListsExactlyTheRoutesAndTheirParameters(t *testing.T) {
	e := start(t)
	served := map[string][]string{"GET /healthz": nil, "GET /readyz": nil}
	for pattern := range e.server.service.Load().openRoutes() {
		served[pattern] = nil
	}
	for _, operation := range operations() {
		served[operation.pattern] = slices.Sorted(slices.Values(operation.parameters))
	}

	s, listed := readSpecification(t), make(map[string][]string)
	for path, methods := range s.Paths {
		for method, operation := range methods {
			if slices.Contains(operation.Tags, "mounted") {
				continue // The command's tests see to those.
			}
			var names []string
			for _, parameter := range operation.Parameters {
				if parameter.Ref != "" {
					parameter = s.Components.Parameters[nameIn(parameter.Ref)]
				}
				if parameter.In != "path" {
					names = append(names, parameter.Name)
				}
			}
			listed[strings.ToUpper(method)+" "+path] = slices.Sorted(slices.Values(names))
		}
	}
	if !maps.EqualFunc(served, listed, slices.Equal) {
		t.Errorf("served: %v\nlisted: %v", served, listed)
	}
	if got := e.ok("GET /api/v1/openapi.json").body; got != openAPI {
		t.Errorf("the file is served as %.100s", got)
	}
}
