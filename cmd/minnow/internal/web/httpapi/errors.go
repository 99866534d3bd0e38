package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/minnow/minnow/internal/admin"
)

// problem describes why a request failed.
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
	errTimedOut     = Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the operation did not finish within %v, but may yet take effect", operationTimeout)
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
	p := problem{http.StatusInternalServerError, "INTERNAL_ERROR", err.Error()}
	switch admin.KindOf(err) {
	case admin.Invalid:
		p.status, p.Code = http.StatusBadRequest, "INVALID_REQUEST"
	case admin.Denied:
		p.status, p.Code = http.StatusForbidden, "DENIED"
	case admin.NotFound:
		p.status, p.Code = http.StatusNotFound, "NOT_FOUND"
	case admin.Conflict:
		p.status, p.Code = http.StatusConflict, "CONFLICT"
	case admin.Unsupported:
		p.status, p.Code = http.StatusNotImplemented, "UNSUPPORTED"
	case admin.Unavailable:
		p.status, p.Code = http.StatusServiceUnavailable, "UNAVAILABLE"
	}
	// Kafka's own name for the error takes precedence over the general code.
	if known, ok := errors.AsType[*admin.Error](err); ok {
		p.Code = cmp.Or(known.Code, p.Code)
	}
	return p
}
