package registry

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/platform/textfile"
)

// MediaType is the API's own media type.
const MediaType = "application/vnd.schemaregistry.v1+json"

// mediaTypes are the media types accepted for requests and replies, in order of preference.
var mediaTypes = []string{MediaType, "application/vnd.schemaregistry+json", "application/json"}

// Handler serves the REST API over HTTP.
type Handler struct {
	Backend Backend
	Limits  Limits
	// SenderOf returns the sender of a request. If it is nil, senders have no principal.
	SenderOf func(*http.Request) Sender
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	mediaType := negotiate(strings.Join(r.Header.Values("Accept"), ","))
	if mediaType == "" {
		WriteError(w, Errorf(NotAcceptable, "the header Accept must allow one of %s", strings.Join(mediaTypes, ", ")))
		return
	}
	request := Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery}
	if r.Method == http.MethodHead {
		request.Method = http.MethodGet
	}
	_, err := findRoute(request.Method, request.Path)
	if err == nil && (r.Method == http.MethodPost || r.Method == http.MethodPut) {
		request.Body, err = h.readBody(w, r)
	}
	if err != nil {
		WriteError(w, err)
		return
	}
	if h.SenderOf != nil {
		request.Sender = h.SenderOf(r)
	}
	write(w, mediaType, h.Backend.Do(r.Context(), request))
}

func (h Handler) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	given, _, _ := mime.ParseMediaType(cmp.Or(r.Header.Get("Content-Type"), MediaType))
	if !slices.Contains(mediaTypes, given) && given != "application/octet-stream" {
		return nil, Errorf(UnsupportedMediaType, "the header Content-Type must be one of %s", strings.Join(mediaTypes, ", "))
	}
	body, err := io.ReadAll(textfile.Decode(http.MaxBytesReader(w, r.Body, int64(h.Limits.BodyBytes()))))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, h.Limits.ErrBodyTooLarge()
	} else if err != nil {
		return nil, Errorf(BadRequest, "reading the body: %v", err)
	}
	return body, nil
}

// ErrBodyTooLarge returns the error for a request body that is larger than BodyBytes.
func (l Limits) ErrBodyTooLarge() error {
	return Errorf(SchemaTooLarge, "the body has more than %d bytes, and a schema may have at most %d", l.BodyBytes(), l.SchemaBytes)
}

// negotiate returns the best media type that an Accept header allows, or "" if it allows none.
func negotiate(accept string) string {
	if strings.TrimSpace(accept) == "" {
		return MediaType
	}
	for _, offered := range mediaTypes {
		for item := range strings.SplitSeq(accept, ",") {
			accepted, parameters, _ := mime.ParseMediaType(item)
			quality, err := strconv.ParseFloat(cmp.Or(parameters["q"], "1"), 64)
			if (accepted == offered || accepted == "*/*" || accepted == "application/*") && err == nil && quality > 0 {
				return offered
			}
		}
	}
	return ""
}

// WriteError sends an error in the API's form.
func WriteError(w http.ResponseWriter, err error) { write(w, MediaType, ErrorResponse(err)) }

func write(w http.ResponseWriter, mediaType string, response Response) {
	if len(response.Body) > 0 {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Content-Length", strconv.Itoa(len(response.Body)))
	}
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body) // An error means that the client has gone.
}
