package registry

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema"
)

// submission is the body of a request to register, look up or check a schema.
type submission struct {
	Definition
	// ID is above 0 only for an import.
	ID int32 `json:"id,omitempty"`
	// Version is the number that the new version must get. Latest means the next number, and 0 means that
	// the client gave none.
	Version int32 `json:"version,omitempty"`
}

// candidate is a submission in the form in which it would be stored.
type candidate struct {
	submission
	parsed *schema.Schema
}

// readSubmission reads the body of a request for a subject. A body with metadata or rules but no
// schema refers to the subject's latest schema.
func (c *call) readSubmission(name subjectName) (given submission, err error) {
	if err := c.decodeBody(&given); err != nil {
		return given, err
	}
	given.ID = max(given.ID, 0)
	given.Metadata, given.RuleSet = mergeMetadata(given.Metadata), mergeRuleSets(given.RuleSet)
	latest := c.version(versionID{name, Latest})
	if given.Text == "" && latest != nil && (given.Metadata != nil || given.RuleSet != nil) {
		if err := c.authorize(Read, name); err != nil {
			return given, err
		}
		stored := latest.schema.definition
		given.Type, given.Text, given.References = stored.Type, stored.Text, slices.Clone(stored.References)
	}
	given.Type = cmp.Or(given.Type, schema.Avro)
	switch {
	case given.Type != schema.Avro && given.Type != schema.Protobuf && given.Type != schema.JSON:
		return given, Errorf(InvalidSchema, "Invalid schema type %.50q: use AVRO, PROTOBUF or JSON", given.Type)
	case strings.TrimSpace(given.Text) == "":
		return given, Errorf(InvalidSchema, `Empty schema: it has no text (over HTTP, that is a string in the field "schema")`)
	}
	return given, c.checkSize(&given.Definition)
}

func (c *call) checkSize(definition *Definition) error {
	if limit := c.options.Limits.SchemaBytes; len(definition.Text) > limit {
		return Errorf(SchemaTooLarge, "the schema has %d bytes, and the limit is %d", len(definition.Text), limit)
	}
	extras := *definition
	extras.Text = ""
	if size, limit := len(encodeJSON(extras)), c.options.Limits.ExtraBytes; size > limit {
		return Errorf(SchemaTooLarge, "the metadata, rules and references have %d bytes, and the limit is %d", size, limit)
	}
	return nil
}

// prepare parses a submitted schema, and returns it with the text to store and with its references
// resolved to version numbers. Avro's names and defaults are validated only if isNew is set and the
// config does not turn that off.
func (c *call) prepare(name subjectName, given submission, isNew bool) (*candidate, error) {
	for i, reference := range given.References {
		target := reference.target(name.context)
		if err := c.authorize(Read, target.name); err != nil && !target.name.isContext() {
			return nil, err
		}
		found := c.version(target)
		if found == nil || found.deleted && !c.flag("deleted") {
			return nil, Errorf(InvalidSchema, "Invalid schema: the reference %q is to version %d of the subject %q, which does not exist",
				reference.Name, reference.Version, target.name)
		}
		given.References[i].Version = found.number
	}
	settings := c.configFor(name)
	isNew = isNew && (settings.ValidateNewSchemas == nil || *settings.ValidateNewSchemas)
	parsed, err := c.parse(&given.Definition, name.context, isNew)
	if err != nil {
		return nil, err
	}
	given.Text = parsed.Text()
	if c.flag("normalize") || settings.Normalize != nil && *settings.Normalize {
		given.Text = parsed.Normalized()
		slices.SortFunc(given.References, func(a, b Reference) int {
			return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
		})
		given.References = slices.Compact(given.References)
		if parsed, err = c.parse(&given.Definition, name.context, false); err != nil {
			return nil, err
		}
	}
	return &candidate{given, parsed}, nil
}

// parse parses a definition together with its references, which are looked up in the given context.
func (c *call) parse(definition *Definition, context string, isNew bool) (*schema.Schema, error) {
	if c.ctx.Err() != nil {
		return nil, Errorf(TimedOut, "the request took too long, and has changed nothing")
	}
	references, err := resolveReferences(definition, context, c.options.Limits, func(id versionID) (*Definition, error) {
		if found := c.version(id); found != nil {
			return found.schema.definition, nil
		}
		return nil, Errorf(InvalidSchema, "Invalid schema: it uses version %d of the subject %q, which does not exist", id.number, id.name)
	})
	if err != nil {
		return nil, err
	}
	parsed, err := c.parser.parse(definition, references, isNew, c.options.Limits)
	return parsed.schema, err
}

// withInheritedMetadata adds the metadata and rules that a subject's new version gets. It merges three
// layers: the config's defaults, then the definition's own values (or else the latest version's), and
// then the config's overrides.
func (c *call) withInheritedMetadata(name subjectName, definition Definition) Definition {
	if latest := c.version(versionID{name, Latest}); latest != nil {
		definition.Metadata = cmp.Or(definition.Metadata, latest.schema.definition.Metadata)
		if definition.RuleSet == nil {
			definition.RuleSet = latest.schema.definition.RuleSet
		}
	}
	settings := c.configFor(name)
	definition.Metadata = mergeMetadata(settings.DefaultMetadata, definition.Metadata, settings.OverrideMetadata)
	definition.RuleSet = mergeRuleSets(settings.DefaultRuleSet, definition.RuleSet, settings.OverrideRuleSet)
	return definition
}

// findVersion returns the subject's newest version that passes the filter and has the candidate's
// schema, or nil. isExact is false if the two schemas are only equivalent.
func (c *call) findVersion(name subjectName, wanted *candidate, passesFilter func(*version) bool) (found *version, isExact bool) {
	forms := []Definition{wanted.Definition, c.withInheritedMetadata(name, wanted.Definition)}
	for _, form := range forms {
		digest := form.digest()
		if found := newest(c.subjects[name], func(v *version) bool { return v.schema.digest == digest && passesFilter(v) }); found != nil {
			return found, true
		}
	}
	for _, form := range forms {
		if found := newest(c.subjects[name], func(v *version) bool { return passesFilter(v) && c.isEquivalent(v.schema, &form, wanted.parsed) }); found != nil {
			return found, false
		}
	}
	return nil, false
}

// isEquivalent reports whether a stored schema differs from a definition only in the order of
// Avro's properties, or in having the number of its version in its metadata.
func (c *call) isEquivalent(stored *storedSchema, wanted *Definition, parsed *schema.Schema) bool {
	have := stored.definition
	// Compare the lengths first, which avoids parsing most versions.
	if have.Type != wanted.Type || len(have.Text) != len(wanted.Text) || !slices.Equal(have.References, wanted.References) {
		return false
	}
	extras := func(d *Definition) []byte { return encodeJSON([]any{d.Metadata.withoutVersion(), d.RuleSet}) }
	if !bytes.Equal(extras(have), extras(wanted)) {
		return false
	}
	if have.Text == wanted.Text || have.Type != schema.Avro {
		return have.Text == wanted.Text
	}
	other, err := c.parse(have, stored.context, false)
	return err == nil && other.Key() == parsed.Key()
}

func (c *call) lookUp() (any, error) {
	name, err := c.subject(Read)
	if err != nil {
		return nil, err
	}
	reply, err := c.lookUpIn(name)
	if err == nil || !c.isUnqualified(c.arguments[0]) {
		return reply, err
	}
	for _, context := range c.contextNames() {
		if other := (subjectName{context, name.subject}); other != name && c.hasSubject(other, true) && c.allows(Read, other) {
			if reply, err := c.lookUpIn(other); err == nil {
				return reply, nil
			}
		}
	}
	return nil, err
}

func (c *call) lookUpIn(name subjectName) (any, error) {
	given, err := c.readSubmission(name)
	if err != nil {
		return nil, err
	}
	wanted, err := c.prepare(name, given, false)
	if err != nil {
		return nil, err
	}
	deleted := c.flag("deleted")
	if !c.hasSubject(name, deleted) {
		return nil, errNoSubject(name)
	}
	found, isExact := c.findVersion(name, wanted, versionFilter(deleted))
	if found == nil {
		return nil, Errorf(SchemaNotFound, "Schema not found")
	}
	reply := toReply(found)
	if isExact {
		reply.Timestamp, reply.Deleted = nil, nil // Confluent's registry leaves these out, too.
	}
	return c.formatted(reply, name.context)
}
