// Package registrytest replays the scenarios that were recorded from Confluent Schema Registry
// 8.3.1, and has a registry in memory for tests.
//
// Each line of a file in ../testdata is one scenario, a list of requests with the expected replies.
// "{id1}" stands for the first id that a scenario meets, unless it sets exact_ids, and "<any>" for
// messages and timestamps. A step may filter a list (only), sort it (unordered), ignore fields, or
// pad its body.
package registrytest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type scenario struct {
	Name     string `json:"name"`
	ExactIDs bool   `json:"exact_ids"`
	Steps    []step `json:"steps"`
}

type step struct {
	Method    string            `json:"method"`
	Path      string            `json:"path"`
	Headers   map[string]string `json:"headers"`
	Body      json.RawMessage   `json:"body"`
	Raw       *string           `json:"raw"`
	Pad       int               `json:"pad"`
	Only      string            `json:"only"`
	Unordered bool              `json:"unordered"`
	Ignore    []string          `json:"ignore"`
	Expect    map[string]any    `json:"expect"`
}

// Replay plays every scenario in a directory against an empty registry, and fails for each reply
// that differs from the recording in a way that differences.go does not list.
func Replay(t *testing.T, client *http.Client, url, directory string) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(directory, "*.jsonl"))
	if len(files) == 0 {
		t.Fatalf("%s has no scenarios", directory)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".jsonl"), func(t *testing.T) {
			lines, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for line := range bytes.Lines(lines) {
				var played scenario
				if err := json.Unmarshal(line, &played); err != nil {
					t.Fatal(err)
				}
				(&player{t: t, client: client, url: url, scenario: played, ids: make(map[float64]any)}).play()
			}
		})
	}
}

type player struct {
	t      *testing.T
	client *http.Client
	url    string
	scenario
	// ids maps the registry's ids to what the recording calls them.
	ids map[float64]any
}

// play runs every step, since the last ones may restore settings, and reports the first difference.
func (p *player) play() {
	hasDiffered := false
	for i, step := range p.Steps {
		got := p.observe(step)
		if !hasDiffered && !isAllowed(p.Name, step, got) {
			hasDiffered = true
			p.t.Errorf("%s, step %d: %s %s %.2000s\nwant %s\ngot  %s", p.Name, i+1, step.Method, step.Path, step.Body, canonical(step.Expect), canonical(got))
		}
	}
}

// canonical encodes a decoded JSON value, with its keys sorted.
func canonical(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A value that was decoded from JSON can always be encoded.
	return strings.TrimSpace(text.String())
}

func (p *player) send(step step) (status int, mediaType string, text []byte) {
	path, body := step.Path, string(step.Body)
	if step.Raw != nil {
		body = *step.Raw
	}
	body = strings.ReplaceAll(body, "{pad}", strings.Repeat("x", step.Pad))
	for id, name := range p.ids {
		if name, isName := name.(string); isName {
			number := strconv.Itoa(int(id))
			path, body = strings.ReplaceAll(path, name, number), strings.ReplaceAll(body, `"`+name+`"`, number)
		}
	}
	request, err := http.NewRequestWithContext(p.t.Context(), step.Method, p.url+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	if step.Headers == nil && (step.Body != nil || step.Raw != nil) {
		request.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	}
	for name, value := range step.Headers {
		request.Header.Set(name, value)
	}
	response, err := p.client.Do(request)
	if err != nil {
		p.t.Fatalf("%s: %v", p.Name, err)
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(response.Body); err != nil {
		p.t.Fatalf("%s: %v", p.Name, err)
	}
	mediaType, _, _ = mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode, mediaType, text
}

var bareSchemaPath = regexp.MustCompile(`/(ids|versions)/[^/]+/schema$`)

// observe runs one step, and describes its reply as a recording would.
func (p *player) observe(step step) map[string]any {
	var given struct{ ID *float64 }
	if json.Unmarshal(step.Body, &given) == nil && given.ID != nil && p.ids[*given.ID] == nil {
		p.ids[*given.ID] = *given.ID
	}
	status, mediaType, text := p.send(step)
	seen := map[string]any{"status": status}
	if step.Headers != nil && status == http.StatusOK {
		seen["type"] = mediaType
	}
	path, _, _ := strings.Cut(step.Path, "?")
	var value any
	switch {
	case len(text) == 0:
		return seen
	case status == http.StatusOK && bareSchemaPath.MatchString(path), json.Unmarshal(text, &value) != nil:
		seen["text"] = string(text)
		return seen
	}
	if items, isList := value.([]any); isList {
		items = slices.DeleteFunc(items, func(item any) bool { return !strings.Contains(canonical(item), step.Only) })
		if step.Unordered {
			slices.SortFunc(items, func(a, b any) int { return strings.Compare(canonical(a), canonical(b)) })
		}
		value = items
	}
	key := ""
	if strings.HasSuffix(path, "/referencedby") {
		key = "id"
	}
	seen["json"] = p.mask(value, key, append([]string{"message", "ts"}, step.Ignore...))
	return seen
}

// mask replaces ids by names such as "{id1}", and the ignored fields by "<any>".
func (p *player) mask(value any, key string, ignored []string) any {
	if slices.Contains(ignored, key) {
		return "<any>"
	}
	switch value := value.(type) {
	case map[string]any:
		for name, item := range value {
			value[name] = p.mask(item, name, ignored)
		}
	case []any:
		if key == "messages" && len(value) > 0 {
			return []any{"<any>"}
		}
		for i, item := range value {
			value[i] = p.mask(item, key, ignored)
		}
	case float64:
		if key == "id" && value > 0 && !p.ExactIDs {
			if p.ids[value] == nil {
				p.ids[value] = fmt.Sprintf("{id%d}", len(p.ids)+1)
			}
			return p.ids[value]
		}
	}
	return value
}
