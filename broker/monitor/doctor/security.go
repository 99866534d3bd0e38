package doctor

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/acl"
)

// denials has a finding for each recent denial that the current ACLs would still refuse.
func (b Broker) denials(e *Evidence, now time.Time) (found []report.Finding) {
	for _, denial := range e.Denials {
		operation, kind := kmsg.ACLOperation(denial.Operation), kmsg.ACLResourceType(denial.Type)
		if e.age(denial.Last) > evidenceTTL || b.isResolved(denial.DeniedOperation) {
			continue
		}
		finding := report.Finding{
			Kind: report.AccessDenied, Severity: report.SeverityError, Time: now.Add(-e.age(denial.Last)), Principal: denial.Principal, Host: denial.Host,
		}
		resource := fmt.Sprintf("%s %q", strings.ToLower(strings.ReplaceAll(kind.String(), "_", " ")), denial.Name)
		flag := fmt.Sprintf("--%s %s", flagWord(kind), shellArgument(denial.Name, "NAME"))
		switch kind {
		case kmsg.ACLResourceTypeTopic:
			finding.Topic = denial.Name
		case kmsg.ACLResourceTypeGroup:
			finding.Group = denial.Name
		case kmsg.ACLResourceTypeTransactionalId:
			finding.TransactionalID = denial.Name
		default:
			resource, flag = "the cluster", "--cluster"
		}
		finding.Title = fmt.Sprintf("%q on %s was denied %s on %s.", denial.Principal, denial.Host, operation, resource)
		finding.Evidence = fmt.Sprintf("Broker %d refused it %s, last %s ago.", b.NodeID, times(denial.Count), formatDuration(e.age(denial.Last)))
		finding.Remedy = fmt.Sprintf("If it should be allowed, run `minnow acl create --principal %s --operation %s %s`, and look in "+
			"`minnow acl list` for a DENY, which beats any ALLOW.", shellArgument(denial.Principal, "PRINCIPAL"), flagWord(operation), flag)
		if operation == kmsg.ACLOperationIdempotentWrite {
			// WRITE on any topic grants this too (KIP-679), and the producer needs that anyway.
			finding.Title = fmt.Sprintf("%q on %s tried to produce, but has WRITE on no topic.", denial.Principal, denial.Host)
			finding.Evidence += " Its client reports CLUSTER_AUTHORIZATION_FAILED, because it was refused a producer id before it named a topic."
			finding.Remedy = fmt.Sprintf("If it should be allowed, run `minnow acl create --principal %s --operation write --topic TOPIC` for the topic that it writes to.",
				shellArgument(denial.Principal, "PRINCIPAL"))
		}
		if b.Authorizer == nil {
			finding.Remedy = "Only brokers may do this, on the listener that inter.broker.listener.name names: check that setting on each broker."
		}
		found = append(found, finding)
	}
	return found
}

func flagWord(name fmt.Stringer) string {
	return strings.ToLower(strings.ReplaceAll(name.String(), "_", "-"))
}

// isResolved reports whether a denied operation would now be allowed, or is no longer needed.
func (b Broker) isResolved(denied monitor.DeniedOperation) bool {
	if b.Authorizer == nil {
		return false
	}
	who := acl.Subject{Principal: denied.Principal, Host: denied.Host}
	operation, kind := kmsg.ACLOperation(denied.Operation), kmsg.ACLResourceType(denied.Type)
	if operation == kmsg.ACLOperationCreate && kind == kmsg.ACLResourceTypeTopic &&
		(b.Image.Topic(denied.Name) != nil || b.Authorizer.Allows(b.Image.ACLs(), who, operation, kmsg.ACLResourceTypeCluster, acl.ClusterName)) {
		return true
	}
	if operation == kmsg.ACLOperationIdempotentWrite && b.Authorizer.AllowsSome(b.Image.ACLs(), who, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic) {
		return true
	}
	return b.Authorizer.Allows(b.Image.ACLs(), who, operation, kind, denied.Name)
}

// failedLogins finds recent login failures, except those of clients that have since connected again
// and produced or fetched.
func (c *cluster) failedLogins() (found []report.Finding) {
	// opened has, for each client, the age of its newest connection that produced or fetched.
	opened := make(map[monitor.Login]time.Duration)
	for _, uses := range c.uses {
		for _, u := range uses {
			// A failure may have come before the client gave its id or its name.
			for _, login := range []monitor.Login{{Client: u.Client, Principal: u.Principal}, {Client: u.Client}, {Client: monitor.Client{Host: u.Client.Host}}} {
				if age, isKnown := opened[login]; !isKnown || u.broker.age(u.Opened) < age {
					opened[login] = u.broker.age(u.Opened)
				}
			}
		}
	}
	for _, broker := range c.brokers {
		for _, failure := range broker.LoginFailures {
			age := broker.age(failure.Last)
			if since, hasWorked := opened[monitor.Login{Client: failure.Client, Principal: failure.Principal}]; age <= evidenceTTL && (!hasWorked || since >= age) {
				found = append(found, c.failedLogin(broker, failure))
			}
		}
	}
	return found
}

func (c *cluster) failedLogin(broker *Evidence, failure monitor.LoginFailure) report.Finding {
	as, remedy := "", fmt.Sprintf("Make the client's security.protocol, sasl.mechanism, credentials and trusted certificates match the listener %s. "+
		"`minnow user list` shows the SCRAM users.", failure.Listener)
	if failure.Principal != "" {
		as = fmt.Sprintf(" as %q", failure.Principal)
		remedy = fmt.Sprintf("Correct the password in the client. A SCRAM user gets a new one with `minnow user password %s`.",
			shellArgument(strings.TrimPrefix(failure.Principal, "User:"), "USER"))
	}
	age := broker.age(failure.Last)
	return report.Finding{
		Kind: report.LoginFailed, Severity: report.SeverityError, Time: c.now.Add(-age),
		ClientID: failure.Client.ID, Host: failure.Client.Host, Principal: failure.Principal,
		Title:    sentence("%s failed to log in%s on the listener %s", nameOf(failure.Client), as, failure.Listener),
		Evidence: fmt.Sprintf("Broker %d turned it away %s, last %s ago: %s.", broker.id, times(failure.Count), formatDuration(age), failure.Reason),
		Remedy:   remedy,
	}
}

// ineffectiveACLs finds Deny ACLs that can match no request, which Kafka's tools allow to be
// created. A mistaken Allow ACL needs no rule of its own, because its client shows up as denied.
func (c *cluster) ineffectiveACLs() (found []report.Finding) {
	for b := range c.image.ACLs().All() {
		if b.Permission != kmsg.ACLPermissionTypeDeny || len(found) == maxLocalFindings {
			continue
		}
		mistake := b.Mistake()
		if mistake == "" && b != b.Trimmed() {
			mistake = "its principal or its name begins or ends with a space"
		}
		if mistake != "" {
			found = append(found, report.Finding{
				Kind: report.IneffectiveACL, Severity: report.SeverityWarning, Time: c.now,
				Title:    fmt.Sprintf("The ACL that denies %+.100q %s on %s %+.100q may protect nothing.", b.Principal, b.Operation, b.Type, b.Name),
				Evidence: sentence("%s", mistake),
				Remedy:   "Create the ACL that was meant with `minnow acl create`, and remove this one with `minnow acl delete`.",
			})
		}
	}
	return found
}
