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
	if response.ErrorCode = s.checkAPIVersions(request); response.ErrorCode != errcode.None {
		return response
	}
	request.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == actAsTag && s.actAs(call, string(value)) {
			response.UnknownTags.Set(actAsTag, []byte{1})
		}
	})
	for _, row := range s.apis {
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
	// From v5 a client may say which broker it means to reach, so that it notices
	// when another has taken over the address.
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

// unsupportedAPIVersions answers a version that the broker does not know, in the
// one version that every client can read, with the range to choose from.
func unsupportedAPIVersions(row *api) kmsg.Response {
	return &kmsg.ApiVersionsResponse{
		ErrorCode: errcode.UnsupportedVersion,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{row.advertised()},
	}
}

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.key, MinVersion: a.minVersion, MaxVersion: a.maxVersion}
}

// actAsTag is Minnow's own tagged field of ApiVersions. In a request it holds an IP
// address, a space and a principal. A response has it only if the request was granted.
const actAsTag = 0x4d4e4141

// actAs gives a connection, for the rest of its life, the identity of a client that
// another broker has authenticated. As with Kafka's Envelope, that takes CLUSTER_ACTION.
func (s *Server) actAs(call *Call, identity string) bool {
	host, principal, _ := strings.Cut(identity, " ")
	if call.Session == nil || principal == "" || call.Listener != s.Settings().InterBrokerListener() || !call.access.MayActAsOthers() {
		return false
	}
	call.Host, call.Principal = host, principal
	return true
}

// ActAs has the broker at the other end of a new connection judge its requests as
// those of a principal at an IP address. After an error the connection must be closed.
func ActAs(conn net.Conn, principal, host string) error {
	request := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "minnow", ClientSoftwareVersion: "http"}
	request.UnknownTags.Set(actAsTag, []byte(host+" "+principal))
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("minnow-http")).AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	frame, err := protocol.ReadFrame(conn, small)
	if err != nil {
		return err
	}
	const correlationIDBytes = 4
	response, granted := kmsg.ApiVersionsResponse{Version: request.Version}, false
	if len(frame) > correlationIDBytes && response.ReadFrom(frame[correlationIDBytes:]) == nil {
		response.UnknownTags.Each(func(tag uint32, _ []byte) { granted = granted || tag == actAsTag })
	}
	if !granted {
		return errors.New("it does not let this broker act for a user, which takes CLUSTER_ACTION on the cluster")
	}
	return nil
}
