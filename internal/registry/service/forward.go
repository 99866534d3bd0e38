package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/protocol"
)

// A forwarded request and its reply are sent in protocol.SchemaRegistryTag. Each starts with one line
// of JSON, which holds a registry.Request or a replyHeader. The body follows unchanged.

// replyHeader is the first line of the reply to a forwarded request.
type replyHeader struct {
	Status int `json:",omitempty"`
	// Failure is set in place of Status if the leader could not answer.
	Failure      string `json:",omitempty"`
	IsNotApplied bool   `json:",omitempty"`
}

func encode(head any, body []byte) []byte {
	line, _ := json.Marshal(head) // It has only strings, numbers and booleans.
	return append(append(line, '\n'), body...)
}

func decode(message []byte, head any) (body []byte, err error) {
	line, body, _ := bytes.Cut(message, []byte("\n"))
	return body, json.Unmarshal(line, head)
}

// remoteError is an error that the leader reported. It wraps kind, whose message is already part of text.
type remoteError struct {
	kind error
	text string
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// forward sends a request to the leader, and returns its response.
func (s *Service) forward(ctx context.Context, leader int32, request registry.Request) (registry.Response, error) {
	body := request.Body
	request.Body = nil
	carrier := &kmsg.WriteTxnMarkersRequest{Version: 1}
	carrier.UnknownTags.Set(protocol.SchemaRegistryTag, encode(request, body))
	answer, err := s.node.Peers().Do(ctx, leader, carrier)
	if err != nil && request.Method == http.MethodGet {
		return registry.Response{}, fmt.Errorf("%w: asking broker %d: %w", registry.ErrNotApplied, leader, err)
	} else if err != nil {
		return registry.Response{}, fmt.Errorf("%w: asking broker %d: %w", registry.ErrOutcomeUnknown, leader, err)
	}
	var message []byte
	if carried, ok := answer.(*kmsg.WriteTxnMarkersResponse); ok {
		message, _ = protocol.Tag(&carried.UnknownTags, protocol.SchemaRegistryTag)
	}
	var head replyHeader
	switch body, err := decode(message, &head); {
	case err != nil:
		return registry.Response{}, registry.Errorf(registry.ForwardingFailed,
			"broker %d leads the schema registry's topic, but has no schema registry or does not give this broker CLUSTER_ACTION", leader)
	case head.IsNotApplied:
		return registry.Response{}, remoteError{registry.ErrNotApplied, head.Failure}
	case head.Failure != "":
		return registry.Response{}, remoteError{registry.ErrOutcomeUnknown, head.Failure}
	default:
		return registry.Response{Status: head.Status, Body: body}, nil
	}
}

// ServeForwarded answers a request that another broker has forwarded. It never forwards it again.
func (s *Service) ServeForwarded(ctx context.Context, message []byte) []byte {
	var request registry.Request
	var response registry.Response
	body, err := decode(message, &request)
	request.Body = body
	if err != nil {
		response = registry.ErrorResponse(registry.Errorf(registry.BadRequest, "the forwarded request is not valid: %v", err))
		return encode(replyHeader{Status: response.Status}, response.Body)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if store := s.store.Load(); store == nil {
		err = fmt.Errorf("%w: broker %d is not its leader", registry.ErrNotApplied, s.node.Settings().NodeID())
	} else {
		response, err = store.Serve(ctx, request)
	}
	if err != nil {
		return encode(replyHeader{Failure: err.Error(), IsNotApplied: errors.Is(err, registry.ErrNotApplied)}, nil)
	}
	if request.Method == http.MethodDelete {
		s.Expire()
	}
	return encode(replyHeader{Status: response.Status}, response.Body)
}
