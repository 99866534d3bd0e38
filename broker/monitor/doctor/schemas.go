package doctor

import (
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
)

// UnknownSchema is a record that names a schema which the schema registry does not have.
type UnknownSchema struct {
	Topic     string
	Partition int32
	Offset    int64
	// Part is "key" or "value".
	Part string
	// ID is a number or a GUID.
	ID string
}

func (b Broker) unknownSchemas(now time.Time) (found []report.Finding) {
	for _, unknown := range b.UnknownSchemas {
		found = append(found, report.Finding{
			Kind: report.UnknownSchema, Severity: report.SeverityWarning, Time: now, Topic: unknown.Topic,
			Title: fmt.Sprintf("Topic %q has records with a schema that the schema registry does not have.", unknown.Topic),
			Evidence: fmt.Sprintf("The %s at offset %d of partition %d names the schema %s. Consumers that use this registry cannot decode it.",
				unknown.Part, unknown.Offset, unknown.Partition, unknown.ID),
			Remedy: "If the producer uses another registry, point its schema.registry.url at this one, or copy the schemas with `minnow schema copy`. " +
				"If the schema was deleted permanently or the registry was reset, restart the producer, which still has the old id.",
		})
	}
	return found
}
