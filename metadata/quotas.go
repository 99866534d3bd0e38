package metadata

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/metadata/internal/record"
)

// Quotas returns the limits on clients' rates.
func (i *Image) Quotas() quota.Table { return i.quotas }

func (c *controller) alterQuotas(request *kmsg.AlterClientQuotasRequest) outcome {
	if len(request.Entries) > maxRequestItems {
		return outcome{response: tooManyItems("quota entities")}
	}
	response, changes := c.image.quotas.Alter(request)
	decided := outcome{response: response}
	for _, change := range changes {
		decided.records = append(decided.records, quotaRecord(change.Entity, change.Rates))
	}
	return decided
}

func quotaRecord(entity quota.Entity, rates quota.Rates) *record.Record {
	return &record.Record{Kind: &record.Record_QuotaSet{QuotaSet: &record.QuotaSet{
		UserScope: uint32(entity.User.Scope), User: []byte(entity.User.Name),
		ClientScope: uint32(entity.Client.Scope), ClientId: []byte(entity.Client.Name),
		FetchRate: rates[quota.Fetch], ProduceRate: rates[quota.Produce],
	}}}
}

func (d *draft) setQuota(set *record.QuotaSet) error {
	if max(set.GetUserScope(), set.GetClientScope()) > uint32(quota.Named) || min(set.GetFetchRate(), set.GetProduceRate()) < 0 {
		return errors.New("its quota is out of range")
	}
	d.image.quotas = d.image.quotas.With(quota.Entity{
		User:   quota.Part{Scope: quota.Scope(set.GetUserScope()), Name: string(set.GetUser())},
		Client: quota.Part{Scope: quota.Scope(set.GetClientScope()), Name: string(set.GetClientId())},
	}, quota.Rates{quota.Fetch: set.GetFetchRate(), quota.Produce: set.GetProduceRate()})
	return nil
}
