package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
)

func (c *machine) alterQuotas(request *kmsg.AlterClientQuotasRequest) outcome {
	if len(request.Entries) > maxRequestItems {
		return outcome{err: tooManyItems("quota entities")}
	}
	response, changes := c.image.Quotas().Alter(request)
	decision := outcome{response: response}
	for _, change := range changes {
		decision.records = append(decision.records, metadata.QuotaRecord(change.Entity, change.Rates))
	}
	return decision
}
