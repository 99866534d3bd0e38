package registry

import (
	"errors"
	"fmt"
)

// Code is Confluent's error_code. Its first three digits are the HTTP status.
type Code int

// The codes that the registry answers with.
const (
	BadRequest           Code = 400
	NoSuchRoute          Code = 404
	MethodNotAllowed     Code = 405
	NotAcceptable        Code = 406
	UnsupportedMediaType Code = 415
	Unprocessable        Code = 422

	Denied                Code = 40301
	SubjectNotFound       Code = 40401
	VersionNotFound       Code = 40402
	SchemaNotFound        Code = 40403
	SubjectSoftDeleted    Code = 40404
	SubjectNotSoftDeleted Code = 40405
	VersionSoftDeleted    Code = 40406
	VersionNotSoftDeleted Code = 40407
	ConfigNotFound        Code = 40408
	ModeNotFound          Code = 40409
	Incompatible          Code = 40901
	InvalidSchema         Code = 42201
	InvalidVersion        Code = 42202
	InvalidCompatibility  Code = 42203
	InvalidMode           Code = 42204
	NotPermitted          Code = 42205
	StillReferenced       Code = 42206
	InvalidSubject        Code = 42208
	SchemaTooLarge        Code = 42209
	ContextNotEmpty       Code = 42211
	StoreFailed           Code = 50001
	TimedOut              Code = 50002
	ForwardingFailed      Code = 50003
)

// Status returns the HTTP status that goes with the code.
func (c Code) Status() int {
	for c > 999 {
		c /= 10
	}
	return int(c)
}

// Error is an error of the REST API, and the JSON body of the reply that reports it.
type Error struct {
	Code    Code   `json:"error_code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, arguments ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// CodeOf returns the code of an *Error, StoreFailed for any other error, and 0 for nil.
func CodeOf(err error) Code {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Code
	} else if err != nil {
		return StoreFailed
	}
	return 0
}

// Some clients match the text of these three messages, so it is the same as Confluent's.

func errNoSubject(name subjectName) error {
	return Errorf(SubjectNotFound, "Subject '%s' not found.", name)
}

func errNoVersion(number int32) error {
	return Errorf(VersionNotFound, "Version %d not found.", number)
}

func errNoSchema(id any) error { return Errorf(SchemaNotFound, "Schema %v not found", id) }
