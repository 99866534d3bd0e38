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

// maxCompared is the longest list of ACLs, users, quotas or groups in which a change
// is looked for. Commits wait for that, and an image does not say what is new in it.
const maxCompared = 1000

func (c *commit) settings(change metadata.Change) {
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

// editedKeys names the keys that differ. It leaves out the values, which may be
// secret, and which take another ACL to read than the timeline does.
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

// union returns the items of two lists, each once, unless either is too long.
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

func (c *commit) features() {
	was, oldEpoch := c.before.Features()
	is, epoch := c.after.Features()
	if oldEpoch == epoch {
		return
	}
	names, _ := union(maps.Keys(was), maps.Keys(is))
	slices.Sort(names)
	for _, name := range names {
		if was[name] != is[name] {
			c.add("feature", name, "The feature %s went from level %d to %d.", name, was[name], is[name])
		}
	}
}

func (c *commit) groupConfigs() {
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

func (c *commit) users() {
	users, ok := union(c.before.ScramUsers(), c.after.ScramUsers())
	if !ok {
		c.add("user", "", "The credentials of a user changed.")
	}
	for _, user := range users {
		for i, mechanism := range []int8{metadata.ScramSHA256, metadata.ScramSHA512} {
			name := [...]string{"SCRAM-SHA-256", "SCRAM-SHA-512"}[i]
			was, had := c.before.ScramCredential(user, mechanism)
			if is, has := c.after.ScramCredential(user, mechanism); had && !has {
				c.add("user", user, "The %s credential of user %q was deleted.", name, monitor.Truncate(user))
			} else if !reflect.DeepEqual(was, is) {
				c.add("user", user, "The %s credential of user %q was set.", name, monitor.Truncate(user))
			}
		}
	}
}

func (c *commit) acls() {
	was, is := c.before.ACLs(), c.after.ACLs()
	bindings, ok := union(was.All(), is.All())
	if !ok {
		c.add("acl", "", "The ACLs went from %d to %d in number.", was.Len(), is.Len())
	}
	for _, binding := range bindings {
		if had, has := was.Contains(binding), is.Contains(binding); had && !has {
			c.acl("deleted", binding)
		} else if has && !had {
			c.acl("created", binding)
		}
	}
}

func (c *commit) acl(verb string, b acl.Binding) {
	c.add("acl", b.Principal, "An ACL was %s: %s %s on %s %s %q for %q from host %q.", verb, b.Permission, b.Operation,
		strings.ToLower(b.Pattern.String()), strings.ToLower(b.Type.String()), monitor.Truncate(b.Name), monitor.Truncate(b.Principal), monitor.Truncate(b.Host))
}

func (c *commit) quotas() {
	was, is := c.before.Quotas(), c.after.Quotas()
	entitiesOf := func(table quota.Table) iter.Seq[quota.Entity] {
		return func(yield func(quota.Entity) bool) {
			table.All()(func(entity quota.Entity, _ quota.Rates) bool { return yield(entity) })
		}
	}
	entities, ok := union(entitiesOf(was), entitiesOf(is))
	if !ok {
		c.add("quota", "", "A quota changed.")
	}
	for _, entity := range entities {
		if was.Get(entity) != is.Get(entity) {
			name := strings.Join(slices.Concat(nameOf("user", entity.User), nameOf("client id", entity.Client)), " with ")
			c.add("quota", name, "The quota of %s changed.", name)
		}
	}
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
