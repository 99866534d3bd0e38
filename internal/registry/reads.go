package registry

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema"
)

// toReply converts a stored version to its form in a reply, with all fields set.
func toReply(v *version) *Version {
	return &Version{
		Subject: v.name.String(), Version: v.number, ID: v.schema.id, GUID: v.schema.guid.String(), Definition: *v.schema.definition,
		Timestamp: new(v.timestamp), Deleted: new(v.deleted),
	}
}

// formatted converts the schema text in a reply to the format in the query parameter "format".
func (c *call) formatted(reply *Version, context string) (any, error) {
	format := c.query.Get("format")
	if format == "" {
		return reply, nil
	}
	parsed, err := c.parse(&reply.Definition, context, false)
	if err != nil {
		return nil, err
	}
	if reply.Text, err = parsed.Formatted(format); err != nil {
		return nil, Errorf(InvalidSchema, "the schema has no format %.50q: %v", format, err)
	}
	return reply, nil
}

func (c *call) listSubjects() (any, error) {
	prefix := subjectName{context: cmp.Or(c.context, anyContext)}
	if c.query.Has("subjectPrefix") {
		prefix = c.parseName(c.query.Get("subjectPrefix"))
	}
	if c.context != "" && prefix.context == anyContext {
		prefix.context = c.context
	}
	deleted, deletedOnly := c.flag("deleted"), c.flag("deletedOnly")
	return listing(c, filter(c.names(prefix), func(name subjectName) bool {
		if deletedOnly {
			return !c.hasSubject(name, false) && c.allows(Describe, name)
		}
		return c.hasSubject(name, deleted) && c.allows(Describe, name)
	}), subjectName.String)
}

func (c *call) listSchemas() (any, error) {
	var listed []*version
	for _, name := range c.names(c.parseName(c.query.Get("subjectPrefix"))) {
		if !c.allows(Read, name) {
			continue
		}
		versions := filter(c.subjects[name], versionFilter(c.flag("deleted")))
		if c.flag("latestOnly") {
			versions = versions[max(0, len(versions)-1):]
		}
		listed = append(listed, versions...)
	}
	return listing(c, listed, toReply)
}

func (c *call) listVersions() (any, error) {
	name, err := c.subject(Describe)
	if err != nil {
		return nil, err
	}
	deletedOnly, asNegative := c.flag("deletedOnly"), c.flag("deletedAsNegative")
	deleted := deletedOnly || c.flag("deleted")
	if !c.hasSubject(name, deleted) {
		return nil, errNoSubject(name)
	}
	versions := filter(c.subjects[name], func(v *version) bool { return v.deleted && deleted || !v.deleted && !deletedOnly })
	return listing(c, versions, func(v *version) int32 {
		if v.deleted && asNegative {
			return -v.number
		}
		return v.number
	})
}

// versionOfPath returns the version that the path names.
func (c *call) versionOfPath() (*version, error) {
	name, err := c.subject(Read)
	if err != nil {
		return nil, err
	}
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	deleted := c.flag("deleted")
	if !c.hasSubject(name, deleted) {
		return nil, errNoSubject(name)
	}
	found := c.version(versionID{name, number})
	if found == nil || found.deleted && !deleted {
		return nil, errNoVersion(number)
	}
	return found, nil
}

func (c *call) getVersion() (any, error) {
	found, err := c.versionOfPath()
	if err != nil {
		return nil, err
	}
	return c.formatted(toReply(found), found.name.context)
}

func (c *call) listReferrers() (any, error) {
	found, err := c.versionOfPath()
	if err != nil {
		return nil, err
	}
	shown := versionFilter(c.flag("deleted"))
	referrers := filter(c.referrers[found.versionID], func(e *storedSchema) bool { return slices.ContainsFunc(e.versions, shown) })
	return listing(c, referrers, func(e *storedSchema) int32 { return e.id })
}

func (c *call) getVersionByMetadata() (any, error) {
	name, err := c.subject(Read)
	if err != nil {
		return nil, err
	}
	keys, values, deleted := c.query["key"], c.query["value"], c.flag("deleted")
	if len(keys) != len(values) {
		return nil, Errorf(BadRequest, "each parameter key needs a parameter value")
	}
	if !c.hasSubject(name, deleted) {
		return nil, errNoSubject(name)
	}
	found := newest(c.subjects[name], func(v *version) bool {
		for i, key := range keys {
			if value, has := v.schema.definition.Metadata.property(key); !has || value != values[i] {
				return false
			}
		}
		return deleted || !v.deleted
	})
	if found == nil {
		return nil, Errorf(SchemaNotFound, "Schema not found: no version of %q has these properties", name)
	}
	return c.formatted(toReply(found), name.context)
}

// schemaOfPath returns the schema with the id in the URL path, and the subject from the request's
// parameters. If that subject names no context and has the id only in another context, the schema of
// that context is returned.
func (c *call) schemaOfPath() (*storedSchema, subjectName, error) {
	number, err := strconv.ParseInt(c.arguments[0], 10, 32)
	if err != nil {
		return nil, subjectName{}, Errorf(NoSuchRoute, "%.50q is not the id of a schema", c.arguments[0])
	}
	subject := c.query.Get("subject")
	name := c.parseName(subject)
	found := c.schemas[schemaID{name.context, int32(number)}]
	if subject != "" && c.isUnqualified(subject) && len(found.versionsIn(name)) == 0 {
		for _, context := range c.contextNames() {
			other, otherName := c.schemas[schemaID{context, int32(number)}], subjectName{context, subject}
			if len(other.versionsIn(otherName)) > 0 {
				return other, otherName, nil
			}
		}
	}
	if found == nil {
		return nil, name, errNoSchema(number)
	}
	return found, name, nil
}

// isUnqualified reports whether neither the subject nor the URL path names a context.
func (c *call) isUnqualified(subject string) bool { return c.context == "" && !isQualified(subject) }

// versionsIn returns the versions of one subject that use the schema. The receiver may be nil.
func (e *storedSchema) versionsIn(name subjectName) []*version {
	if e == nil {
		return nil
	}
	first, _ := slices.BinarySearchFunc(e.versions, name, func(v *version, name subjectName) int { return v.name.compare(name) })
	end := first
	for end < len(e.versions) && e.versions[end].name == name {
		end++
	}
	return e.versions[first:end]
}

// firstReadable returns the first live version that the sender may read, or else the first deleted one, or nil.
func (c *call) firstReadable(versions []*version) (found *version) {
	for _, v := range versions {
		if v.deleted && found != nil || !c.allows(Read, v.name) {
			continue
		}
		found = v
		if !v.deleted {
			break
		}
	}
	return found
}

func (c *call) errNotReadable(id any) error {
	return Errorf(Denied, "%s needs %s on a subject that has the schema %v", c.request.Sender.Principal, Read, id)
}

func (c *call) getSchema() (any, error) {
	found, name, err := c.schemaOfPath()
	if err != nil {
		return nil, err
	}
	user := c.firstReadable(found.versionsIn(name))
	if user == nil {
		user = c.firstReadable(found.versions)
	}
	if user == nil {
		return nil, c.errNotReadable(found.id)
	}
	reply := toReply(user)
	reply.ID = 0
	if c.flag("fetchMaxId") {
		reply.MaxID = c.contexts[found.context].MaxID
	}
	return c.formatted(reply, found.context)
}

// versionsOfPath returns the versions that use the schema id in the URL path, and that the sender may see.
func (c *call) versionsOfPath() ([]*version, error) {
	found, _, err := c.schemaOfPath()
	if err != nil {
		return nil, err
	}
	shown := versionFilter(c.flag("deleted"))
	return filter(found.versions, func(v *version) bool { return shown(v) && c.allows(Describe, v.name) }), nil
}

func (c *call) listSubjectsOfSchema() (any, error) {
	versions, err := c.versionsOfPath()
	if err != nil {
		return nil, err
	}
	return listing(c, slices.Compact(mapSlice(versions, func(v *version) subjectName { return v.name })), subjectName.String)
}

func (c *call) listVersionsOfSchema() (any, error) {
	versions, err := c.versionsOfPath()
	if err != nil {
		return nil, err
	}
	type subjectVersion struct {
		Subject string `json:"subject"`
		Version int32  `json:"version"`
	}
	return listing(c, versions, func(v *version) subjectVersion { return subjectVersion{v.name.String(), v.number} })
}

// schemasOfGUID returns the schemas with the GUID in the URL path, or none if that is not a valid GUID.
func (c *call) schemasOfGUID() []*storedSchema {
	guid, err := schema.ParseGUID(c.arguments[0])
	if err != nil {
		return nil
	}
	return c.byGUID[guid]
}

func (c *call) getSchemaByGUID() (any, error) {
	entries := c.schemasOfGUID()
	if len(entries) == 0 {
		return nil, errNoSchema(c.arguments[0][:min(len(c.arguments[0]), 50)])
	}
	user := c.firstReadable(filter(mapSlice(entries, func(e *storedSchema) *version { return c.firstReadable(e.versions) }), func(v *version) bool { return v != nil }))
	if user == nil {
		return nil, c.errNotReadable(c.arguments[0])
	}
	reply := toReply(user)
	reply.Subject, reply.Version, reply.ID = "", 0, 0
	return c.formatted(reply, user.name.context)
}

// contextID is a schema id together with its context.
type contextID struct {
	Context string `json:"context"`
	ID      int32  `json:"id"`
}

func (c *call) listIDsOfGUID() (any, error) {
	entries := filter(c.schemasOfGUID(), func(e *storedSchema) bool { return c.firstReadable(e.versions) != nil })
	return listing(c, entries, func(e *storedSchema) contextID { return contextID{e.context, e.id} })
}

func (c *call) listContexts() (any, error) {
	isVisible := map[string]bool{defaultContext: true}
	seesAll := c.allows(Describe, subjectName{})
	if !seesAll {
		for name := range c.subjects {
			isVisible[name.context] = isVisible[name.context] || c.allows(Describe, name)
		}
	}
	return listing(c, filter(c.contextNames(), func(context string) bool {
		return strings.HasPrefix(context, c.query.Get("contextPrefix")) && (seesAll || isVisible[context])
	}), identity)
}

func (c *call) getClusterID() (any, error) {
	clusters := map[string]string{"kafka-cluster": c.options.ClusterID, "schema-registry-cluster": "schema-registry"}
	return map[string]any{"scope": map[string]any{"path": []string{}, "clusters": clusters}}, nil
}

func (c *call) getRelease() (any, error) {
	return map[string]string{"version": c.options.Release, "commitId": "minnow"}, nil
}
