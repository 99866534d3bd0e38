// Package report lets a Kafka client ask a cluster for named JSON documents that
// Kafka's protocol has no request for. It owns the types of those documents, their
// place in DescribeCluster, and the Desk at which a broker answers.
//
// The question and its answers travel in a private tagged field, which Kafka
// ignores. The broker that is asked gathers the answers of the others, so that a
// client needs no address but the one that it was given.
//
// A Desk is safe for concurrent use.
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
)

var (
	// ErrUnsupported is the error of a broker that ignored the question.
	ErrUnsupported = errors.New("the broker has no reports: only Minnow has them")
	// ErrUnknown is the error for a name that no broker has a report of.
	ErrUnknown = errors.New("no broker has such a report")
)

// Answer is what one broker said.
type Answer struct {
	// Broker is the broker's node id.
	Broker int32 `json:"broker"`
	// Report is the document. It is left out if there is an error.
	Report json.RawMessage `json:"report,omitempty"`
	// Error says why the broker gave no document.
	Error string `json:"error,omitempty"`
}

type question struct {
	Name string `json:"name"`
	// Local asks for the broker's own answer only.
	Local bool `json:"local,omitempty"`
	// Acknowledge has the ids of losses to acknowledge before the report is made.
	Acknowledge []string `json:"acknowledge,omitempty"`
}

// NewRequest returns the request for a report of the whole cluster.
func NewRequest(name string) *kmsg.DescribeClusterRequest { return question{Name: name}.request() }

func (q question) request() *kmsg.DescribeClusterRequest {
	request := kmsg.NewPtrDescribeClusterRequest()
	encoded, _ := json.Marshal(q) // Strings and a bool always encode.
	request.UnknownTags.Set(protocol.ReportTag, encoded)
	return request
}

func questionOf(request *kmsg.DescribeClusterRequest) (asked question, err error) {
	err = json.Unmarshal(field(&request.UnknownTags, protocol.ReportTag), &asked)
	return asked, err
}

// IsRequested reports whether a request asks for a report.
func IsRequested(request *kmsg.DescribeClusterRequest) bool {
	return field(&request.UnknownTags, protocol.ReportTag) != nil
}

// Answers returns those in the response to a request of NewRequest, in order of
// broker. A refusal is an *errcode.Error.
func Answers(response *kmsg.DescribeClusterResponse) ([]Answer, error) {
	if response.ErrorCode != errcode.None {
		refusal := &errcode.Error{Code: response.ErrorCode}
		if response.ErrorMessage != nil {
			refusal.Message = *response.ErrorMessage
		}
		return nil, refusal
	}
	encoded := field(&response.UnknownTags, protocol.ReportTag)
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

// Decode puts the document into target, or returns why there is none.
func (a Answer) Decode(target any) error {
	if a.Error != "" {
		return fmt.Errorf("broker %d: %s", a.Broker, a.Error)
	}
	if err := json.Unmarshal(a.Report, target); err != nil {
		return fmt.Errorf("decoding the report of broker %d: %w", a.Broker, err)
	}
	return nil
}

func field(tags *kmsg.Tags, tag uint32) (found []byte) {
	tags.Each(func(key uint32, value []byte) {
		if key == tag {
			found = value
		}
	})
	return found
}
