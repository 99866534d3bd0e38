package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/security/acl"
)

// call holds one request while the Store runs it. Its route reads the state, and collects the records
// that would change the state.
type call struct {
	*state
	match
	ctx     context.Context
	options *Options
	parser  *parser
	request Request
	query   url.Values
	now     time.Time

	records []coord.Record
	// growthBytes is how much the records would add to the size of the state.
	growthBytes int64
}

// put adds a record for the Store to write. A nil value makes a tombstone.
func (c *call) put(key recordKey, value any) {
	record := coord.Record{Key: encodeJSON(key)}
	if value != nil {
		record.Value = encodeJSON(value)
	}
	c.growthBytes += storedBytes(record) - c.sizes[key]
	c.records = append(c.records, record)
}

// checkStateSize fails if the call's records would take the state over Limits.StoredBytes. Deletions skip this check.
func (c *call) checkStateSize() error {
	if limit := c.options.Limits.StoredBytes; c.growthBytes > 0 && c.storedBytes+c.growthBytes > limit {
		return Errorf(NotPermitted, "the schema registry is full at %d bytes: delete subjects permanently, or raise --memory-limit if it is set", limit)
	}
	return nil
}

// flag returns a boolean query parameter, which is true only if its value is "true".
func (c *call) flag(name string) bool { return strings.EqualFold(c.query.Get(name), "true") }

func (c *call) decodeBody(into any) error {
	body := bytes.TrimSpace(c.request.Body)
	if len(body) == 0 || string(body) == "null" {
		return Errorf(Unprocessable, "the request needs a JSON body")
	}
	if !utf8.Valid(body) {
		return Errorf(BadRequest, "the body is not UTF-8") // The decoder would silently replace the invalid bytes.
	}
	// Decoded lists and maps take far more memory than their JSON, so limit everything but the schema's
	// text before decoding.
	var text struct{ Schema json.RawMessage }
	if limit := c.options.Limits.ExtraBytes; len(body) > limit && json.Unmarshal(body, &text) == nil && len(body)-len(text.Schema) > limit {
		return Errorf(SchemaTooLarge, "the metadata, rules, references and settings of a request may have at most %d bytes", limit)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return Errorf(BadRequest, "the body is not the JSON that this route takes: %v", err)
	}
	return nil
}

// parseName parses a subject name from the request. A name without a context gets the context in the URL path.
func (c *call) parseName(text string) subjectName {
	return parseName(text, cmp.Or(c.context, defaultContext))
}

// subject returns the subject in the URL path, after following an alias. It fails unless the sender
// has the permission on that subject.
func (c *call) subject(permission Permission) (subjectName, error) {
	name := c.parseName(c.arguments[0])
	if alias := c.configs[name].Alias; alias != "" && !name.isContext() {
		name = parseName(alias, name.context)
	}
	return name, c.authorize(permission, name)
}

// scope returns the subject or context that a config or mode request is about. It fails unless the
// sender has the permission on it.
func (c *call) scope(permission Permission) (subjectName, error) {
	name := c.parseName("")
	if len(c.arguments) > 0 {
		name = c.parseName(c.arguments[0])
	}
	return name, c.authorize(permission, name)
}

// versionNumber returns the version number in the URL path.
func (c *call) versionNumber() (int32, error) {
	text := c.arguments[1]
	if strings.EqualFold(text, "latest") {
		return Latest, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 && number != Latest {
		return 0, Errorf(InvalidVersion, `%.50q is not a version: give a number from 1 to 2147483647, or "latest"`, text)
	}
	return int32(number), nil
}

func (c *call) allows(permission Permission, name subjectName) bool {
	switch {
	case c.request.Sender.IsBroker || c.options.Authorize == nil:
		return true
	case name.isContext():
		return c.options.Authorize(c.request.Sender, permission, "")
	}
	return c.options.Authorize(c.request.Sender, permission, name.String())
}

func (c *call) authorize(permission Permission, name subjectName) error {
	switch principal := c.request.Sender.Principal; {
	case c.allows(permission, name):
		return nil
	case name.isContext():
		return Errorf(Denied, "%s needs %s on the cluster for this", principal, permission)
	default:
		return Errorf(Denied, "%s needs %s on the subject %.1024q for this, which is an ACL on the topic resource %.1034q",
			principal, permission, name, acl.SchemaSubjectPrefix+name.String())
	}
}

// page returns the items that the query parameters offset and limit select.
func page[Item any](c *call, items []Item) ([]Item, error) {
	var bounds [2]int
	for i, name := range []string{"offset", "limit"} {
		number, err := strconv.ParseInt(cmp.Or(c.query.Get(name), "0"), 10, 32)
		if err != nil {
			return nil, Errorf(NoSuchRoute, "the parameter %s must be a number", name)
		}
		bounds[i] = max(0, int(number))
	}
	offset, limit := bounds[0], bounds[1]
	items = items[min(offset, len(items)):]
	if limit > 0 && limit < len(items) {
		items = items[:limit]
	}
	return items, nil
}

// listing encodes a page of items one at a time, so that it can stop as soon as the reply exceeds
// Limits.ListingBytes.
func listing[Item, Shown any](c *call, items []Item, show func(Item) Shown) (any, error) {
	items, err := page(c, items)
	if err != nil {
		return nil, err
	}
	encoded := []byte{'['}
	for i, item := range items {
		if i > 0 {
			encoded = append(encoded, ',')
		}
		encoded = append(encoded, encodeJSON(show(item))...)
		if len(encoded) >= c.options.Limits.ListingBytes {
			return nil, Errorf(Unprocessable, "the list has more than %d bytes: ask for a part of it, with the parameters offset and limit", c.options.Limits.ListingBytes)
		}
	}
	return json.RawMessage(append(encoded, ']')), nil
}

func identity[Item any](item Item) Item { return item }
