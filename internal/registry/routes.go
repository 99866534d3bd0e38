package registry

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// route is one method on one path of the API.
type route struct {
	method string
	// pattern has a * for each segment that is an argument.
	pattern string
	// run returns the reply: a value to encode as JSON, a schemaText, or nil for none.
	run func(*call) (any, error)
	// isListing marks a reply that may be as large as Limits.ListingBytes.
	isListing bool
}

var routes = []route{
	{method: http.MethodGet, pattern: "schemas/ids/*", run: (*call).getSchema},
	{method: http.MethodGet, pattern: "schemas/ids/*/schema", run: textOf((*call).getSchema)},
	{method: http.MethodGet, pattern: "schemas/ids/*/subjects", run: (*call).listSubjectsOfSchema, isListing: true},
	{method: http.MethodGet, pattern: "schemas/ids/*/versions", run: (*call).listVersionsOfSchema, isListing: true},
	{method: http.MethodGet, pattern: "schemas/guids/*", run: (*call).getSchemaByGUID},
	{method: http.MethodGet, pattern: "schemas/guids/*/ids", run: (*call).listIDsOfGUID},
	{method: http.MethodGet, pattern: "schemas/types", run: constant([]string{"AVRO", "JSON", "PROTOBUF"})},
	{method: http.MethodGet, pattern: "schemas", run: (*call).listSchemas, isListing: true},

	{method: http.MethodGet, pattern: "subjects", run: (*call).listSubjects, isListing: true},
	{method: http.MethodPost, pattern: "subjects/*", run: (*call).lookUp},
	{method: http.MethodDelete, pattern: "subjects/*", run: (*call).deleteSubject},
	{method: http.MethodGet, pattern: "subjects/*/metadata", run: (*call).getVersionByMetadata},
	{method: http.MethodGet, pattern: "subjects/*/versions", run: (*call).listVersions},
	{method: http.MethodPost, pattern: "subjects/*/versions", run: (*call).register},
	{method: http.MethodGet, pattern: "subjects/*/versions/*", run: (*call).getVersion},
	{method: http.MethodDelete, pattern: "subjects/*/versions/*", run: (*call).deleteVersion},
	{method: http.MethodGet, pattern: "subjects/*/versions/*/schema", run: textOf((*call).getVersion)},
	{method: http.MethodGet, pattern: "subjects/*/versions/*/referencedby", run: (*call).listReferrers},

	{method: http.MethodPost, pattern: "compatibility/subjects/*/versions", run: (*call).checkCompatibility},
	{method: http.MethodPost, pattern: "compatibility/subjects/*/versions/*", run: (*call).checkCompatibility},

	{method: http.MethodGet, pattern: "config", run: (*call).getConfig},
	{method: http.MethodPut, pattern: "config", run: (*call).putConfig},
	{method: http.MethodDelete, pattern: "config", run: (*call).deleteConfig},
	{method: http.MethodGet, pattern: "config/*", run: (*call).getConfig},
	{method: http.MethodPut, pattern: "config/*", run: (*call).putConfig},
	{method: http.MethodDelete, pattern: "config/*", run: (*call).deleteConfig},
	{method: http.MethodGet, pattern: "mode", run: (*call).getMode},
	{method: http.MethodPut, pattern: "mode", run: (*call).putMode},
	{method: http.MethodDelete, pattern: "mode", run: (*call).deleteMode},
	{method: http.MethodGet, pattern: "mode/*", run: (*call).getMode},
	{method: http.MethodPut, pattern: "mode/*", run: (*call).putMode},
	{method: http.MethodDelete, pattern: "mode/*", run: (*call).deleteMode},

	{method: http.MethodGet, pattern: "contexts", run: (*call).listContexts, isListing: true},
	{method: http.MethodDelete, pattern: "contexts/*", run: (*call).deleteContext},

	{method: http.MethodGet, pattern: "", run: constant(struct{}{})},
	{method: http.MethodPost, pattern: "", run: constant(struct{}{})},
	{method: http.MethodGet, pattern: "v1/metadata/id", run: (*call).getClusterID},
	{method: http.MethodGet, pattern: "v1/metadata/version", run: (*call).getRelease},
	// Confluent's serializers ask which subject a topic is tied to, and use the topic's name if there is none.
	{method: http.MethodGet, pattern: "associations/resources/*/*", run: constant([]string{})},
}

func constant(reply any) func(*call) (any, error) {
	return func(*call) (any, error) { return reply, nil }
}

// schemaText is a reply that is sent as it is.
type schemaText string

// textOf wraps a route that returns a Version, so that it returns only the schema's text.
func textOf(get func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		reply, err := get(c)
		if found, ok := reply.(*Version); ok && err == nil {
			return schemaText(found.Text), nil
		}
		return nil, err
	}
}

// match is a route together with the arguments taken from a URL path.
type match struct {
	*route
	// context is set if the path starts with /contexts/CONTEXT and continues with another route.
	context   string
	arguments []string
}

// findRoute returns the route of a method and an escaped path.
func findRoute(method, path string) (found match, err error) {
	segments := strings.Split(strings.Trim(path, "/"), "/")
	for i, segment := range segments {
		if segments[i], err = url.PathUnescape(segment); err != nil {
			return found, Errorf(BadRequest, "the path has a bad escape: %v", err)
		}
	}
	if len(segments) > 2 && segments[0] == "contexts" {
		found.context, segments = parseContext(segments[1]), segments[2:]
	}
	var allowed []string
	for i := range routes {
		arguments, matches := matchPattern(routes[i].pattern, segments)
		if matches && routes[i].method == method {
			found.route, found.arguments = &routes[i], arguments
			return found, nil
		} else if matches {
			allowed = append(allowed, routes[i].method)
		}
	}
	if len(allowed) > 0 {
		return found, Errorf(MethodNotAllowed, "this path takes %s, not %.20s", strings.Join(allowed, " or "), method)
	}
	return found, Errorf(NoSuchRoute, "the schema registry has no route %.200q", path)
}

func matchPattern(pattern string, segments []string) (arguments []string, matches bool) {
	for wanted := range strings.SplitSeq(pattern, "/") {
		switch {
		case len(segments) == 0:
			return nil, false
		case wanted == "*" && segments[0] != "":
			arguments = append(arguments, segments[0])
		case wanted != segments[0]:
			return nil, false
		}
		segments = segments[1:]
	}
	return arguments, len(segments) == 0
}

// Owns reports whether a path's first segment belongs to the registry's API. It is false for the root.
func Owns(path string) bool {
	first, _, _ := strings.Cut(strings.TrimLeft(path, "/"), "/")
	return first != "" && slices.ContainsFunc(routes, func(r route) bool {
		rest, found := strings.CutPrefix(r.pattern, first)
		return found && (rest == "" || rest[0] == '/')
	})
}

// Routes lists the API, in the form "GET /subjects/*/versions".
func Routes() []string {
	return mapSlice(routes, func(r route) string { return r.method + " /" + r.pattern })
}

// ReplyBytes returns the maximum size of the reply for an escaped path.
func (l Limits) ReplyBytes(path string) int {
	if found, err := findRoute(http.MethodGet, path); err == nil && found.isListing {
		return l.ListingBytes
	}
	return l.BodyBytes()
}
