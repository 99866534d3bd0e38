// Package report carries Minnow's diagnostic reports over the Kafka protocol. A report is a named
// JSON document with information that Kafka has no request for. The package owns the types of those
// documents, their encoding, and the Server that builds them on a broker.
//
// The request and the answers travel in a tagged field (KIP-482) of DescribeCluster, which Kafka
// ignores. The broker that receives the request collects the answers of the other brokers, so a
// client needs only its bootstrap address.
//
// A Server is safe for concurrent use.
package report

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The reports that every broker has.
const (
	// FindingsName is a Findings. The broker that is asked answers for the whole cluster.
	FindingsName = "findings"
	// TimelineName is a Timeline. The broker that is asked answers for the whole cluster.
	TimelineName = "timeline"
	// ClientsName is a Clients from each broker.
	ClientsName = "clients"
	// CountersName is a Counters from each broker.
	CountersName = "counters"
	// DiskName is from each broker, and says how full its data directory is.
	DiskName = "disk"
	// LossesName is a Losses, from one broker for the whole cluster.
	LossesName = "losses"
	// StallsName is a list of Stall, from one broker for the whole cluster.
	StallsName = "stalls"
	// UsersName is a Users from each broker.
	UsersName = "users"
	// UplinkRouteName comes from each broker that has an uplink, and says where its records are
	// forwarded. An uplink requests it from its upstream in order to detect loops.
	UplinkRouteName = "uplink-route"
)

var (
	// ErrUnsupported means that the broker ignored the tagged field.
	ErrUnsupported = errors.New("the broker has no reports: only Minnow has them")
	// ErrUnknown is the error for a name that no broker has a report of.
	ErrUnknown = errors.New("no broker has such a report")
)

// Answer is one broker's report, or the reason why it gave none.
type Answer struct {
	// Broker is the broker's node id.
	Broker int32 `json:"broker"`
	// Report is the document. It is left out if there is an error.
	Report json.RawMessage `json:"report,omitempty"`
	// Error says why the broker gave no document.
	Error string `json:"error,omitempty"`
}

type reportRequest struct {
	Name string `json:"name"`
	// Local asks for this broker's report only, without those of the others.
	Local bool `json:"local,omitempty"`
	// Acknowledge has the ids of losses to acknowledge before the report is made.
	Acknowledge []string `json:"acknowledge,omitempty"`
}

// NewRequest returns the request for a report of the whole cluster.
func NewRequest(name string) *kmsg.DescribeClusterRequest { return reportRequest{Name: name}.request() }

func (r reportRequest) request() *kmsg.DescribeClusterRequest {
	request := kmsg.NewPtrDescribeClusterRequest()
	encoded, _ := json.Marshal(r) // Strings and a bool always encode.
	request.UnknownTags.Set(protocol.ReportTag, encoded)
	return request
}

func decodeRequest(request *kmsg.DescribeClusterRequest) (requested reportRequest, err error) {
	encoded, _ := protocol.Tag(&request.UnknownTags, protocol.ReportTag)
	err = json.Unmarshal(encoded, &requested)
	return requested, err
}

// IsRequested reports whether a request asks for a report.
func IsRequested(request *kmsg.DescribeClusterRequest) bool {
	_, found := protocol.Tag(&request.UnknownTags, protocol.ReportTag)
	return found
}

// AsksFor reports whether a request asks for the report with a given name.
func AsksFor(request *kmsg.DescribeClusterRequest, name string) bool {
	requested, err := decodeRequest(request)
	return err == nil && requested.Name == name
}

// Answers decodes the response to a request made by NewRequest. The answers are in order of broker
// id. If the broker refused the request, the error is an *errcode.Error.
func Answers(response *kmsg.DescribeClusterResponse) ([]Answer, error) {
	if response.ErrorCode != errcode.None {
		refusal := &errcode.Error{Code: response.ErrorCode}
		if response.ErrorMessage != nil {
			refusal.Message = *response.ErrorMessage
		}
		return nil, refusal
	}
	encoded, _ := protocol.Tag(&response.UnknownTags, protocol.ReportTag)
	if encoded == nil {
		return nil, ErrUnsupported
	}
	var answers []Answer
	if err := json.Unmarshal(encoded, &answers); err != nil {
		return nil, fmt.Errorf("decoding a report: %w", err)
	}
	if len(answers) == 0 {
		return nil, ErrUnknown
	}
	return answers, nil
}

// Decode unmarshals the report into target, or returns the broker's error.
func (a Answer) Decode(target any) error {
	if a.Error != "" {
		return fmt.Errorf("broker %d: %s", a.Broker, a.Error)
	}
	if err := json.Unmarshal(a.Report, target); err != nil {
		return fmt.Errorf("decoding the report of broker %d: %w", a.Broker, err)
	}
	return nil
}
