package api

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) apiVersions(_ context.Context, call *Call, request *kmsg.ApiVersionsRequest) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = s.checkAPIVersions(request)
	if response.ErrorCode != errcode.None {
		return response
	}
	if identity, found := protocol.Tag(&request.UnknownTags, protocol.ActAsTag); found && s.actAs(call, string(identity)) {
		response.UnknownTags.Set(protocol.ActAsTag, []byte{1})
	}
	for _, row := range s.rows {
		if row != nil {
			response.ApiKeys = append(response.ApiKeys, row.advertised())
		}
	}
	s.Metadata.Image().DescribeFeatures(response, request.Version)
	return response
}

func (s *Server) checkAPIVersions(request *kmsg.ApiVersionsRequest) int16 {
	if request.Version >= 3 && (!isSoftwareLabel(request.ClientSoftwareName) || !isSoftwareLabel(request.ClientSoftwareVersion)) {
		return errcode.InvalidRequest
	}
	// From v5 a client may name the cluster and the broker that it means to reach, so that it notices
	// when another broker has taken over the address.
	switch namesCluster, namesNode := request.ClusterID != nil, request.NodeID != -1; {
	case request.Version < 5 || (!namesCluster && !namesNode):
		return errcode.None
	case namesCluster != namesNode:
		return errcode.InvalidRequest
	case *request.ClusterID != s.Metadata.Image().ClusterID() || request.NodeID != s.nodeID:
		return errcode.RebootstrapRequired
	}
	return errcode.None
}

// isSoftwareLabel reports whether text is letters and digits, with dots and
// dashes only between them.
func isSoftwareLabel(text string) bool {
	return text != "" && strings.Trim(text, ".-") == text && !strings.ContainsFunc(text, func(char rune) bool {
		return char != '.' && char != '-' && (char < '0' || char > '9') && (char < 'a' || char > 'z') && (char < 'A' || char > 'Z')
	})
}

// actAs gives a connection the identity of a client that another broker has authenticated (see
// protocol.ActAsTag). Like Kafka's Envelope request (KIP-590), it needs CLUSTER_ACTION.
func (s *Server) actAs(call *Call, identity string) bool {
	host, principal, _ := strings.Cut(identity, " ")
	if call.Session == nil || principal == "" || call.Listener != s.Settings().InterBrokerListener() || !call.access.MayActAsOthers() {
		return false
	}
	call.Host, call.Principal = host, principal
	call.Activity.ActsForHTTPUser()
	return true
}

// ActAs asks the broker at the other end of a new connection to authorize all further requests as a
// principal at an IP address. After an error the connection must be closed.
func ActAs(conn net.Conn, principal, host string) error {
	request := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: protocol.SoftwareName, ClientSoftwareVersion: "http"}
	request.UnknownTags.Set(protocol.ActAsTag, []byte(host+" "+principal))
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(protocol.HTTPClientID)).AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	frame, err := protocol.ReadFrame(conn, small)
	if err != nil {
		return err
	}
	const correlationIDBytes = 4
	response, granted := kmsg.ApiVersionsResponse{Version: request.Version}, false
	if len(frame) > correlationIDBytes && response.ReadFrom(frame[correlationIDBytes:]) == nil {
		_, granted = protocol.Tag(&response.UnknownTags, protocol.ActAsTag)
	}
	if !granted {
		return errors.New("it does not let this broker act for a user, which takes CLUSTER_ACTION on the cluster")
	}
	return nil
}

// Package auth handles a connection's first login before any request gets here. These two handlers
// serve re-authentication (KIP-368), and return an error on a listener without SASL.

func (*Server) saslHandshake(_ context.Context, call *Call, request *kmsg.SASLHandshakeRequest) kmsg.Response {
	return call.Session.Handshake(request)
}

func (*Server) saslAuthenticate(ctx context.Context, call *Call, request *kmsg.SASLAuthenticateRequest) kmsg.Response {
	return call.Session.Authenticate(ctx, request)
}
