// Package protocol frames the Kafka wire protocol: it cuts a byte stream into requests, parses their
// headers, and writes responses. franz-go's package kmsg encodes and decodes the bodies. Only Produce
// requests and Fetch responses have their own code here, so that records are not copied and nothing is
// allocated.
//
// A frame is a size and that many bytes:
//
//	request   size:4 key:2 version:2 correlation:4 client-id:2+n [tags] body
//	response  size:4 correlation:4 [tags] body
//
// Tagged fields (KIP-482) appear only in an API's flexible versions, and never in the header of an
// ApiVersions response.
//
// A Reader and a Writer each belong to one goroutine; Buffers are shared. The
// package is internal to Minnow and may change in any release.
package protocol

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrMalformed matches every error that is caused by invalid bytes from a peer.
var ErrMalformed = errors.New("bad request")

// Malformed returns an error that matches ErrMalformed.
func Malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// Header is the start of a request.
type Header struct {
	Key           int16
	Version       int16
	CorrelationID int32
	// ClientID aliases the frame. It is empty where the client sent null.
	ClientID []byte
}

// ParseHeader splits a frame after the client id. In a flexible version, the
// rest must go through SkipTags to reach the body.
func ParseHeader(frame []byte) (header Header, rest []byte, err error) {
	reader := kbin.Reader{Src: frame}
	header = Header{Key: reader.Int16(), Version: reader.Int16(), CorrelationID: reader.Int32()}
	if length := reader.Int16(); length > 0 {
		header.ClientID = reader.Span(int(length))
	}
	if !reader.Ok() {
		return Header{}, nil, Malformed("the frame ends inside its header")
	}
	return header, reader.Src, nil
}

// SkipTags returns what follows the tagged fields at the start of data.
func SkipTags(data []byte) ([]byte, error) {
	reader := kbin.Reader{Src: data}
	skipTags(&reader)
	if !reader.Ok() {
		return nil, Malformed("the frame ends inside its header's tagged fields")
	}
	return reader.Src, nil
}

// skipTags passes over tagged fields, and returns how many there were.
func skipTags(reader *kbin.Reader) (skipped int64) {
	for count := reader.Uvarint(); skipped < int64(count) && reader.Ok(); skipped++ {
		reader.Uvarint()
		reader.Span(int(reader.Uvarint()))
	}
	return skipped
}

// BodyOf sets a request's version, and returns its body from the rest of its frame.
func BodyOf(request kmsg.Request, version int16, rest []byte) ([]byte, error) {
	request.SetVersion(version)
	if request.IsFlexible() {
		return SkipTags(rest)
	}
	return rest, nil
}

// Decode fills in a request from the rest of its frame, which it then aliases.
func Decode(request kmsg.Request, version int16, rest []byte) error {
	body, err := BodyOf(request, version, rest)
	if err == nil && request.ReadFrom(body) != nil {
		err = MalformedBody(request)
	}
	return err
}

// MalformedBody returns the error for a request that cannot be decoded.
func MalformedBody(request kmsg.Request) error {
	return Malformed("the body of a %s v%d request is cut short or has an impossible length", kmsg.NameForKey(request.Key()), request.GetVersion())
}
