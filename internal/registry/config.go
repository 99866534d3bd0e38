package registry

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema"
)

// scopeConfig is the settings of a subject or a context, as PUT /config takes them.
type scopeConfig struct {
	// Alias names the subject that requests for this one go to.
	Alias     string `json:"alias,omitempty"`
	Normalize *bool  `json:"normalize,omitempty"`
	// ValidateFields may only be false. ValidateRules is stored and has no effect, because only clients execute rules.
	ValidateFields     *bool `json:"validateFields,omitempty"`
	ValidateNewSchemas *bool `json:"validateNewSchemas,omitempty"`
	ValidateRules      *bool `json:"validateRules,omitempty"`

	Compatibility       level         `json:"compatibility,omitempty"`
	CompatibilityPolicy schema.Policy `json:"compatibilityPolicy,omitempty"`
	// CompatibilityGroup names a metadata property. Only versions with the same value of that property are compared.
	CompatibilityGroup string `json:"compatibilityGroup,omitempty"`

	DefaultMetadata  *Metadata `json:"defaultMetadata,omitempty"`
	OverrideMetadata *Metadata `json:"overrideMetadata,omitempty"`
	DefaultRuleSet   RuleSet   `json:"defaultRuleSet,omitzero"`
	OverrideRuleSet  RuleSet   `json:"overrideRuleSet,omitzero"`
}

func (c scopeConfig) level() level { return cmp.Or(c.Compatibility, defaultLevel) }

// shown returns the config in the form of a GET or DELETE response, which names the level's field
// differently from PUT.
func (c scopeConfig) shown() any {
	reply := struct {
		scopeConfig
		Level level `json:"compatibilityLevel"`
	}{c, c.level()}
	reply.Compatibility = ""
	return reply
}

// inherited returns the settings of a subject, or else of its context, or else the global ones.
func inherited[Settings any](all map[subjectName]Settings, name subjectName) (settings Settings) {
	for _, scope := range []subjectName{name, {context: name.context}, {context: globalContext}} {
		if settings, found := all[scope]; found {
			return settings
		}
	}
	return settings
}

// configFor returns the config in force. The most specific config applies as a whole: configs are not
// merged field by field.
func (s *state) configFor(name subjectName) scopeConfig { return inherited(s.configs, name) }

// alwaysHasSettings reports whether a scope shows the defaults when it has no settings of its own.
func (n subjectName) alwaysHasSettings() bool { return n == subjectName{context: defaultContext} }

func (c *call) getConfig() (any, error) {
	name, err := c.scope(DescribeConfigs)
	if err != nil {
		return nil, err
	}
	if _, found := c.configs[name]; !found && !name.alwaysHasSettings() && !c.flag("defaultToGlobal") {
		return nil, Errorf(ConfigNotFound, "%s has no config of its own: set defaultToGlobal=true for the one in force", name.describe())
	}
	return c.configFor(name).shown(), nil
}

func (c *call) putConfig() (any, error) {
	name, err := c.scope(AlterConfigs)
	if err != nil {
		return nil, err
	}
	if err := name.checkForSettings(); err != nil {
		return nil, err
	}
	updated, err := c.updatedConfig(c.configs[name])
	if err != nil {
		return nil, err
	}
	if err := updated.check(c.options.Limits); err != nil {
		return nil, err
	}
	if err := c.checkWritable(name); err != nil {
		return nil, err
	}
	c.put(keyOf(configRecord, name), updated)
	return updated, c.checkStateSize()
}

// updatedConfig returns old with the fields of the request's body applied. A null removes a field.
func (c *call) updatedConfig(old scopeConfig) (updated scopeConfig, err error) {
	var fields, changes map[string]json.RawMessage
	if err := c.decodeBody(&changes); err != nil {
		return updated, err
	}
	if err := json.Unmarshal(encodeJSON(old), &fields); err != nil {
		return updated, err
	}
	maps.Copy(fields, changes)
	if err := json.Unmarshal(encodeJSON(fields), &updated); err != nil {
		return updated, Errorf(BadRequest, "the body is not a config: %v", err)
	}
	updated.Compatibility = level(strings.ToUpper(string(updated.Compatibility)))
	updated.CompatibilityPolicy = schema.Policy(strings.ToUpper(string(updated.CompatibilityPolicy)))
	return updated, nil
}

func (c scopeConfig) check(limits Limits) error {
	switch size := len(encodeJSON(c)); {
	case size > limits.ExtraBytes:
		return Errorf(SchemaTooLarge, "the config has %d bytes, and the limit is %d", size, limits.ExtraBytes)
	case !slices.Contains(levels, c.level()):
		return Errorf(InvalidCompatibility, "%.50q is not a compatibility level: use one of %v", c.Compatibility, levels)
	case !slices.Contains([]schema.Policy{"", schema.Strict, schema.Lenient}, c.CompatibilityPolicy):
		return Errorf(InvalidCompatibility, "%.50q is not a compatibility policy: use STRICT or LENIENT", c.CompatibilityPolicy)
	case c.ValidateFields != nil && *c.ValidateFields:
		return Errorf(NotPermitted, "validateFields must be false: Minnow does not check for reserved fields")
	}
	return nil
}

func (c *call) deleteConfig() (any, error) {
	name, err := c.scope(AlterConfigs)
	if err != nil {
		return nil, err
	}
	if _, found := c.configs[name]; !found && !name.alwaysHasSettings() {
		return nil, errNoSubject(name)
	}
	c.deleteIfStored(keyOf(configRecord, name))
	return c.configFor(name).shown(), c.checkWritable(name)
}
