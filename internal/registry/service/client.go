package service

import (
	"context"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/protocol/budget"
)

// ServeClient answers a request in protocol.SchemaClientTag. It runs as the connection's principal,
// and ignores the sender in the request.
func (s *Service) ServeClient(ctx context.Context, principal, host string, memory *budget.Account, message []byte) []byte {
	var request registry.Request
	var lease budget.Lease
	defer lease.Release()
	body, err := decode(message, &request)
	request.Body, request.Sender = body, registry.Sender{Principal: principal, Host: host}
	limits := s.options.Limits
	var response registry.Response
	if err != nil {
		response = registry.ErrorResponse(registry.Errorf(registry.BadRequest, "the request is not valid: %v", err))
	} else if len(body) > limits.BodyBytes() {
		response = registry.ErrorResponse(limits.ErrBodyTooLarge())
	} else if err := memory.Take(ctx, &lease, budget.Listing, 2*int64(limits.ReplyBytes(request.Path))); err != nil {
		response = registry.ErrorResponse(registry.Errorf(registry.TimedOut, "the request ended while it waited for memory"))
	} else {
		response = s.Do(ctx, request)
	}
	return encode(replyHeader{Status: response.Status}, response.Body)
}
