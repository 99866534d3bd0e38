package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/protocol/errcode"
)

// Kind classifies a failure by what the caller can do about it.
type Kind int

// The kinds of failure.
const (
	Failed      Kind = iota // none of the others
	Invalid                 // the request is wrong in itself
	NotFound                // what it names does not exist
	Conflict                // the cluster's state forbids it for now
	Denied                  // a login or an ACL refused it
	Unavailable             // no broker answered, or not in time
	Unsupported             // the cluster lacks the feature, or has it off
)

// Error is a failure, as one sentence for a person.
type Error struct {
	Kind Kind
	// Code is Kafka's name for the error, such as TOPIC_ALREADY_EXISTS, one of this
	// package's Code constants, or empty.
	Code    string
	Message string
	cause   error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.cause }

// Codes of failures that Kafka has no name for.
const (
	CodeUnreachable        = "UNREACHABLE"
	CodeBrokerUnreachable  = "BROKER_UNREACHABLE"
	CodeNoAnswer           = "NO_ANSWER"
	CodeTLSRequired        = "TLS_REQUIRED"
	CodeTLSNotSpoken       = "TLS_NOT_SPOKEN"
	CodeUntrusted          = "CERTIFICATE_UNTRUSTED"
	CodeCertificateRefused = "CERTIFICATE_REFUSED"
	CodeLoginRequired      = "LOGIN_REQUIRED"
	CodeHasReplicas        = "BROKER_HAS_REPLICAS"
	CodeTooFewBrokers      = "TOO_FEW_BROKERS"
	CodeDiskFull           = "DISK_FULL"
)

// KindOf returns the kind of an error, which is Failed for one of another package.
func KindOf(err error) Kind {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Kind
	}
	return Failed
}

func errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) withCode(code string) *Error {
	e.Code = code
	return e
}

// Explain turns an error of kgo or kadm into an *Error. It leaves nil, an *Error
// and a cancellation as they are.
func (c *Client) Explain(err error) error {
	if _, explained := errors.AsType[*Error](err); explained || err == nil {
		return err
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	explained := c.explainConnection(err)
	if explained == nil {
		explained = explainBrokerError(err, "")
	}
	explained.cause = err
	return explained
}

// asTopicDenial corrects the error of a producer that may write to no topic at all. Such a
// producer is refused its producer id before it names a topic, with the cluster's code (KIP-679).
func asTopicDenial(err error) error {
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return kerr.TopicAuthorizationFailed
	}
	return err
}

// failure explains why an action failed. format describes the action, as in `create topic "a"`.
// message is the broker's own text, and may be empty.
func (c *Client) failure(err error, message, format string, args ...any) error {
	if _, refused := errors.AsType[*kerr.Error](err); refused && message != "" {
		err = explainBrokerError(err, message)
	}
	err = c.Explain(err)
	if explained, ok := errors.AsType[*Error](err); ok {
		prefixed := *explained
		prefixed.Message = fmt.Sprintf("cannot %s: %s", fmt.Sprintf(format, args...), explained.Message)
		return &prefixed
	}
	return err
}

// explainBrokerError turns a Kafka error code, with the broker's message if it sent one, into an
// *Error.
func explainBrokerError(err error, message string) *Error {
	refusal, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		if strings.Contains(err.Error(), "broker is too old") { // kgo does not export this error.
			return errorf(Unsupported, "the broker does not have this API")
		}
		if strings.Contains(err.Error(), "unknown broker") || strings.Contains(err.Error(), "connection has died") { // Nor these.
			return errorf(Unavailable, "a broker went down during the request")
		}
		return errorf(Failed, "%v", err)
	}
	explained := &Error{Kind: kindOfCode(refusal), Code: refusal.Message, cause: err}
	switch refusal.Code {
	case errcode.TopicAuthorizationFailed, errcode.GroupAuthorizationFailed, errcode.TransactionalIDAuthorizationFailed, errcode.ClusterAuthorizationFailed:
		resource := strings.ReplaceAll(strings.TrimSuffix(refusal.Message, "_AUTHORIZATION_FAILED"), "_", " ")
		message = "no ACL allows this user that on the " + strings.ToLower(resource)
	case errcode.LeaderNotAvailable:
		// The client library's text blames an election, which is only one of the causes.
		message = "the partition has no leader: its brokers are down, its replica is damaged, or a leader is being elected; minnow doctor says which"
	case errcode.KafkaStorageError:
		message = cmp.Or(message, "the broker's replica is damaged, or its disk has failed or is full; minnow doctor says which")
	case errcode.InvalidRecord:
		message = cmp.Or(message, "the broker refused this record or another of its batch, as it does if the topic validates schemas or needs keys")
	case errcode.SecurityDisabled:
		message = "the cluster has ACLs off: set authorizer.class.name on its brokers"
	case errcode.SaslAuthenticationFailed:
		message = "the broker refused the login: the user, the password or the token is wrong"
	case errcode.UnsupportedSaslMechanism:
		message = "the broker does not offer this SASL mechanism"
	case errcode.IllegalSaslState:
		message = "the listener takes no login"
	}
	explained.Message = strings.TrimRight(cmp.Or(message, refusal.Description), ". ")
	return explained
}

func kindOfCode(refusal *kerr.Error) Kind {
	switch refusal.Code {
	case errcode.UnknownTopicOrPartition, errcode.UnknownTopicID, errcode.GroupIDNotFound, errcode.ResourceNotFound,
		errcode.TransactionalIDNotFound, errcode.BrokerIDNotRegistered, errcode.VoterNotFound:
		return NotFound
	case errcode.TopicAlreadyExists, errcode.NonEmptyGroup, errcode.UnknownMemberID, errcode.GroupSubscribedToTopic,
		errcode.ReassignmentInProgress, errcode.RebalanceInProgress:
		return Conflict
	case errcode.TopicAuthorizationFailed, errcode.GroupAuthorizationFailed, errcode.ClusterAuthorizationFailed,
		errcode.TransactionalIDAuthorizationFailed, errcode.SaslAuthenticationFailed, errcode.UnsupportedSaslMechanism, errcode.IllegalSaslState:
		return Denied
	case errcode.SecurityDisabled, errcode.UnsupportedVersion, errcode.TopicDeletionDisabled:
		return Unsupported
	case errcode.InvalidTopicException, errcode.InvalidPartitions, errcode.InvalidReplicationFactor, errcode.InvalidReplicaAssignment,
		errcode.InvalidConfig, errcode.InvalidRequest, errcode.InvalidGroupID, errcode.InvalidRecord, errcode.InvalidTimestamp,
		errcode.MessageTooLarge, errcode.RecordListTooLarge, errcode.OffsetOutOfRange, errcode.PolicyViolation,
		errcode.UnacceptableCredential, errcode.InvalidPrincipalType:
		return Invalid
	case errcode.CorruptMessage:
		return Failed
	}
	if refusal.Retriable {
		return Unavailable
	}
	return Failed
}

// notFound returns the error for a name that does not exist, with the closest existing name as a
// suggestion.
func notFound(code *kerr.Error, noun, name string, existing []string) error {
	err := errorf(NotFound, "%s %q does not exist", noun, name).withCode(code.Message)
	const longestName = 249 // bounds the work of comparing
	if len(name) > longestName {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(existing), func(other string) bool { return other == name })
	if best := wording.Closest(name, others, min(len(name)/3, 2)); best != "" {
		err.Message += fmt.Sprintf(": did you mean %q?", best)
	}
	return err
}

// dialWatcher remembers the last failed connection. It is needed because kgo's errors do not name
// the broker, and a timeout hides the failures that caused it.
type dialWatcher struct {
	mutex  sync.Mutex
	broker kgo.BrokerMetadata
	err    error
	at     time.Time
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (w *dialWatcher) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) || broker.NodeID == w.broker.NodeID {
		w.broker, w.err, w.at = broker, err, time.Now()
	}
}

func (w *dialWatcher) lastFailure(within time.Duration) (kgo.BrokerMetadata, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err == nil || time.Since(w.at) > within {
		return kgo.BrokerMetadata{NodeID: -1}, nil
	}
	return w.broker, w.err
}

func (w *dialWatcher) isQuiet(within time.Duration) bool {
	_, err := w.lastFailure(within)
	return err == nil
}

func addressOf(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// explainConnection returns nil unless err is a failure to reach a broker.
func (c *Client) explainConnection(err error) *Error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		if explained := c.explainConnection(shards.Errs[0].Err); explained != nil {
			return explained
		}
		return explainBrokerError(shards.Errs[0].Err, "")
	}
	broker, dialErr := c.dials.lastFailure(c.timeout)
	seeds, _ := c.kafka.OptValue(kgo.SeedBrokers).([]string)
	where := strings.Join(seeds, ", ")
	if broker.NodeID >= 0 {
		where = addressOf(broker.Host, broker.Port)
	}
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
	if timedOut && dialErr != nil {
		err = dialErr
	}
	if explained := explainSecurity(err, where); explained != nil {
		return explained
	}
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isNetwork && network.Op == "dial" && broker.NodeID >= 0:
		return errorf(Unavailable, "broker %d does not answer at %s, the address that it advertises (%s)",
			broker.NodeID, where, rootCause(network)).withCode(CodeBrokerUnreachable)
	case isNetwork && network.Op == "dial":
		return errorf(Unavailable, "no broker answers at %s (%s)", where, rootCause(network)).withCode(CodeUnreachable)
	case timedOut:
		return errorf(Unavailable, "no answer from %s within %v", where, c.timeout).withCode(CodeNoAnswer)
	case isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return errorf(Unavailable, "the broker at %s closed the connection", where)
	}
	return nil
}

// explainSecurity recognises a client and a listener that disagree about TLS or
// SASL. kgo tells some of these apart only in its messages.
func explainSecurity(err error, where string) *Error {
	_, cutOff := errors.AsType[*kgo.ErrFirstReadEOF](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, isNetwork := errors.AsType[*net.OpError](err)
	switch message := err.Error(); {
	case isUntrusted:
		return errorf(Denied, "the certificate of %s is not trusted (%v)", where, untrusted.Err).withCode(CodeUntrusted)
	case isNetwork && alert.Op == "remote error":
		return errorf(Denied, "%s refused the TLS handshake (%v)", where, alert.Err).withCode(CodeCertificateRefused)
	case notTLS, cutOff && strings.Contains(message, "after a dial"):
		return errorf(Unavailable, "%s does not answer TLS", where).withCode(CodeTLSNotSpoken)
	case cutOff && strings.Contains(message, "SASL"):
		return errorf(Denied, "%s hung up, as a listener does that needs a login", where).withCode(CodeLoginRequired)
	case cutOff, strings.Contains(message, "tls alert"):
		return errorf(Unavailable, "%s hung up, as a listener does that needs TLS", where).withCode(CodeTLSRequired)
	case strings.Contains(message, "invalid large response size"), strings.Contains(message, "invalid negative response size"):
		return errorf(Unavailable, "what answers at %s is not a Kafka listener", where).withCode(CodeUnreachable)
	}
	return nil
}

func rootCause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}
