package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Settings is a broker's validated configuration.
type Settings struct {
	// These four maps hold the values as text, from the lowest precedence to the highest.
	// A key that is in none of them has its default from the table.
	profile     map[string]string
	static      map[string]string
	clusterWide map[string]string
	thisBroker  map[string]string
	// sources says where each static value was set, or which limit lowered a default.
	sources map[string]string

	values        map[string]*value // the parsed, effective value of each key in the four maps
	topicDefaults *Topic

	listeners      []Listener
	voters         []Voter
	bootstrapPeers []string
	startupTopics  []TopicSpec
	// forwarded selects the topics that the uplink forwards. It is empty if the uplink is off.
	forwarded TopicFilter
	// hasSchemaRegistry is set if the program includes the schema registry. It does not come from a key.
	hasSchemaRegistry bool
}

func (s *Settings) value(name string) *value {
	if v, ok := s.values[name]; ok {
		return v
	}
	return &brokerTable.byName[name].defaultValue
}

// derive recomputes values and topicDefaults from the four maps.
func (s *Settings) derive() {
	s.values = make(map[string]*value, len(s.profile)+len(s.static))
	overlay := func(source map[string]string, least scope) {
		for name, text := range source {
			if k := brokerTable.byName[name]; k != nil && k.scope >= least {
				if v, err := k.parse(text); err == nil {
					s.values[name] = &v
				}
			}
		}
	}
	overlay(s.profile, readOnly)
	overlay(s.static, readOnly)
	// A dynamic config stored by another version of Minnow may be invalid for this one. It is ignored.
	overlay(s.clusterWide, clusterWide)
	overlay(s.thisBroker, perBroker)
	s.topicDefaults = s.newTopic(nil)
}

// WithDynamic returns s with the given dynamic configs in place of any that it
// has. The caller must not change the maps afterwards.
func (s *Settings) WithDynamic(clusterWide, thisBroker map[string]string) *Settings {
	next := *s
	next.clusterWide, next.thisBroker = clusterWide, thisBroker
	next.derive()
	return &next
}

// Static returns the keys that the layers set, as one map. Resolving it gives
// the same settings again.
func (s *Settings) Static() map[string]string { return maps.Clone(s.static) }

// SourceOf says where a key's value comes from: a layer, a limit that lowered it, the
// profile, or the default. It ignores dynamic configs.
func (s *Settings) SourceOf(name string) string {
	if _, ofProfile := s.profile[name]; ofProfile && !s.isStatic(name) && name != string(Profile) {
		return cmp.Or(s.sources[name], "profile "+Profile.Get(s))
	}
	if s.isStatic(name) && s.sources[name] != "" {
		return s.sources[name]
	}
	return DefaultSource
}

// DefaultSource is the source of a value that nothing has set.
const DefaultSource = "default"

// HasEffect reports whether the broker reads a key.
func HasEffect(name string) bool { return len(InertBrokerConfigs(map[string]string{name: ""})) == 0 }

// NodeID returns node.id, which broker.id may have given.
func (s *Settings) NodeID() int32 { return NodeID.Get(s) }

// DataDir returns the data directory.
func (s *Settings) DataDir() string { return s.dataDirKey().Get(s)[0] }

func (s *Settings) dataDirKey() List {
	if s.isStatic(string(LogDirs)) {
		return LogDirs
	}
	return LogDir
}

func (s *Settings) isStatic(name string) bool {
	_, ok := s.static[name]
	return ok
}

// Listeners returns the listeners in their configured order. On a broker, at
// least one is for clients.
func (s *Settings) Listeners() []Listener { return slices.Clone(s.listeners) }

// StartupTopics returns the topics that must exist before the broker is ready.
func (s *Settings) StartupTopics() []TopicSpec { return slices.Clone(s.startupTopics) }

// Notes returns the warnings to log at start-up, about keys that are set but have no effect.
func (s *Settings) Notes() []string {
	notes := append(s.securityNotes(), s.uplinkNotes()...)
	if inert := InertBrokerConfigs(s.static); len(inert) > 0 {
		notes = append(notes, "these settings have no effect in Minnow: "+strings.Join(inert, ", "))
	}
	if s.isStatic(string(SuperUsers)) && !s.HasAuthorizer() {
		notes = append(notes, fmt.Sprintf("%s has no effect but on backups, because %s is not set: everyone may use every topic", SuperUsers, AuthorizerClassName))
	}
	if name := string(AllowEveryoneIfNoACLFound); s.isStatic(name) && !s.HasAuthorizer() {
		notes = append(notes, fmt.Sprintf("%s has no effect, because %s is not set: everyone may do everything", name, AuthorizerClassName))
	}
	if name := string(s.dataDirKey()); Ephemeral.Get(s) && s.isStatic(name) {
		notes = append(notes, name+" has no effect, because an ephemeral broker uses a temporary directory")
	}
	for _, name := range slices.Sorted(maps.Keys(s.static)) {
		k, strongest := brokerTable.byName[name], familyOf(name)[0]
		if k == nil || k.help == "" || !s.isDynamic(strongest) {
			continue
		}
		if given, _ := k.convert(s.static[name]); name != strongest || given.text != s.value(name).text {
			notes = append(notes, fmt.Sprintf("%s has no effect, because the dynamic config %s is %s: change that with kafka-configs",
				name, strongest, quote(s.value(strongest).text)))
		}
	}
	return notes
}

// HasTestControls reports whether tests may inject faults and control the broker over HTTP.
func (s *Settings) HasTestControls() bool {
	if s.isStatic(string(TestControls)) {
		return TestControls.Get(s)
	}
	return Ephemeral.Get(s) && s.IsBroker() && !s.HasPeers()
}
