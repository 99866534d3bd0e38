package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
)

// SchemaRegistry is the part of the schema registry that handlers use. Not every broker has one.
type SchemaRegistry interface {
	// CheckRecords refuses a valid batch whose records do not have the schemas that a topic demands.
	CheckRecords(ctx context.Context, topic string, rules *config.SchemaValidation, records batch.Batch) error
	// ServeForwarded answers a request that another broker has forwarded to the registry's leader.
	ServeForwarded(ctx context.Context, request []byte) []byte
	// ServeClient answers a client's own request, with memory from its account.
	ServeClient(ctx context.Context, principal, host string, memory *budget.Account, request []byte) []byte
}

// serveSchemaRegistry answers the request in protocol.SchemaRegistryTag. It names the client that
// it is for, so only a broker may send it.
func (s *Server) serveSchemaRegistry(ctx context.Context, call *Call, forwarded []byte) kmsg.Response {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	if s.Schemas != nil && call.access.MayActAsOthers() {
		response.UnknownTags.Set(protocol.SchemaRegistryTag, s.Schemas.ServeForwarded(ctx, forwarded))
	}
	return response
}

// serveSchemaClient answers the request in protocol.SchemaClientTag.
func (s *Server) serveSchemaClient(ctx context.Context, call *Call, asked []byte) kmsg.Response {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	if s.Schemas != nil {
		response.UnknownTags.Set(protocol.SchemaClientTag, s.Schemas.ServeClient(ctx, call.Principal, call.Host, call.Memory, asked))
	}
	return response
}
