package api

import (
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// checkExtensions makes the checks that Kafka does not have, on a batch that has passed Kafka's. There
// is one: if the topic has schema validation on, every record must have a registered schema.
func (p *produce) checkExtensions(b *produceBatch, valid batch.Batch) error {
	rules, workspace := &b.replica.Config().Schemas, &p.budget.Workspace
	if !rules.IsOn() {
		return nil
	}
	if p.server.Schemas == nil {
		return errcode.New(errcode.InvalidRecord, "topic %s has schema validation on, and this broker has no schema registry", b.topic.Name)
	}
	if valid.Codec() != batch.Uncompressed {
		if err := workspace.AcquireForScan(valid); err != nil {
			return err
		}
		defer workspace.Release()
	}
	return p.server.Schemas.CheckRecords(workspace.Context, b.topic.Name, rules, valid)
}
