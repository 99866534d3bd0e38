package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema"
)

// level is a compatibility level.
type level string

const defaultLevel level = "BACKWARD"

var levels = []level{"NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}

// checks returns which checks a level requires: that a new schema can read old records, that old
// schemas can read new records, and that this holds for all versions and not only the latest.
func (l level) checks() (backward, forward, transitive bool) {
	direction, transitive := strings.CutSuffix(string(l), "_TRANSITIVE")
	return direction == "BACKWARD" || direction == "FULL", direction == "FORWARD" || direction == "FULL", transitive
}

// incompatibilities checks a candidate against earlier versions of a subject, at the subject's
// compatibility level. It starts with the newest version, and returns the reasons for the first one
// that fails.
func (c *call) incompatibilities(name subjectName, wanted *candidate, earlier []*version) (reasons []string, err error) {
	settings := c.configFor(name)
	backward, forward, transitive := settings.level().checks()
	if !backward && !forward {
		return nil, nil
	}
	if group, isGrouped := wanted.Metadata.property(settings.CompatibilityGroup); isGrouped && settings.CompatibilityGroup != "" {
		earlier = filter(earlier, func(v *version) bool {
			other, _ := v.schema.definition.Metadata.property(settings.CompatibilityGroup)
			return other == group
		})
	}
	for _, v := range slices.Backward(earlier) {
		old, err := c.parse(v.schema.definition, name.context, false)
		if err != nil {
			return nil, err
		}
		explain := func(format string, reader, writer *schema.Schema) {
			found := schema.Incompatibilities(reader, writer, settings.CompatibilityPolicy)
			for _, reason := range found[:min(len(found), maxMessages-len(reasons))] {
				reasons = append(reasons, fmt.Sprintf(format, v.number, reason))
			}
		}
		if backward {
			explain("the new schema cannot read what version %d wrote: %.1000s", wanted.parsed, old)
		}
		if forward {
			explain("version %d cannot read what the new schema writes: %.1000s", old, wanted.parsed)
		}
		if len(reasons) > 0 || !transitive {
			break
		}
	}
	return reasons, nil
}

// CompatibilityReply is the result of a compatibility check.
type CompatibilityReply struct {
	IsCompatible bool     `json:"is_compatible"`
	Messages     []string `json:"messages,omitzero"`
}

func (c *call) checkCompatibility() (any, error) {
	name, err := c.subject(Read)
	if err != nil {
		return nil, err
	}
	earlier, err := c.versionsToCheck(name)
	if err != nil {
		return nil, err
	}
	given, err := c.readSubmission(name)
	if err != nil {
		return nil, err
	}
	verbose := c.flag("verbose")
	wanted, err := c.prepare(name, given, true)
	if verbose && CodeOf(err) == InvalidSchema {
		return CompatibilityReply{Messages: []string{err.Error()}}, nil
	} else if err != nil {
		return nil, err
	}
	wanted.Definition = c.withInheritedMetadata(name, wanted.Definition)
	reasons, err := c.incompatibilities(name, wanted, earlier)
	reply := CompatibilityReply{IsCompatible: len(reasons) == 0}
	if verbose {
		reply.Messages = mapSlice(reasons, identity)
	}
	return reply, err
}

// versionsToCheck returns the version that the path names, or all live ones if it names none.
func (c *call) versionsToCheck(name subjectName) ([]*version, error) {
	if len(c.arguments) == 1 {
		return filter(c.subjects[name], isLive), nil
	}
	number, err := c.versionNumber()
	if err != nil {
		return nil, err
	}
	switch found := c.version(versionID{name, number}); {
	case found != nil && !found.deleted:
		return []*version{found}, nil
	case number == Latest:
		return nil, nil
	}
	return nil, errNoVersion(number)
}
