package registry_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
)

// tester sends requests to one Store.
type tester struct {
	testing.TB
	backend registry.Backend
	journal *registrytest.Journal
	sender  registry.Sender
}

func start(t testing.TB, options registry.Options) *tester {
	return load(t, new(registrytest.Journal), options)
}

func load(t testing.TB, journal *registrytest.Journal, options registry.Options) *tester {
	if options.Limits == (registry.Limits{}) {
		options.Limits = registry.LimitsFor(0)
	}
	return &tester{TB: t, journal: journal, backend: registrytest.Backend{Store: registry.NewStore(journal, options)}}
}

// requestOf reads "METHOD /path?query". The body is nil, a string that is sent as it is, or a value for package json.
func requestOf(line string, body any) (request registry.Request) {
	request.Method, request.Path, _ = strings.Cut(line, " ")
	request.Path, request.Query, _ = strings.Cut(request.Path, "?")
	if text, isText := body.(string); isText {
		request.Body = []byte(text)
	} else if body != nil {
		request.Body, _ = json.Marshal(body)
	}
	return request
}

func (r *tester) send(line string, body any) registry.Response {
	request := requestOf(line, body)
	request.Sender = r.sender
	return r.backend.Do(r.Context(), request)
}

// ok returns the body of a reply that must be a success.
func (r *tester) ok(line string, body any) string {
	r.Helper()
	response := r.send(line, body)
	if err := response.Err(); err != nil {
		r.Fatalf("%s: %v", line, err)
	}
	return string(response.Body)
}

func (r *tester) gives(line, want string) {
	r.Helper()
	if got := r.ok(line, nil); got != want {
		r.Errorf("%s gives %s, want %s", line, got, want)
	}
}

func (r *tester) version(line string, body any) (v registry.Version) {
	r.Helper()
	if err := json.Unmarshal([]byte(r.ok(line, body)), &v); err != nil {
		r.Fatal(err)
	}
	return v
}

func (r *tester) register(subject string, body any) registry.Version {
	r.Helper()
	return r.version("POST /subjects/"+subject+"/versions", body)
}

func (r *tester) refuses(line string, body any, code registry.Code, words string) {
	r.Helper()
	if err := r.send(line, body).Err(); registry.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		r.Errorf("%.200s: got %d %.300v, want %d with %q", line, registry.CodeOf(err), err, code, words)
	}
}

// record returns an Avro record with some int fields, which is compatible with any other of its name.
func record(name string, fields int) registry.Definition {
	list := make([]string, fields)
	for i := range list {
		list[i] = fmt.Sprintf(`{"name":"f%d","type":"int","default":0}`, i)
	}
	return registry.Definition{Text: fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(list, ","))}
}

// wrapper returns an Avro record with a field of the type that version 1 of a subject of the same name has.
func wrapper(name, inner string) registry.Definition {
	return registry.Definition{
		Text:       fmt.Sprintf(`{"type":"record","name":%q,"fields":[{"name":"inner","type":%q}]}`, name, inner),
		References: []registry.Reference{{Name: inner, Subject: inner, Version: 1}},
	}
}

type imported struct {
	registry.Definition
	ID      int32 `json:"id"`
	Version int32 `json:"version,omitempty"`
}
