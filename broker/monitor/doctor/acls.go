package doctor

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
)

// ineffectiveACLs finds the Deny ACLs that protect nothing. Kafka's tools can create
// them. A mistaken Allow needs no search, since its client is refused.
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
