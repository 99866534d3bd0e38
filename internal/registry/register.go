package registry

import (
	"math"
	"strconv"
	"strings"
)

func (c *call) register() (any, error) {
	name, err := c.subject(Write)
	if err != nil {
		return nil, err
	}
	if err := name.checkForSchemas(); err != nil {
		return nil, err
	}
	given, err := c.readSubmission(name)
	if err != nil {
		return nil, err
	}
	c.query.Del("deleted") // A new schema may not reference a deleted one.
	wanted, err := c.prepare(name, given, true)
	if err != nil {
		return nil, err
	}
	reply, err := c.registerCandidate(name, wanted)
	if err != nil {
		return nil, err
	}
	reply.Subject, reply.Timestamp, reply.Deleted = "", nil, nil
	return c.formatted(reply, name.context)
}

func (c *call) registerCandidate(name subjectName, wanted *candidate) (*Version, error) {
	if found := c.registeredAs(name, wanted); found != nil {
		return toReply(found), nil
	}
	if err := c.checkWritable(name); err != nil {
		return nil, err
	}
	switch isImport := c.modeFor(name) == importMode; {
	case isImport && wanted.ID == 0:
		return nil, Errorf(NotPermitted, "the subject %q is in IMPORT mode, so a schema needs an id", name)
	case isImport:
		return c.importVersion(name, wanted)
	case wanted.ID != 0:
		return nil, Errorf(NotPermitted, "the subject %q is not in IMPORT mode, so a schema cannot choose its id", name)
	}
	return c.addVersion(name, wanted)
}

// registeredAs returns the subject's live version that already has the candidate's schema, or nil.
func (c *call) registeredAs(name subjectName, wanted *candidate) *version {
	number := wanted.Version
	if latest := c.version(versionID{name, Latest}); number == Latest && latest != nil {
		number = latest.number
	}
	found, _ := c.findVersion(name, wanted, func(v *version) bool {
		return !v.deleted && (wanted.ID == 0 || wanted.ID == v.schema.id) && (number == 0 || number == v.number)
	})
	return found
}

func (c *call) nextVersion(name subjectName) (int32, error) {
	versions := c.subjects[name]
	if len(versions) == 0 {
		return 1, nil
	}
	last := versions[len(versions)-1].number
	if last == math.MaxInt32 {
		return 0, Errorf(NotPermitted, "the subject %q has reached the highest version number", name)
	}
	return last + 1, nil
}

// addVersion stores a candidate as the subject's next version. It assigns a new id unless the context
// already has the same schema.
func (c *call) addVersion(name subjectName, wanted *candidate) (*Version, error) {
	number, err := c.nextVersion(name)
	if err != nil {
		return nil, err
	}
	if wanted.Version != 0 && wanted.Version != Latest && wanted.Version != number {
		return nil, Errorf(InvalidSchema, "the next version of the subject %q is %d, not %d", name, number, wanted.Version)
	}
	wanted.Definition = c.withInheritedMetadata(name, wanted.Definition)
	if _, isNumbered := wanted.Metadata.property(versionProperty); isNumbered || wanted.Version != 0 {
		wanted.Metadata = mergeMetadata(wanted.Metadata, &Metadata{Properties: Properties{versionProperty: strconv.Itoa(int(number))}})
	}
	reasons, err := c.incompatibilities(name, wanted, filter(c.subjects[name], isLive))
	if err != nil {
		return nil, err
	}
	if len(reasons) > 0 {
		return nil, Errorf(Incompatible, "Schema being registered is incompatible with an earlier schema for subject %q under the level %s: %s",
			name, c.configFor(name).level(), strings.Join(reasons, "; "))
	}

	known := c.findByDefinition(name.context, &wanted.Definition)
	if known == nil {
		maxID := c.contexts[name.context].MaxID
		if maxID == math.MaxInt32 {
			return nil, Errorf(NotPermitted, "the context %q has given out the highest id", name.context)
		}
		return c.putVersion(versionID{name, number}, maxID+1, &wanted.Definition)
	}
	// The new version takes the place of soft-deleted ones with the same schema.
	for _, old := range known.versionsIn(name) {
		if old.deleted && len(c.referrers[old.versionID]) == 0 {
			c.put(old.key(), nil)
		}
	}
	return c.putVersion(versionID{name, number}, known.id, &wanted.Definition)
}

// importVersion stores a candidate as it is, under the id that it had in another registry.
func (c *call) importVersion(name subjectName, wanted *candidate) (_ *Version, err error) {
	number := wanted.Version
	if number <= 0 {
		if number, err = c.nextVersion(name); err != nil {
			return nil, err
		}
	}
	if taken := c.schemas[schemaID{name.context, wanted.ID}]; taken != nil && taken.digest != wanted.digest() {
		return nil, Errorf(NotPermitted, "the id %d belongs to another schema: import into a context of its own, or delete that schema permanently", wanted.ID)
	}
	if taken := c.version(versionID{name, number}); taken != nil && taken.schema.id != wanted.ID {
		return nil, Errorf(NotPermitted, "version %d of the subject %q has another schema: delete it permanently first", number, name)
	}
	return c.putVersion(versionID{name, number}, wanted.ID, &wanted.Definition)
}

// putVersion writes a version, with its schema and its context if they are new.
func (c *call) putVersion(added versionID, id int32, definition *Definition) (*Version, error) {
	name := added.name
	context, isKnown := c.contexts[name.context]
	if !isKnown && len(c.contexts) >= maxContexts {
		return nil, Errorf(NotPermitted, "the schema registry has reached its limit of %d contexts", maxContexts)
	}
	if len(c.subjects[name]) >= MaxVersions {
		return nil, Errorf(NotPermitted, "the subject %q has reached the limit of %d versions: delete some permanently", name, MaxVersions)
	}
	// Reformatting the text and merging in the config's metadata may have made the definition larger than
	// the request was.
	if err := c.checkSize(definition); err != nil {
		return nil, err
	}
	if id > context.MaxID || context.Deleted {
		c.put(recordKey{Type: contextRecord, Context: name.context}, contextValue{MaxID: max(id, context.MaxID)})
	}
	stored := &storedSchema{schemaID: schemaID{name.context, id}, definition: definition, guid: definition.guid()}
	if c.schemas[stored.schemaID] == nil {
		c.put(stored.key(), definition)
	}
	v := &version{versionID: added, schema: stored, timestamp: c.now.UnixMilli()}
	c.put(v.key(), versionValue{ID: id, Timestamp: v.timestamp})
	return toReply(v), c.checkStateSize()
}
