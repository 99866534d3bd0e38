// Package fault holds the faults that a test has injected into a cluster, and says what they do to a
// request. broker/api/faults.go applies them.
//
// Each topic or partition of a request gets the oldest fault that matches it, so several faults for
// the same requests take effect in the order of their injection. Requests from other brokers and from
// the HTTP API match only faults that name their client id.
//
// A Set is safe for concurrent use. A broker whose test controls are off has a nil Set.
package fault

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

const (
	// maxDelay is the longest delay of one fault.
	maxDelay = time.Hour
	// maxErrorCode is well above the last code that Kafka has.
	maxErrorCode = 255
)

// Spec describes a fault: which requests it matches, and what it does to them.
// A field that is left out matches every request.
type Spec struct {
	// API is a name from Kafka's protocol guide, such as Produce or OffsetCommit.
	API   string `json:"api,omitempty"`
	Topic string `json:"topic,omitempty"`
	// Partitions narrows Topic.
	Partitions []int32 `json:"partitions,omitempty"`
	ClientID   string  `json:"clientId,omitempty"`
	// Broker is the id of the broker that gets the request.
	Broker *int32 `json:"broker,omitempty"`
	// Times is how many requests the fault applies to. Zero means all, until it is cleared.
	Times int `json:"times,omitempty"`

	// Error is the name of a Kafka error, such as NOT_ENOUGH_REPLICAS, to answer with.
	Error string `json:"error,omitempty"`
	// DelayMillis delays the request first. Clearing the fault ends the delay.
	DelayMillis int64 `json:"delayMs,omitempty"`
	// Disconnect closes the connection without handling the request.
	Disconnect bool `json:"disconnect,omitempty"`
	// LoseAck handles the request, and then closes the connection without a response. Together with
	// Error, a Produce is appended and then answered with that error.
	LoseAck bool `json:"loseAck,omitempty"`
}

// AnyAPI is the key of a fault that names no API.
const AnyAPI kmsg.Key = -1

// Key returns the API that the fault names.
func (s *Spec) Key() (kmsg.Key, error) {
	wanted := strings.ReplaceAll(s.API, "_", "")
	switch {
	case s.API == "":
		return AnyAPI, nil
	case strings.EqualFold(wanted, "AlterPartitionReassignments"):
		return kmsg.AlterPartitionAssignments, nil
	}
	for key := range int16(kmsg.MaxKey + 1) {
		if kmsg.RequestForKey(key) != nil && strings.EqualFold(wanted, kmsg.NameForKey(key)) {
			return kmsg.Key(key), nil
		}
	}
	return 0, fmt.Errorf("Kafka has no API named %.100q: use a name such as Produce, Fetch or OffsetCommit", s.API) //nolint:staticcheck // The message starts with a capital because Kafka is a name.
}

// code returns None for a fault without an error.
func (s *Spec) code() (int16, error) {
	switch {
	case s.Error == "":
		return errcode.None, nil
	case strings.EqualFold(s.Error, "NOT_LEADER_OR_FOLLOWER"):
		return errcode.NotLeaderForPartition, nil
	}
	for code := errcode.UnknownServerError; code <= maxErrorCode; code++ {
		if name := errcode.Name(code); code != errcode.None && !strings.Contains(name, " ") &&
			(strings.EqualFold(s.Error, name) || s.Error == strconv.Itoa(int(code))) {
			return code, nil
		}
	}
	return 0, fmt.Errorf("there is no error named %.100q: use a name from Kafka's protocol guide, such as NOT_ENOUGH_REPLICAS", s.Error)
}

// check rejects a fault that could never take effect.
func (s *Spec) check(key kmsg.Key, place reject.Place) error {
	switch {
	case s.Error == "" && s.DelayMillis == 0 && !s.Disconnect && !s.LoseAck:
		return errors.New("the fault does nothing: give it an error, a delay, a disconnect or a lost acknowledgement")
	case s.Times < 0:
		return fmt.Errorf("a fault cannot act %d times: give a count, or 0 for all requests until it is cleared", s.Times)
	case s.DelayMillis < 0 || s.DelayMillis > maxDelay.Milliseconds():
		return fmt.Errorf("a delay of %d ms is not between 0 and an hour", s.DelayMillis)
	case s.Disconnect && (s.LoseAck || s.Error != ""):
		return errors.New("a fault that disconnects cannot also answer with an error or lose an acknowledgement")
	case s.Error != "" && key == AnyAPI:
		return errors.New("a fault with an error needs an API, since each has errors of its own")
	case s.Error != "" && place == reject.Nowhere:
		return fmt.Errorf("a fault cannot answer %s with an error: delay it or disconnect", key.Name())
	case s.Error != "" && s.LoseAck && key != kmsg.Produce:
		return errors.New("only a Produce can be carried out and then answered with an error")
	case len(s.Partitions) > 0 && s.Topic == "":
		return errors.New("a fault with partitions needs a topic")
	case slices.ContainsFunc(s.Partitions, func(index int32) bool { return index < 0 }):
		return errors.New("a partition cannot be negative")
	case key != AnyAPI && s.Topic != "" && !place.HasTopics():
		return fmt.Errorf("a fault cannot match %s by topic: match it by client id", key.Name())
	case key != AnyAPI && len(s.Partitions) > 0 && place == reject.PerTopic:
		return fmt.Errorf("a fault cannot match %s by partition: match it by topic", key.Name())
	}
	return nil
}
