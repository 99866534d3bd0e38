package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A connection's first login is over before it gets here. These serve later ones,
// and tell a client that has nothing to log in to.

func (*Server) saslHandshake(_ context.Context, call *Call, request *kmsg.SASLHandshakeRequest) kmsg.Response {
	return call.Session.Handshake(request)
}

func (*Server) saslAuthenticate(ctx context.Context, call *Call, request *kmsg.SASLAuthenticateRequest) kmsg.Response {
	return call.Session.Authenticate(ctx, request)
}
