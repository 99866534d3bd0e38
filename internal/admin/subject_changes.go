package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
)

// Registration is the version of a subject that has a schema.
type Registration struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
	ID      int32  `json:"id"`
	// Created is false if the subject had the schema already.
	Created bool `json:"created"`
}

// RegisterSchema adds a version to a subject, unless the subject has the schema already.
func (c *Client) RegisterSchema(ctx context.Context, subject string, definition registry.Definition, normalize bool) (Registration, error) {
	before, _ := c.SubjectVersions(ctx, subject, false) // A new subject has none, and the next call reports any other error.
	query, added := fmt.Sprint("normalize=", normalize), registry.Version{}
	err := c.registry.call(ctx, subject, http.MethodPost, subjectPath(subject)+"/versions", query, definition, &added)
	if err == nil && added.Version == 0 { // An older registry answers with only the id.
		err = c.registry.call(ctx, subject, http.MethodPost, subjectPath(subject), query, definition, &added)
	}
	return Registration{Subject: subject, Version: added.Version, ID: added.ID, Created: !slices.Contains(before, added.Version)}, err
}

// Verdict is the result of checking whether a schema could be registered under a subject.
type Verdict struct {
	Subject    string `json:"subject"`
	Compatible bool   `json:"compatible"`
	// Reasons name each field that breaks a rule, and that rule.
	Reasons []string `json:"reasons"`
}

// CheckSchema checks a schema against a subject's versions, under its compatibility level.
func (c *Client) CheckSchema(ctx context.Context, subject string, definition registry.Definition) (Verdict, error) {
	var reply registry.CompatibilityReply
	err := c.registry.call(ctx, subject, http.MethodPost, "/compatibility"+subjectPath(subject)+"/versions", "verbose=true", definition, &reply)
	return Verdict{Subject: subject, Compatible: reply.IsCompatible, Reasons: nonNil(reply.Messages)}, err
}

// SetCompatibility sets the compatibility level of a subject, or the registry's default for "".
func (c *Client) SetCompatibility(ctx context.Context, subject, level string) error {
	return c.registry.call(ctx, subject, http.MethodPut, configPath(subject), "", map[string]string{"compatibility": level}, nil)
}

// DeleteSchemas deletes one version of a subject, or all for 0. After a soft deletion, records that
// have the schemas can still be decoded.
func (c *Client) DeleteSchemas(ctx context.Context, subject string, version int32, permanent bool) error {
	path := subjectPath(subject)
	if version != 0 {
		path += fmt.Sprint("/versions/", version)
	}
	// The API deletes permanently only what is soft-deleted already.
	err := c.registry.Client.Call(ctx, http.MethodDelete, path, nil, nil, nil)
	if code := registry.CodeOf(err); permanent && (err == nil || code == registry.SubjectSoftDeleted || code == registry.VersionSoftDeleted) {
		return c.registry.call(ctx, subject, http.MethodDelete, path, "permanent=true", nil, nil)
	}
	return explainRegistry(ctx, err, subject)
}

// Comparison is the difference between two schemas.
type Comparison struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Diff is in the unified format, and is empty if the schemas are the same.
	Diff string `json:"diff"`
}

// CompareVersions compares two versions of a subject. If to is 0 it is the latest, and if from is 0 it
// is the version before to.
func (c *Client) CompareVersions(ctx context.Context, subject string, from, to int32) (Comparison, error) {
	newer, err := c.registry.Client.Version(ctx, subject, cmp.Or(to, registry.Latest))
	if err != nil {
		return Comparison{}, explainRegistry(ctx, err, subject)
	}
	if from == 0 {
		numbers, err := c.SubjectVersions(ctx, subject, false)
		if err != nil {
			return Comparison{}, err
		}
		index, _ := slices.BinarySearch(numbers, newer.Version)
		if index == 0 {
			return Comparison{}, errorf(NotFound, "subject %.300q has no version before %d to compare it with", subject, newer.Version)
		}
		from = numbers[index-1]
	}
	older, err := c.registry.Client.Version(ctx, subject, from)
	if err != nil {
		return Comparison{}, explainRegistry(ctx, err, subject)
	}
	return compareSchemas(older, fmt.Sprintf("%s version %d", subject, newer.Version), newer.Definition), nil
}

// CompareWithSchema compares a version of a subject, or the latest for 0, with a schema that is not
// registered. Layout and comments do not count. Without references, the schema gets those of the version.
func (c *Client) CompareWithSchema(ctx context.Context, subject string, from int32, name string, definition registry.Definition) (Comparison, error) {
	older, err := c.registry.Client.Version(ctx, subject, cmp.Or(from, registry.Latest))
	if err != nil {
		return Comparison{}, explainRegistry(ctx, err, subject)
	}
	if definition.References == nil && definition.Type == cmp.Or(older.Type, schema.Avro) {
		definition.References = older.References
	}
	parsed, err := c.registry.Client.Parse(ctx, &registry.Version{Subject: subject, Definition: definition})
	if err != nil {
		return Comparison{}, explainRegistry(ctx, err, subject)
	}
	definition.Text = parsed.Text()
	return compareSchemas(older, name, definition), nil
}

func compareSchemas(older *registry.Version, name string, newer registry.Definition) Comparison {
	lines := func(definition registry.Definition) string {
		var text strings.Builder
		text.WriteString(IndentSchema(definition.Text))
		for _, reference := range definition.References {
			fmt.Fprintf(&text, "reference %s=%s:%d\n", reference.Name, reference.Subject, reference.Version)
		}
		return text.String()
	}
	result := Comparison{From: fmt.Sprintf("%s version %d", older.Subject, older.Version), To: name}
	result.Diff = udiff.Unified(result.From, result.To, lines(older.Definition), lines(newer))
	return result
}

// IndentSchema returns a schema's text indented for reading. Protobuf text is already indented.
func IndentSchema(text string) string {
	var indented bytes.Buffer
	if json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	return strings.TrimRight(text, "\n") + "\n"
}
