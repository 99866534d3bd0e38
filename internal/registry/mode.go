package registry

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// mode says what may be written to a subject or a context.
type mode string

const (
	readWriteMode mode = "READWRITE"
	readOnlyMode  mode = "READONLY"
	// readOnlyOverrideMode is the same as readOnlyMode. Despite its name, a subject's own mode overrides it.
	readOnlyOverrideMode mode = "READONLY_OVERRIDE"
	// importMode accepts schemas with the ids and versions that they had in another registry.
	importMode mode = "IMPORT"
)

type modeBody struct {
	Mode mode `json:"mode"`
}

func (s *state) modeFor(name subjectName) mode {
	return cmp.Or(inherited(s.modes, name), readWriteMode)
}

func (s *state) checkWritable(name subjectName) error {
	if mode := s.modeFor(name); mode == readOnlyMode || mode == readOnlyOverrideMode {
		return Errorf(NotPermitted, "%s is in %s mode: set its mode to READWRITE first", name.describe(), mode)
	}
	return nil
}

func (c *call) getMode() (any, error) {
	name, err := c.scope(DescribeConfigs)
	if err != nil {
		return nil, err
	}
	if _, found := c.modes[name]; !found && !name.alwaysHasSettings() && !c.flag("defaultToGlobal") {
		return nil, Errorf(ModeNotFound, "%s has no mode of its own: set defaultToGlobal=true for the one in force", name.describe())
	}
	return modeBody{c.modeFor(name)}, nil
}

func (c *call) putMode() (any, error) {
	name, err := c.scope(AlterConfigs)
	if err != nil {
		return nil, err
	}
	if err := name.checkForSettings(); err != nil {
		return nil, err
	}
	var body modeBody
	if err := c.decodeBody(&body); err != nil {
		return nil, err
	}
	wanted := mode(strings.ToUpper(string(body.Mode)))
	if modes := []mode{readWriteMode, readOnlyMode, readOnlyOverrideMode, importMode}; !slices.Contains(modes, wanted) {
		return nil, Errorf(InvalidMode, "%.50q is not a mode: use one of %v", body.Mode, modes)
	}
	if wanted == importMode && c.modeFor(name) != importMode && !c.flag("force") && c.hasLiveVersions(name) {
		return nil, Errorf(NotPermitted, "%s has schemas already: set force=true to import beside them", name.describe())
	}
	c.put(keyOf(modeRecord, name), wanted)
	return body, c.checkStateSize()
}

// hasLiveVersions reports whether a scope has any version that is not deleted. The scope is a subject,
// a context or, for the global context, the whole registry.
func (s *state) hasLiveVersions(scope subjectName) bool {
	if !scope.isContext() {
		return s.hasSubject(scope, false)
	}
	for name := range s.subjects {
		if (name.context == scope.context || scope.context == globalContext) && s.hasSubject(name, false) {
			return true
		}
	}
	return false
}

func (c *call) deleteMode() (any, error) {
	name, err := c.scope(AlterConfigs)
	if err != nil {
		return nil, err
	}
	c.deleteIfStored(keyOf(modeRecord, name))
	if name.isContext() && c.flag("recursive") {
		for _, other := range slices.SortedFunc(maps.Keys(c.modes), subjectName.compare) {
			if other.context == name.context && !other.isContext() {
				c.put(keyOf(modeRecord, other), nil)
			}
		}
	}
	if len(c.records) == 0 && !name.alwaysHasSettings() {
		return nil, errNoSubject(name)
	}
	return modeBody{c.modeFor(name)}, nil
}
