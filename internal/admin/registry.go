package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/security/clientconf"
	"github.com/minnow/minnow/protocol"
)

// CodeNoRegistry is the code of an Error when the broker has no schema registry.
const CodeNoRegistry = "NO_SCHEMA_REGISTRY"

// Registry is a schema registry that a Client can use.
type Registry struct {
	Client *registry.Client
	// IsExternal marks a registry that is reached by its URL.
	IsExternal bool
	// MayRead, if set, reports whether the user may read a subject. It applies the cluster's ACLs to an
	// external registry.
	MayRead func(subject string) bool

	remote *registry.Remote
}

// OpenRegistry returns the registry at a URL. configPath names a properties file with its login and
// TLS, and with the URL if that is not given. Either may be empty.
func OpenRegistry(url, configPath string, timeout time.Duration, limits registry.Limits) (Registry, error) {
	var access clientconf.Registry
	var err error
	if configPath != "" {
		if access, err = clientconf.ReadRegistry(configPath, slog.New(slog.DiscardHandler)); err != nil {
			return Registry{}, errorf(Invalid, "%v", err)
		}
	}
	url = cmp.Or(url, access.URL)
	if url == "" {
		return Registry{}, errorf(Invalid, "the file %q has no schema.registry.url", configPath)
	}
	remote, err := registry.NewRemote(url, access.Authorization, access.TLS, timeout, limits)
	if err != nil {
		return Registry{}, errorf(Invalid, "%v", err)
	}
	return Registry{Client: registry.NewClient(remote, limits), IsExternal: true, remote: remote}, nil
}

// Close ends the connections of a registry from OpenRegistry, and does nothing to any other.
func (r Registry) Close() {
	if r.remote != nil {
		r.remote.Close()
	}
}

func (r Registry) checkReadable(subject string) error {
	if r.MayRead != nil && !r.MayRead(subject) {
		return registry.Errorf(registry.Denied, "this user needs READ on the subject %q", subject)
	}
	return nil
}

// UseRegistry replaces the cluster's own registry. Call it before any method that uses schemas.
func (c *Client) UseRegistry(other Registry) { c.registry = other }

// brokerBackend reaches the cluster's own registry through a bootstrap address, so the user needs no
// separate URL or login for the registry.
type brokerBackend struct{ client *Client }

func (b brokerBackend) Do(ctx context.Context, request registry.Request) registry.Response {
	ctx, cancel := context.WithTimeout(ctx, b.client.timeout)
	defer cancel()
	body := request.Body
	request.Body, request.Sender = nil, registry.Sender{}
	head, _ := json.Marshal(request) // It has only strings and booleans.
	var err error
	for _, seed := range b.client.kafka.SeedBrokers() {
		carrier := kmsg.NewPtrWriteTxnMarkersRequest()
		carrier.UnknownTags.Set(protocol.SchemaClientTag, append(append(head, '\n'), body...))
		var carried *kmsg.WriteTxnMarkersResponse
		if carried, err = carrier.RequestWith(ctx, seed); err != nil {
			continue
		}
		message, _ := protocol.Tag(&carried.UnknownTags, protocol.SchemaClientTag)
		var response registry.Response
		line, replyBody, _ := bytes.Cut(message, []byte("\n"))
		if json.Unmarshal(line, &response) != nil {
			return noRegistry()
		}
		response.Body = replyBody
		return response
	}
	err = b.client.Explain(err)
	if KindOf(err) == Unsupported {
		return noRegistry()
	} else if KindOf(err) == Denied {
		return registry.ErrorResponse(registry.Errorf(http.StatusUnauthorized, "%v", err))
	}
	return registry.ErrorResponse(registry.Errorf(registry.TimedOut, "the schema registry is not available: %v", err))
}

func noRegistry() registry.Response {
	return registry.ErrorResponse(registry.Errorf(http.StatusNotImplemented, "this broker has no schema registry"))
}

// explainRegistry converts an error of the registry to an *Error that names the subject.
func explainRegistry(ctx context.Context, err error, subject string) error {
	refusal, isRefusal := errors.AsType[*registry.Error](err)
	if !isRefusal {
		return err
	} else if errors.Is(ctx.Err(), context.Canceled) {
		return context.Canceled
	}
	switch refusal.Code {
	case registry.SubjectNotFound:
		return errorf(NotFound, "subject %.300q does not exist", subject)
	case registry.VersionNotFound:
		return errorf(NotFound, "subject %.300q has no such version", subject)
	case http.StatusNotImplemented:
		return errorf(Unsupported, "%v", err).withCode(CodeNoRegistry)
	case registry.NotPermitted, registry.StillReferenced:
		return errorf(Conflict, "%v", err)
	case registry.TimedOut, registry.ForwardingFailed:
		return errorf(Unavailable, "%v", err)
	}
	kinds := map[int]Kind{
		http.StatusBadRequest: Invalid, http.StatusUnprocessableEntity: Invalid, http.StatusUnauthorized: Denied,
		http.StatusForbidden: Denied, http.StatusNotFound: NotFound, http.StatusConflict: Conflict,
	}
	return errorf(kinds[refusal.Code.Status()], "%v", err)
}
