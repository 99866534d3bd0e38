package registry

// A soft deletion hides a version from lists and look-ups, while its id still resolves, so that
// old records stay readable. Only a soft-deleted version can be deleted permanently.

func (c *call) deleteSubject() (any, error) {
	name, err := c.subjectToDelete()
	if err != nil {
		return nil, err
	}
	toDelete, permanent := filter(c.subjects[name], isLive), c.flag("permanent")
	switch {
	case permanent && len(toDelete) > 0:
		return nil, Errorf(SubjectNotSoftDeleted, "the subject %q must be soft-deleted before it is deleted permanently", name)
	case permanent:
		toDelete = c.subjects[name]
	case len(toDelete) == 0:
		return nil, Errorf(SubjectSoftDeleted, "the subject %q is soft-deleted already: set permanent=true to delete it for good", name)
	}
	return mapSlice(toDelete, func(v *version) int32 { return v.number }), c.deleteVersions(name, toDelete, permanent)
}

func (c *call) deleteVersion() (any, error) {
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	name, err := c.subjectToDelete()
	if err != nil {
		return nil, err
	}
	toDelete, permanent := c.version(versionID{name, number}), c.flag("permanent")
	switch {
	case toDelete == nil:
		return nil, errNoVersion(number)
	case permanent && !toDelete.deleted:
		return nil, Errorf(VersionNotSoftDeleted, "version %d of the subject %q must be soft-deleted before it is deleted permanently", toDelete.number, name)
	case !permanent && toDelete.deleted:
		return nil, Errorf(VersionSoftDeleted, "version %d of the subject %q is soft-deleted already: set permanent=true to delete it for good", toDelete.number, name)
	}
	return toDelete.number, c.deleteVersions(name, []*version{toDelete}, permanent)
}

func (c *call) subjectToDelete() (subjectName, error) {
	name, err := c.subject(Delete)
	if err != nil {
		return name, err
	}
	if !c.hasSubject(name, true) {
		return name, errNoSubject(name)
	}
	return name, c.checkWritable(name)
}

func (c *call) deleteVersions(name subjectName, toDelete []*version, permanent bool) error {
	isBeingDeleted := make(map[*version]bool, len(toDelete))
	for _, v := range toDelete {
		isBeingDeleted[v] = true
	}
	// A live reference blocks any deletion, and a soft-deleted one blocks a permanent deletion.
	blocks := func(user *version) bool { return !isBeingDeleted[user] && (permanent || !user.deleted) }
	for _, v := range toDelete {
		for _, referrer := range c.referrers[v.versionID] {
			if newest(referrer.versions, blocks) != nil {
				return Errorf(StillReferenced, "version %d of the subject %q is referenced by the schema with id %d: delete that first", v.number, name, referrer.id)
			}
		}
	}

	removed := make(map[*storedSchema]int)
	for _, v := range toDelete {
		if !permanent {
			c.put(v.key(), versionValue{ID: v.schema.id, Timestamp: v.timestamp, Deleted: true})
			continue
		}
		c.put(v.key(), nil)
		removed[v.schema]++
		if removed[v.schema] == len(v.schema.versions) {
			c.put(v.schema.key(), nil)
		}
	}
	if permanent && len(toDelete) == len(c.subjects[name]) {
		c.deleteIfStored(keyOf(configRecord, name))
		c.deleteIfStored(keyOf(modeRecord, name))
	}
	return nil
}

func (c *call) deleteIfStored(key recordKey) {
	if _, isStored := c.sizes[key]; isStored {
		c.put(key, nil)
	}
}

func (c *call) deleteContext() (any, error) {
	name := subjectName{context: parseContext(c.arguments[0])}
	if err := c.authorize(AlterConfigs, name); err != nil {
		return nil, err
	}
	if len(c.names(name)) > 0 {
		return nil, Errorf(ContextNotEmpty, "the context %q still has subjects: delete them permanently first", name.context)
	}
	if context, found := c.contexts[name.context]; found && !context.Deleted {
		c.put(recordKey{Type: contextRecord, Context: name.context}, contextValue{MaxID: context.MaxID, Deleted: true})
	}
	return nil, nil
}
