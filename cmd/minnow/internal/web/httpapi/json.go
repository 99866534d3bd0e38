package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/platform/textfile"
)

// WriteJSON sends a reply. Markup in it is escaped, so it is harmless wherever it is shown.
func WriteJSON(w http.ResponseWriter, status int, reply any) {
	body, err := json.Marshal(reply)
	if err != nil {
		WriteError(w, Errorf(http.StatusInternalServerError, "INTERNAL_ERROR", "the reply cannot be encoded: %v", err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // A write fails only if the client has gone.
	_, _ = io.WriteString(w, "\n")
}

// ReadJSON decodes a request's body, which must be one JSON object with no unknown
// field. An empty body counts as {}. Pass the error to WriteError.
func ReadJSON(r *http.Request, into any) error {
	m := &connectionOf(r).connectionMemory
	m.operation.Progress() // A client that trickles its body may be evicted.
	received := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := received.ReadFrom(textfile.Decode(r.Body))
	m.operation.Pause()
	body := received.Bytes()
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return err
	} else if err != nil {
		return invalidf("the body did not arrive whole: %v", err)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if !utf8.Valid(body) {
		return invalidf("the body is not UTF-8") // The decoder would silently replace the invalid bytes.
	}
	if countValues(body) > m.jsonValues {
		return Errorf(http.StatusRequestEntityTooLarge, "BODY_TOO_LARGE", "the body has more than %d JSON values: split it", m.jsonValues)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return explainJSON(err, body)
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return invalidf("the body goes on after its JSON value, on line %d", lineAt(body, decoder.InputOffset()))
	}
	return nil
}

// countValues estimates the number of values in a JSON text without decoding it.
func countValues(text []byte) (count int64) {
	for i, isInString := 0, false; i < len(text); i++ {
		switch char := text[i]; {
		case char == '\\':
			i++
		case char == '"':
			isInString = !isInString
		case !isInString && (char == ',' || char == '[' || char == '{'):
			count++
		}
	}
	return count
}

func explainJSON(err error, body []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalidf("the body is not JSON: %v, on line %d", syntax, lineAt(body, syntax.Offset))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return invalidf("the body ends in the middle of its JSON")
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return invalidf("the body is not valid: %.300s", strings.TrimPrefix(err.Error(), "json: "))
	case mismatch.Field == "":
		return invalidf("the body must be %s, not %.40s", jsonKind(mismatch.Type), mismatch.Value)
	}
	return invalidf("%.200s must be %s, not %.40s", mismatch.Field, jsonKind(mismatch.Type), mismatch.Value)
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice, reflect.Array:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number within " + t.Kind().String()
	}
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}
