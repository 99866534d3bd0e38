// Package errcode names the error codes of the Kafka protocol and carries them
// between packages as Go errors. It is internal to Minnow and may change in any
// release.
package errcode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Error is an error that is sent to a client: a wire code, and a message for the APIs that have a field for one.
type Error struct {
	Code    int16
	Message string
}

// New returns an Error with a formatted message.
func New(code int16, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return Name(e.Code)
	}
	return Name(e.Code) + ": " + e.Message
}

// Of returns the wire code for err: None for nil, the code of the first Error
// in its chain, RequestTimedOut for an ended context, and otherwise
// UnknownServerError.
func Of(err error) int16 {
	if err == nil {
		return None
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return RequestTimedOut
	}
	return UnknownServerError
}

// MessageOf returns err as a response's nullable error message. Only an Error has one, because the
// text of any other error may name the broker's files.
func MessageOf(err error) *string {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Message != "" {
		message := refusal.Message
		if len(message) > maxMessageBytes {
			message = strings.ToValidUTF8(message[:maxMessageBytes], "")
		}
		return &message
	}
	return nil
}

// maxMessageBytes keeps a message that quotes a client's text well within the
// 32,767 bytes that a protocol string can hold.
const maxMessageBytes = 4096

// Name returns a code as Kafka spells it, such as "NOT_COORDINATOR".
func Name(code int16) string {
	if code == None {
		return "NONE"
	}
	if known := kerr.TypedErrorForCode(code); known.Code == code {
		return known.Message
	}
	return fmt.Sprintf("error code %d", code)
}
