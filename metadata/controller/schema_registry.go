package controller

import (
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// errSchemasTopicDeletion refuses to delete the schema registry's topic. The registry would start
// again at id 1, and the schema ids in stored records would then refer to the wrong schemas.
var errSchemasTopicDeletion = errcode.New(errcode.InvalidRequest,
	"%s holds the schema registry and cannot be deleted: delete subjects through the registry's API", metadata.SchemasTopic)

// checkSchemaConfigs refuses a topic's configs if they would make the schema registry lose records,
// or ask for validation that nothing would perform.
func (c *machine) checkSchemaConfigs(name string, overrides map[string]string) error {
	if name == metadata.SchemasTopic && overrides["cleanup.policy"] != "compact" {
		return errcode.New(errcode.InvalidConfig, "%s holds the schema registry, so its cleanup.policy must be compact", name)
	}
	switch {
	case !c.static.Topic(overrides).Schemas.IsOn():
	case !c.static.HasSchemaRegistry():
		return errcode.New(errcode.InvalidConfig,
			"schema validation needs the schema registry, which this broker does not have: use the minnow command, or package minnowtest/schemaregistry in a Go test")
	case c.image.FormatLevel() < metadata.SchemaRegistryLevel:
		return errcode.New(errcode.InvalidConfig, "schema validation cannot be turned on until every node of the cluster is upgraded")
	}
	return nil
}
