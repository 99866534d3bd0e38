package api

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) apiVersions(_ context.Context, _ *Call, request *kmsg.ApiVersionsRequest) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	if response.ErrorCode = s.checkAPIVersions(request); response.ErrorCode != errcode.None {
		return response
	}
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
