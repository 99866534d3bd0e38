package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"golang.org/x/sync/semaphore"

	"github.com/minnow/minnow/internal/registry/schema"
)

// Client is a Go API for a Backend. All its requests have the same sender. Its errors are *Error.
type Client struct {
	backend Backend
	sender  Sender
	limits  Limits
	parser  *parser
	// payloads limits the JSON values that all Validators of this Client hold in memory at one time.
	payloads *semaphore.Weighted
}

// NewClient returns a Client to which no ACL applies.
func NewClient(backend Backend, limits Limits) *Client {
	return &Client{backend: backend, sender: Sender{IsBroker: true}, limits: limits, parser: new(parser), payloads: semaphore.NewWeighted(int64(limits.PayloadValues))}
}

// As returns a Client with another sender. The two clients share their cache of parsed schemas.
func (c *Client) As(sender Sender) *Client {
	other := *c
	other.sender = sender
	return &other
}

// Call makes any request of the API. The path must be escaped. Unless they are nil, body is sent
// as JSON and the reply is decoded into reply.
func (c *Client) Call(ctx context.Context, method, path string, query url.Values, body, reply any) (err error) {
	request := Request{Method: method, Path: path, Query: query.Encode(), Sender: c.sender}
	if body != nil {
		if request.Body, err = json.Marshal(body); err != nil {
			return Errorf(BadRequest, "encoding the request: %v", err)
		}
	}
	response := c.backend.Do(ctx, request)
	if err := response.Err(); err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(response.Body, reply); err != nil {
		return Errorf(StoreFailed, "decoding the schema registry's reply: %v", err)
	}
	return nil
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// Register adds a version to a subject, or returns the version that has the schema already.
func (c *Client) Register(ctx context.Context, subject string, definition Definition) (*Version, error) {
	registered := &Version{Subject: subject}
	if err := c.Call(ctx, http.MethodPost, subjectPath(subject)+"/versions", nil, definition, registered); err != nil {
		return nil, err
	}
	return registered, nil
}

// Version returns a version of a subject, which may be soft-deleted, or its Latest.
func (c *Client) Version(ctx context.Context, subject string, number int32) (*Version, error) {
	found := new(Version)
	query := url.Values{"deleted": {strconv.FormatBool(number != Latest)}}
	if err := c.Call(ctx, http.MethodGet, fmt.Sprintf("%s/versions/%d", subjectPath(subject), number), query, nil, found); err != nil {
		return nil, err
	}
	return found, nil
}

// Schema looks up the schema with a record's id. It returns a version of the given subject if one uses
// that schema, and otherwise a version of another subject. The subject may be empty. It also selects
// the context in which a numeric id is looked up.
func (c *Client) Schema(ctx context.Context, id schema.ID, subject string) (*Version, error) {
	if !id.HasGUID() {
		return c.schemaByNumber(ctx, id.Number, subject)
	}
	var ids []contextID
	if err := c.Call(ctx, http.MethodGet, "/schemas/guids/"+id.GUID.String()+"/ids", nil, nil, &ids); err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, errNoSchema(id.GUID)
	}
	name := parseName(subject, defaultContext)
	if inContext := filter(ids, func(id contextID) bool { return id.Context == name.context }); len(inContext) > 0 {
		ids = inContext
	}
	// After an import one schema can have several ids. Find the one that this subject uses.
	var found *Version
	for _, id := range slices.Backward(ids) {
		var err error
		wanted := subjectName{id.Context, name.subject}
		found, err = c.schemaByNumber(ctx, id.ID, wanted.qualified())
		if err != nil || found.Subject == wanted.String() && !found.IsDeleted() {
			return found, err
		}
	}
	return found, nil
}

func (c *Client) schemaByNumber(ctx context.Context, id int32, subject string) (*Version, error) {
	found := &Version{ID: id}
	if err := c.Call(ctx, http.MethodGet, fmt.Sprint("/schemas/ids/", id), url.Values{"subject": {subject}}, nil, found); err != nil {
		return nil, err
	}
	return found, nil
}

// Parse parses the schema of a version, and fetches the schemas that it references.
func (c *Client) Parse(ctx context.Context, v *Version) (*schema.Schema, error) {
	parsed, err := c.parse(ctx, v)
	return parsed.schema, err
}

// ParseWithSize is Parse for a caller that caches the result. It also returns the size of the
// schema's text with that of its references.
func (c *Client) ParseWithSize(ctx context.Context, v *Version) (_ *schema.Schema, bytes int, _ error) {
	parsed, err := c.parse(ctx, v)
	return parsed.schema, parsed.bytes, err
}

func (c *Client) parse(ctx context.Context, v *Version) (parsedSchema, error) {
	references, err := resolveReferences(&v.Definition, parseName(v.Subject, defaultContext).context, c.limits, func(id versionID) (*Definition, error) {
		found, err := c.Version(ctx, id.name.qualified(), id.number)
		if err != nil {
			return nil, err
		}
		return &found.Definition, nil
	})
	if err != nil {
		return parsedSchema{}, err
	}
	return c.parser.parse(&v.Definition, references, false, c.limits)
}
