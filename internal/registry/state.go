package registry

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema"
)

// state holds the registry's subjects, schemas and settings. Only apply changes it.
type state struct {
	contexts map[string]contextValue
	// subjects has the versions of each subject in order, including the soft-deleted ones.
	subjects map[subjectName][]*version
	schemas  map[schemaID]*storedSchema
	configs  map[subjectName]scopeConfig
	modes    map[subjectName]mode

	// byGUID and referrers are indexes, whose lists are in order of context and id.
	byGUID    map[schema.GUID][]*storedSchema
	referrers map[versionID][]*storedSchema

	// sizes holds the estimated memory of each key's latest record. storedBytes is their sum.
	sizes       map[recordKey]int64
	storedBytes int64
}

type schemaID struct {
	context string
	id      int32
}

type versionID struct {
	name   subjectName
	number int32
}

// storedSchema is a schema with an id. It exists for as long as some version uses it.
type storedSchema struct {
	schemaID
	// definition is nil only in the middle of a replay or of a batch of records.
	definition *Definition
	digest     digest
	guid       schema.GUID
	// versions is in order of subject and number.
	versions []*version
}

type version struct {
	versionID
	schema    *storedSchema
	timestamp int64
	deleted   bool
}

func newState() *state {
	return &state{
		contexts: make(map[string]contextValue), subjects: make(map[subjectName][]*version), schemas: make(map[schemaID]*storedSchema),
		configs: make(map[subjectName]scopeConfig), modes: make(map[subjectName]mode),
		byGUID: make(map[schema.GUID][]*storedSchema), referrers: make(map[versionID][]*storedSchema), sizes: make(map[recordKey]int64),
	}
}

func compareSchemas(a, b *storedSchema) int {
	return cmp.Or(strings.Compare(a.context, b.context), cmp.Compare(a.id, b.id))
}

func compareVersions(a, b *version) int {
	return cmp.Or(a.name.compare(b.name), cmp.Compare(a.number, b.number))
}

// updateSorted adds an item to a sorted list if isPresent is set, and otherwise removes it.
func updateSorted[Item any](items []Item, item Item, isPresent bool, compare func(a, b Item) int) []Item {
	switch position, found := slices.BinarySearchFunc(items, item, compare); {
	case isPresent && !found:
		return slices.Insert(items, position, item)
	case !isPresent && found:
		return slices.Delete(items, position, position+1)
	}
	return items
}

// updateIndex applies updateSorted to one list in a map, and deletes the key if the list becomes empty.
func updateIndex[Key comparable, Item any](index map[Key][]Item, key Key, item Item, isPresent bool, compare func(a, b Item) int) {
	index[key] = updateSorted(index[key], item, isPresent, compare)
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

// updateSchema calls change with the schema of an id. It creates a missing entry first, and deletes an
// entry that is left without a definition or versions.
func (s *state) updateSchema(id schemaID, change func(*storedSchema)) {
	e := s.schemas[id]
	if e == nil {
		e = &storedSchema{schemaID: id}
		s.schemas[id] = e
	}
	change(e)
	if e.definition == nil && len(e.versions) == 0 {
		delete(s.schemas, id)
	}
}

func (s *state) setDefinition(id schemaID, definition *Definition) {
	index := func(e *storedSchema, isPresent bool) {
		updateIndex(s.byGUID, e.guid, e, isPresent, compareSchemas)
		for _, reference := range e.definition.References {
			updateIndex(s.referrers, reference.target(e.context), e, isPresent, compareSchemas)
		}
	}
	s.updateSchema(id, func(e *storedSchema) {
		if e.definition != nil {
			index(e, false)
		}
		e.definition = definition
		if definition != nil {
			e.digest, e.guid = definition.digest(), definition.guid()
			index(e, true)
		}
	})
}

func (s *state) setVersion(name subjectName, number int32, value *versionValue) {
	index := func(v *version, id schemaID, isPresent bool) {
		updateIndex(s.subjects, name, v, isPresent, compareVersions)
		s.updateSchema(id, func(e *storedSchema) {
			v.schema, e.versions = e, updateSorted(e.versions, v, isPresent, compareVersions)
		})
	}
	if old := s.version(versionID{name, number}); old != nil {
		index(old, old.schema.schemaID, false)
	}
	if value != nil {
		added := &version{versionID: versionID{name, number}, timestamp: value.Timestamp, deleted: value.Deleted}
		index(added, schemaID{name.context, value.ID}, true)
	}
}

// dropIncomplete runs at the end of a replay. It removes versions without a schema and schemas without
// a version, which occur only in a damaged log. It returns the number of schema ids removed.
func (s *state) dropIncomplete() (count int) {
	for id, e := range s.schemas {
		if e.definition != nil && len(e.versions) > 0 {
			continue
		}
		count++
		for _, v := range slices.Clone(e.versions) {
			s.setVersion(v.name, v.number, nil)
		}
		s.setDefinition(id, nil)
		s.contexts[id.context] = contextValue{MaxID: max(s.contexts[id.context].MaxID, id.id)}
	}
	for id := range s.schemas {
		s.contexts[id.context] = contextValue{MaxID: max(s.contexts[id.context].MaxID, id.id)}
	}
	return count
}

// target returns the version that the reference points to. context is the context of the referring schema.
func (r Reference) target(context string) versionID {
	return versionID{parseName(r.Subject, context), r.Version}
}

// version returns a version, even a soft-deleted one, or nil. The number Latest selects the newest live version.
func (s *state) version(id versionID) *version {
	versions := s.subjects[id.name]
	if id.number == Latest {
		return newest(versions, isLive)
	}
	position, found := slices.BinarySearchFunc(versions, id.number, func(v *version, number int32) int { return cmp.Compare(v.number, number) })
	if !found {
		return nil
	}
	return versions[position]
}

// hasSubject reports whether a subject has a live version or, with deleted, any version.
func (s *state) hasSubject(name subjectName, deleted bool) bool {
	return newest(s.subjects[name], versionFilter(deleted)) != nil
}

// names returns the subjects that begin with a prefix, including the soft-deleted ones, in order.
func (s *state) names(prefix subjectName) (names []subjectName) {
	for name := range s.subjects {
		if (prefix.context == anyContext || name.context == prefix.context) && strings.HasPrefix(name.subject, prefix.subject) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, subjectName.compare)
	return names
}

// contextNames returns the contexts that are not deleted, in order. The default one is always first.
func (s *state) contextNames() []string {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.contexts)), func(name string) bool {
		return name == defaultContext || s.contexts[name].Deleted
	})
	return append([]string{defaultContext}, others...)
}

// findByDefinition returns the schema with the given definition in a context, or nil.
func (s *state) findByDefinition(context string, definition *Definition) *storedSchema {
	wanted := definition.digest()
	for _, e := range s.byGUID[definition.guid()] {
		if e.context == context && e.digest == wanted {
			return e
		}
	}
	return nil
}

func isLive(v *version) bool { return !v.deleted }

// versionFilter returns a filter for live versions, which also passes soft-deleted versions if deleted is set.
func versionFilter(deleted bool) func(*version) bool {
	return func(v *version) bool { return deleted || !v.deleted }
}

func newest(versions []*version, matches func(*version) bool) *version {
	for _, v := range slices.Backward(versions) {
		if matches(v) {
			return v
		}
	}
	return nil
}

func filter[Item any](items []Item, keep func(Item) bool) (kept []Item) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// mapSlice maps items to a list that is never nil, so that it is never null in JSON.
func mapSlice[Item, Result any](items []Item, result func(Item) Result) []Result {
	results := make([]Result, len(items))
	for i, item := range items {
		results[i] = result(item)
	}
	return results
}
