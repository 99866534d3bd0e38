package activity

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/metadata"
)

// maxCompared limits the ACLs, users, quotas or groups that are compared one by one. An image does
// not list its changes to these, and the comparison delays the commit. Past the limit, the event
// only says that something changed.
const maxCompared = 1000

func (c *commitDiff) settings(change metadata.Change) {
	if change.BrokerConfigs {
		if edits := editedKeys(c.before.BrokerConfigs(metadata.ClusterWide), c.after.BrokerConfigs(metadata.ClusterWide)); edits != "" {
			c.add("config", "cluster", "The configuration of all brokers changed: %s.", edits)
		}
		for _, broker := range c.after.Brokers() {
			if edits := editedKeys(c.before.BrokerConfigs(broker.ID), c.after.BrokerConfigs(broker.ID)); edits != "" {
				c.add("config", strconv.Itoa(int(broker.ID)), "The configuration of broker %d changed: %s.", broker.ID, edits)
			}
		}
	}
	c.features()
	if !c.after.SharesGroupConfigs(c.before) {
		c.groupConfigs()
	}
	if !c.after.SharesUsers(c.before) {
		c.users()
	}
	if c.before.ACLs() != c.after.ACLs() {
		c.acls()
	}
	if c.before.Quotas() != c.after.Quotas() {
		c.quotas()
	}
}

// editedKeys describes the keys that differ. It leaves out the values, because they may be secret,
// and reading them needs a different ACL than reading the timeline.
func editedKeys(before, after map[string]string) string {
	if maps.Equal(before, after) {
		return ""
	}
	var edits examples
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[key]; !had || old != after[key] {
			edits.add("%s was set", monitor.Truncate(key))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, has := after[key]; !has {
			edits.add("%s was removed", monitor.Truncate(key))
		}
	}
	return edits.String()
}

// union returns the distinct items of two sequences. ok is false if there are more than
// maxCompared.
func union[Item comparable](first, second iter.Seq[Item]) (all []Item, ok bool) {
	listed := make(map[Item]bool)
	for _, items := range []iter.Seq[Item]{first, second} {
		for item := range items {
			if len(all) > maxCompared {
				return nil, false
			}
			if !listed[item] {
				all, listed[item] = append(all, item), true
			}
		}
	}
	return all, true
}

func (c *commitDiff) features() {
	before, oldEpoch := c.before.Features()
	after, epoch := c.after.Features()
	if oldEpoch == epoch {
		return
	}
	names, _ := union(maps.Keys(before), maps.Keys(after))
	slices.Sort(names)
	for _, name := range names {
		if before[name] != after[name] {
			c.add("feature", name, "The feature %s went from level %d to %d.", name, before[name], after[name])
		}
	}
}

func (c *commitDiff) groupConfigs() {
	groups, ok := union(c.before.ConfiguredGroups(), c.after.ConfiguredGroups())
	if !ok {
		c.add("config", "", "The configuration of a group changed.")
	}
	for _, group := range groups {
		if edits := editedKeys(c.before.GroupConfigs(group), c.after.GroupConfigs(group)); edits != "" {
			c.add("config", group, "The configuration of group %q changed: %s.", monitor.Truncate(group), edits)
		}
	}
}

func (c *commitDiff) users() {
	users, ok := union(c.before.ScramUsers(), c.after.ScramUsers())
	if !ok {
		c.add("user", "", "The credentials of a user changed.")
	}
	for _, user := range users {
		for i, mechanism := range []int8{metadata.ScramSHA256, metadata.ScramSHA512} {
			name := [...]string{"SCRAM-SHA-256", "SCRAM-SHA-512"}[i]
			before, had := c.before.ScramCredential(user, mechanism)
			if after, has := c.after.ScramCredential(user, mechanism); had && !has {
				c.add("user", user, "The %s credential of user %q was deleted.", name, monitor.Truncate(user))
			} else if !reflect.DeepEqual(before, after) {
				c.add("user", user, "The %s credential of user %q was set.", name, monitor.Truncate(user))
			}
		}
	}
}

func (c *commitDiff) acls() {
	before, after := c.before.ACLs(), c.after.ACLs()
	bindings, ok := union(before.All(), after.All())
	if !ok {
		c.add("acl", "", "The ACLs went from %d to %d in number.", before.Len(), after.Len())
	}
	for _, binding := range bindings {
		if had, has := before.Contains(binding), after.Contains(binding); had && !has {
			c.acl("deleted", binding)
		} else if has && !had {
			c.acl("created", binding)
		}
	}
}

func (c *commitDiff) acl(verb string, b acl.Binding) {
	c.add("acl", b.Principal, "An ACL was %s: %s %s on %s %s %q for %q from host %q.", verb, b.Permission, b.Operation,
		strings.ToLower(b.Pattern.String()), strings.ToLower(b.Type.String()), monitor.Truncate(b.Name), monitor.Truncate(b.Principal), monitor.Truncate(b.Host))
}

func (c *commitDiff) quotas() {
	before, after := c.before.Quotas(), c.after.Quotas()
	entities, ok := union(keys(before.All()), keys(after.All()))
	if !ok {
		c.add("quota", "", "A quota changed.")
	}
	for _, entity := range entities {
		if before.Get(entity) != after.Get(entity) {
			name := strings.Join(slices.Concat(nameOf("user", entity.User), nameOf("client id", entity.Client)), " with ")
			c.add("quota", name, "The quota of %s changed.", name)
		}
	}
}

func keys[Key, Value any](pairs iter.Seq2[Key, Value]) iter.Seq[Key] {
	return func(yield func(Key) bool) { pairs(func(key Key, _ Value) bool { return yield(key) }) }
}

func nameOf(kind string, part quota.Part) []string {
	switch part.Scope {
	case quota.Named:
		return []string{kind + " " + strconv.Quote(monitor.Truncate(part.Name))}
	case quota.Default:
		return []string{"each " + kind}
	default:
		return nil
	}
}
