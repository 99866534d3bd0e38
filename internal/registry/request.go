package registry

import (
	"context"
	"encoding/json"
	"net/http"
)

// Request is one call of the REST API.
type Request struct {
	Method string
	// Path and Query are escaped, as they are in a URL.
	Path, Query string
	Body        []byte
	Sender      Sender
}

// Response is the reply to a Request.
type Response struct {
	Status int
	// Body is JSON, except for the routes that return the bare text of a schema.
	Body []byte
}

// Backend answers requests. It reports a failure as a Response with an error status.
type Backend interface {
	Do(ctx context.Context, request Request) Response
}

// Sender is the authenticated client that sent a request.
type Sender struct {
	// Principal has the form used in ACLs, such as "User:alice". Host is an IP address.
	Principal, Host string
	// IsBroker marks a request from within a broker, to which no ACL applies.
	IsBroker bool
}

// Permission is an operation on a subject that ACLs can allow. The names are those of Kafka's ACL operations.
type Permission string

// The permissions.
const (
	// Describe lets a sender see a subject in lists, and the numbers of its versions.
	Describe Permission = "DESCRIBE"
	// Read lets a sender get, look up, reference and check against a subject's schemas.
	Read Permission = "READ"
	// Write lets a sender register versions.
	Write Permission = "WRITE"
	// Delete lets a sender delete versions and subjects.
	Delete Permission = "DELETE"
	// DescribeConfigs lets a sender get a config or a mode.
	DescribeConfigs Permission = "DESCRIBE_CONFIGS"
	// AlterConfigs lets a sender set or delete a config or a mode, and delete a context.
	AlterConfigs Permission = "ALTER_CONFIGS"
)

// Authorizer reports whether a sender has a permission for a subject or, if subject is empty, for
// the registry as a whole, which includes the settings of contexts.
type Authorizer func(sender Sender, permission Permission, subject string) bool

// ErrorResponse returns the reply that reports err.
func ErrorResponse(err error) Response {
	code := CodeOf(err)
	return Response{Status: code.Status(), Body: encodeJSON(Error{Code: code, Message: err.Error()})}
}

// Err returns the *Error that a response reports, or nil.
func (r Response) Err() error {
	if r.Status < http.StatusBadRequest {
		return nil
	}
	refusal := new(Error)
	if err := json.Unmarshal(r.Body, refusal); err != nil {
		return Errorf(Code(r.Status), "the schema registry answered with status %d", r.Status)
	}
	return refusal
}
