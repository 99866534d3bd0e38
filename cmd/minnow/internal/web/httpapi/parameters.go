package httpapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/admin"
)

// maxNameBytes is the longest string of Kafka's protocol.
const maxNameBytes = 1<<15 - 1

// apiCall is the state of one request to the API.
type apiCall struct {
	ctx       context.Context
	writer    http.ResponseWriter
	request   *http.Request
	requester Requester
	admin     *admin.Client
	// external is the registry that the settings name for records. Its Client is nil if they name none.
	external admin.Registry
	query    url.Values
	// parameterErr is the error of the first invalid query parameter.
	parameterErr error
	// hasReplied is set by an operation that writes its own reply.
	hasReplied bool
}

// readQuery parses the query, rejects unknown and repeated parameters, and validates the name in the path.
func (c *apiCall) readQuery(parameters []string) (err error) {
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return invalidf("the query is malformed: %.200v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		if !slices.Contains(parameters, name) {
			return invalidf("%.80q is not a parameter of this route, which takes %s", name, cmp.Or(strings.Join(parameters, ", "), "none"))
		}
		if len(c.query[name]) > 1 {
			return invalidf("the parameter %s is given more than once", name)
		}
	}
	_, wildcard, _ := strings.Cut(c.request.Pattern, "{")
	wildcard, _, _ = strings.Cut(wildcard, "}")
	// A URL's path cannot carry the names "", "." and "..", so a name may be given in the query instead.
	if c.query.Has(wildcard) {
		if c.request.PathValue(wildcard) != "-" {
			return invalidf("with the parameter %s, the path must have - in place of the name", wildcard)
		}
		c.request.SetPathValue(wildcard, c.query.Get(wildcard))
	}
	if name := c.name(wildcard); len(name) > maxNameBytes || !utf8.ValidString(name) {
		return invalidf("a name must be UTF-8, of at most %d bytes", maxNameBytes)
	}
	return nil
}

// name returns the value of a wildcard in the route's pattern, such as the topic.
func (c *apiCall) name(wildcard string) string { return c.request.PathValue(wildcard) }

// flag reads a boolean parameter. Without a value it is true.
func (c *apiCall) flag(name string) bool {
	text := c.query.Get(name)
	if text != "" && text != "true" && text != "false" {
		c.parameterErr = cmp.Or(c.parameterErr, invalidf("%s is %.40q, but must be true or false", name, text))
	}
	return c.query.Has(name) && text != "false"
}

// count reads a positive integer parameter. It returns 0 if the parameter is absent.
func (c *apiCall) count(name string) int {
	number, err := strconv.ParseUint(c.query.Get(name), 10, 31)
	if c.query.Has(name) && (err != nil || number == 0) {
		c.parameterErr = cmp.Or(c.parameterErr, invalidf("%s is %.40q, but must be a positive whole number", name, c.query.Get(name)))
	}
	return int(number)
}

// numbers reads a comma-separated list of integers.
func (c *apiCall) numbers(name string) (numbers []int32) {
	for item := range strings.FieldsFuncSeq(c.query.Get(name), func(char rune) bool { return char == ',' }) {
		number, err := strconv.ParseUint(strings.TrimSpace(item), 10, 31)
		if err != nil {
			c.parameterErr = cmp.Or(c.parameterErr, invalidf("%s has %.40q, but must be a list of numbers such as 0,2", name, item))
		}
		numbers = append(numbers, int32(number))
	}
	return numbers
}
