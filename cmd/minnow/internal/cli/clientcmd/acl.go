package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/internal/security/acl"
)

// maxACLs limits the number of ACLs that one command's flags may combine to.
const maxACLs = 10_000

// ACL returns the commands for ACLs.
func ACL(p cli.Process) *cobra.Command {
	return cli.Group("acl acls", "list, create and delete ACLs", aclList(p), aclCreate(p), aclDelete(p))
}

// aclFlags are the flags of the ACL commands. Each combination of their values is one ACL or
// filter.
type aclFlags struct {
	principals, hosts, operations    []string
	topics, groups, transactionalIDs []string
	subjects                         []string
	cluster, prefixed                bool
	allow, deny, producer, consumer  bool
}

func newACLFlags(c command) *aclFlags {
	a, flags := new(aclFlags), c.Flags()
	flags.StringArrayVar(&a.principals, "principal", nil, "for `NAME`, as in alice or User:alice, or * for all; repeatable")
	flags.StringArrayVar(&a.hosts, "host", nil, "from the IP `ADDRESS`; repeatable")
	flags.StringArrayVarP(&a.topics, "topic", "t", nil, "on `TOPIC`, or * for all; repeatable")
	flags.StringArrayVarP(&a.groups, "group", "g", nil, "on `GROUP`, or * for all; repeatable")
	flags.StringArrayVar(&a.transactionalIDs, "transactional-id", nil, "on the transactional `ID`, or * for all; repeatable")
	flags.StringArrayVar(&a.subjects, "subject", nil, "on `SUBJECT` in the schema registry, or * for all; repeatable")
	flags.BoolVar(&a.cluster, "cluster", false, "on the cluster")
	flags.BoolVar(&a.prefixed, "prefixed", false, "the names are prefixes")
	flags.StringSliceVarP(&a.operations, "operation", "o", nil, "the operation `NAME`, such as read, write, describe or all; repeatable")
	flags.BoolVar(&a.producer, "producer", false, "the operations that a producer needs")
	flags.BoolVar(&a.consumer, "consumer", false, "the operations that a consumer needs")
	flags.BoolVar(&a.allow, "allow", false, "the ACLs allow")
	flags.BoolVar(&a.deny, "deny", false, "the ACLs deny")
	c.completeFlag("operation", oneOf(admin.Operations()...))
	c.completeFlag("topic", c.connection.Complete((*admin.Client).TopicNames))
	c.completeFlag("group", c.connection.Complete((*admin.Client).GroupNames))
	c.completeFlag("subject", c.connection.Complete((*admin.Client).SubjectNames))
	return a
}

// resources returns the resources that were named, with their pattern.
func (a *aclFlags) resources(pattern string) (resources []admin.ACL) {
	if a.prefixed {
		pattern = "prefixed"
	}
	for _, kind := range []struct {
		word  string
		names []string
	}{{"topic", a.topics}, {"group", a.groups}, {"transactional-id", a.transactionalIDs}} {
		for _, name := range kind.names {
			resources = append(resources, admin.ACL{ResourceType: kind.word, ResourceName: name, Pattern: pattern})
		}
	}
	for _, subject := range a.subjects {
		// A subject is a topic resource with a prefix, so all subjects are that prefix alone.
		resource := admin.ACL{ResourceType: "topic", ResourceName: acl.SchemaSubjectPrefix + subject, Pattern: pattern}
		if subject == acl.Wildcard && !a.prefixed {
			resource.ResourceName, resource.Pattern = acl.SchemaSubjectPrefix, "prefixed"
		}
		resources = append(resources, resource)
	}
	if a.cluster {
		resources = append(resources, admin.ACL{ResourceType: "cluster", ResourceName: acl.ClusterName, Pattern: "literal"})
	}
	if len(resources) == 0 && a.prefixed {
		return []admin.ACL{{Pattern: pattern}}
	} else if len(resources) == 0 {
		return []admin.ACL{{}}
	}
	return resources
}

// operationsOn returns the operations for a resource. --producer and --consumer expand as they do in
// kafka-acls.sh. On a subject they allow what a serializer and a deserializer need.
func (a *aclFlags) operationsOn(resource admin.ACL) []string {
	operations, resourceType := slices.Clone(a.operations), resource.ResourceType
	if resourceType == "topic" && strings.HasPrefix(resource.ResourceName, acl.SchemaSubjectPrefix) {
		resourceType = "subject"
	}
	if a.producer {
		operations = append(operations, map[string][]string{"topic": {"write", "describe", "create"}, "transactional-id": {"write", "describe"}, "subject": {"read", "write"}}[resourceType]...)
	}
	if a.consumer {
		operations = append(operations, map[string][]string{"topic": {"read", "describe"}, "group": {"read"}, "subject": {"read"}}[resourceType]...)
	}
	return operations
}

func (a *aclFlags) check() error {
	switch {
	case slices.Contains(slices.Concat(a.principals, a.hosts, a.operations, a.topics, a.groups, a.transactionalIDs, a.subjects), ""):
		return errors.New("a flag is empty, and would stand for everything: leave it out, or give * for all")
	case a.allow && a.deny:
		return errors.New("--allow and --deny cannot be used together")
	case (a.producer || a.consumer) && len(a.topics)+len(a.subjects) == 0:
		return errors.New("--producer and --consumer need --topic or --subject")
	case len(a.resources(""))*(len(a.operations)+1)*max(len(a.principals), 1)*max(len(a.hosts), 1) > maxACLs:
		return fmt.Errorf("the flags combine to more than %d ACLs: use several commands, or --prefixed", maxACLs)
	}
	for _, resource := range a.resources("") {
		if (a.producer || a.consumer) && len(a.operationsOn(resource)) == 0 {
			return fmt.Errorf("that role needs nothing on --%s: leave it out, or add --operation", resource.ResourceType)
		}
	}
	return nil
}

// combinations returns an ACL for each combination of the flags. A field without a flag stays
// empty.
func (a *aclFlags) combinations(pattern string) (acls []admin.ACL) {
	orAny := func(values []string) []string {
		if len(values) == 0 {
			return []string{""}
		}
		return values
	}
	for _, one := range a.resources(pattern) {
		if a.allow {
			one.Permission = "allow"
		} else if a.deny {
			one.Permission = "deny"
		}
		for _, one.Operation = range orAny(a.operationsOn(one)) {
			for _, one.Host = range orAny(a.hosts) {
				for _, one.Principal = range orAny(a.principals) {
					if one.Principal != "" && !strings.Contains(one.Principal, ":") {
						one.Principal = "User:" + one.Principal
					}
					acls = append(acls, one)
				}
			}
		}
	}
	return acls
}

// withoutInapplicable drops meaningless combinations, such as write on a group. It drops one only
// if its operation and its resource type are each used in another combination, so a plain mistake
// is still reported.
func withoutInapplicable(acls []admin.ACL) []admin.ACL {
	operations, types := make(map[string]bool), make(map[string]bool)
	for _, a := range acls {
		if !a.HasInapplicableOperation() {
			operations[a.Operation], types[a.ResourceType] = true, true
		}
	}
	return slices.DeleteFunc(acls, func(a admin.ACL) bool {
		return a.HasInapplicableOperation() && operations[a.Operation] && types[a.ResourceType]
	})
}

func writeACLs(w io.Writer, acls []admin.ACL) {
	table := cli.NewTable(w, "PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST")
	for _, a := range acls {
		table.Row(a.Principal, a.Permission, a.Operation, a.ResourceType, a.ResourceName, a.Pattern, a.Host)
	}
	table.Flush()
}

func aclList(p cli.Process) *cobra.Command {
	c := newCommand(p, "list", "list ACLs")
	c.Long = "Lists the ACLs that match the flags. A resource's name also finds the prefixes and wildcards that cover it."
	flags := newACLFlags(c)
	c.check(func([]string) error { return flags.check() })
	return query(c, func(ctx context.Context, client *admin.Client, _ []string) ([]admin.ACL, error) {
		return client.ACLs(ctx, flags.combinations("match")...)
	}, writeACLs)
}

func aclCreate(p cli.Process) *cobra.Command {
	c := newCommand(p, "create", "allow or deny operations")
	c.Aliases = []string{"add"}
	c.Long = "Creates an ACL for each combination of the flags. It allows, from any host, unless they say otherwise."
	c.Example = `minnow acl create --principal alice --consumer --topic orders --group billing
minnow acl create --principal bob --operation write --topic logs. --prefixed`
	flags := newACLFlags(c)
	c.check(func([]string) error {
		switch {
		case len(flags.principals) == 0:
			return errors.New("acl create needs --principal")
		case flags.resources("")[0].ResourceType == "":
			return errors.New("acl create needs --topic, --group, --transactional-id, --subject or --cluster")
		case len(flags.operations) == 0 && !flags.producer && !flags.consumer:
			return errors.New("acl create needs --operation, --producer or --consumer")
		}
		for _, resource := range flags.resources("") {
			if name := resource.ResourceName; strings.HasSuffix(name, acl.Wildcard) && (name != acl.Wildcard || flags.prefixed) {
				return fmt.Errorf("the * in %q would stand for itself: give a prefix without it and --prefixed, or * alone for all", name)
			}
		}
		return flags.check()
	})
	return query(c, func(ctx context.Context, client *admin.Client, _ []string) ([]admin.ACL, error) {
		return client.CreateACLs(ctx, withoutInapplicable(flags.combinations("literal")))
	}, func(w io.Writer, acls []admin.ACL) {
		writeACLs(w, acls)
		printLine(w, "Created %s.", wording.Count(len(acls), "ACL"))
	})
}

func aclDelete(p cli.Process) *cobra.Command {
	c := newCommand(p, "delete", "delete the ACLs that match the flags")
	c.Long = "Shows the ACLs that match the flags, and then deletes exactly those. A resource's name finds\nonly itself, and not the prefixes and wildcards that cover it."
	c.Example = "minnow acl delete --principal alice --topic orders"
	flags, dryRun := newACLFlags(c), c.dryRunFlag()
	confirmation := cli.NewConfirmation(c.Command, p)
	c.check(func([]string) error {
		if err := flags.check(); err != nil || len(flags.principals)+len(flags.hosts) > 0 || flags.resources("")[0].ResourceType != "" {
			return err
		}
		return errors.New("acl delete needs --principal, --host or a resource such as --topic")
	})
	return c.run(func(ctx context.Context, client *admin.Client, _ []string) error {
		acls, err := client.ACLs(ctx, flags.combinations("literal")...)
		if err != nil {
			return err
		}
		if len(acls) == 0 {
			return cli.WithExitCode(cli.ExitNotFound, errors.New("no ACL matches: see minnow acl list"))
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: "delete " + wording.Count(len(acls), "ACL"), dryRun: *dryRun, result: acls, outcome: "Deleted " + wording.Count(len(acls), "ACL") + ".",
			show: func(w io.Writer) { writeACLs(w, acls) },
			apply: func() error {
				_, err := client.DeleteACLs(ctx, acls)
				return err
			},
		})
	})
}
