package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// dialWatcher remembers the last connection that failed. kgo's errors do not say
// which broker was meant, and a timeout hides the failures that led to it.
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
		return explainRefusal(shards.Errs[0].Err, "")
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
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}
