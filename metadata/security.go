package metadata

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/metadata/internal/record"
)

// ACLs returns the cluster's ACLs.
func (i *Image) ACLs() acl.Set { return i.acls }

// ACLRecord adds a binding, or removes it.
func ACLRecord(b acl.Binding, removed bool) *record.Record {
	return &record.Record{Kind: &record.Record_AclSet{AclSet: &record.ACLSet{
		ResourceType: int32(b.Type), Name: []byte(b.Name), PatternType: int32(b.Pattern), Principal: []byte(b.Principal),
		Host: []byte(b.Host), Operation: int32(b.Operation), Permission: int32(b.Permission), Removed: removed,
	}}}
}

func (d *Delta) setACL(set *record.ACLSet) {
	b := acl.Binding{
		Type: kmsg.ACLResourceType(set.GetResourceType()), Name: string(set.GetName()), Pattern: kmsg.ACLResourcePatternType(set.GetPatternType()),
		Principal: string(set.GetPrincipal()), Host: string(set.GetHost()),
		Operation: kmsg.ACLOperation(set.GetOperation()), Permission: kmsg.ACLPermissionType(set.GetPermission()),
	}
	if set.GetRemoved() {
		d.image.acls = d.image.acls.Without(b)
	} else {
		d.image.acls = d.image.acls.With(b)
	}
}

// Quotas returns the client quotas.
func (i *Image) Quotas() quota.Table { return i.quotas }

// QuotaRecord replaces the quotas of one entity.
func QuotaRecord(entity quota.Entity, rates quota.Rates) *record.Record {
	return &record.Record{Kind: &record.Record_QuotaSet{QuotaSet: &record.QuotaSet{
		UserScope: uint32(entity.User.Scope), User: []byte(entity.User.Name),
		ClientScope: uint32(entity.Client.Scope), ClientId: []byte(entity.Client.Name),
		FetchRate: rates[quota.Fetch], ProduceRate: rates[quota.Produce],
	}}}
}

func (d *Delta) setQuota(set *record.QuotaSet) error {
	if max(set.GetUserScope(), set.GetClientScope()) > uint32(quota.Named) || min(set.GetFetchRate(), set.GetProduceRate()) < 0 {
		return errors.New("its quota is out of range")
	}
	d.image.quotas = d.image.quotas.With(quota.Entity{
		User:   quota.Part{Scope: quota.Scope(set.GetUserScope()), Name: string(set.GetUser())},
		Client: quota.Part{Scope: quota.Scope(set.GetClientScope()), Name: string(set.GetClientId())},
	}, quota.Rates{quota.Fetch: set.GetFetchRate(), quota.Produce: set.GetProduceRate()})
	return nil
}
