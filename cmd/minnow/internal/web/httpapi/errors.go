package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/minnow/minnow/internal/admin"
)

// problem is why a request failed.
type problem struct {
	status int
	// Code is for programs: Kafka's name for the error where it has one.
	Code string `json:"code"`
	// Message is for people, and may change.
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

// failure is the body of every reply whose status is not 2xx.
type failure struct {
	Error problem `json:"error"`
}

var (
	errStarting     = Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the broker is starting")
	errShuttingDown = Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the broker is shutting down")
	errTimedOut     = Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the operation did not finish within %v, but may yet take effect", briefTimeout)
)

// Errorf returns an error that WriteError sends with a status and a code, such as
// INVALID_REQUEST.
func Errorf(status int, code, format string, arguments ...any) error {
	return &problem{status: status, Code: code, Message: fmt.Sprintf(format, arguments...)}
}

func invalidf(format string, arguments ...any) error {
	return Errorf(http.StatusBadRequest, "INVALID_REQUEST", format, arguments...)
}

// WriteError sends an error in the form that all routes share.
func WriteError(w http.ResponseWriter, err error) {
	p := problemOf(err)
	if p.status == http.StatusServiceUnavailable || p.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	WriteJSON(w, p.status, failure{p})
}

func problemOf(err error) problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return *known
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problem{http.StatusRequestEntityTooLarge, "BODY_TOO_LARGE", fmt.Sprintf("the body is larger than %d bytes", tooLarge.Limit)}
	}
	kind := problemOfKind(admin.KindOf(err))
	if known, ok := errors.AsType[*admin.Error](err); ok {
		kind.Code = cmp.Or(known.Code, kind.Code)
	}
	return problem{kind.status, kind.Code, err.Error()}
}

// problemOfKind has the code for a failure that Kafka has no name for.
func problemOfKind(kind admin.Kind) problem {
	switch kind {
	case admin.Invalid:
		return problem{status: http.StatusBadRequest, Code: "INVALID_REQUEST"}
	case admin.Denied:
		return problem{status: http.StatusForbidden, Code: "DENIED"}
	case admin.NotFound:
		return problem{status: http.StatusNotFound, Code: "NOT_FOUND"}
	case admin.Conflict:
		return problem{status: http.StatusConflict, Code: "CONFLICT"}
	case admin.Unsupported:
		return problem{status: http.StatusNotImplemented, Code: "UNSUPPORTED"}
	case admin.Unavailable:
		return problem{status: http.StatusServiceUnavailable, Code: "UNAVAILABLE"}
	default:
		return problem{status: http.StatusInternalServerError, Code: "INTERNAL_ERROR"}
	}
}
