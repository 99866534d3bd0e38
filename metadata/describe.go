package metadata

import (
	"encoding/hex"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/internal/record"
)

// hidden replaces a secret in a Description.
const hidden = "[hidden]"

// Description is a human-readable form of a record. Its field names are those of record.proto,
// in camelCase.
type Description struct {
	Kind   string         `json:"kind"`
	Fields map[string]any `json:"fields"`
}

// Describe returns the records that would rebuild the image, without their secrets.
func (i *Image) Describe() []Description {
	var descriptions []Description
	for _, r := range snapshotRecords(i) {
		descriptions = append(descriptions, describeRecord(r))
	}
	return descriptions
}

// DescribeProposal returns the records of one entry of the log, without their secrets.
func DescribeProposal(proposal []byte) ([]Description, error) {
	var batch record.Batch
	err := proto.Unmarshal(proposal, &batch)
	descriptions := []Description{}
	for _, encoded := range batch.GetRecords() {
		var r record.Record
		if err == nil {
			err = proto.Unmarshal(encoded, &r)
		}
		descriptions = append(descriptions, describeRecord(&r))
	}
	if err != nil {
		return nil, applyError("an entry of the metadata log", err)
	}
	return descriptions, nil
}

func describeRecord(r *record.Record) Description {
	message := r.ProtoReflect()
	kind := message.WhichOneof(message.Descriptor().Oneofs().Get(0))
	if kind == nil {
		return Description{Kind: "Unknown", Fields: map[string]any{}}
	}
	description := Description{Kind: string(kind.Message().Name()), Fields: describeMessage(message.Get(kind).Message())}
	if set := r.GetBrokerConfigsSet(); set != nil {
		configs := description.Fields["configs"].(map[string]any)
		for name := range configs {
			if config.MayBeSecret(name) {
				configs[name] = hidden
			}
		}
	}
	if set := r.GetAclSet(); set != nil {
		description.Fields["resourceType"] = kmsg.ACLResourceType(set.GetResourceType()).String()
		description.Fields["patternType"] = kmsg.ACLResourcePatternType(set.GetPatternType()).String()
		description.Fields["operation"] = kmsg.ACLOperation(set.GetOperation()).String()
		description.Fields["permission"] = kmsg.ACLPermissionType(set.GetPermission()).String()
	}
	return description
}

func describeMessage(message protoreflect.Message) map[string]any {
	described, fields := make(map[string]any), message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch name, value := field.JSONName(), message.Get(field); {
		case name == "configs":
			configs := make(map[string]any)
			for j := range value.List().Len() {
				entry := value.List().Get(j).Message().Interface().(*record.Config)
				configs[string(entry.GetName())] = string(entry.GetValue())
			}
			described[name] = configs
		case field.IsList() && value.List().Len() > 0:
			list := make([]any, value.List().Len())
			for j := range list {
				list[j] = describeValue(field, value.List().Get(j))
			}
			described[name] = list
		case field.IsMap():
			entries := make(map[string]any)
			for key, entry := range value.Map().Range {
				entries[key.String()] = describeValue(field.MapValue(), entry)
			}
			described[name] = entries
		case !field.IsList():
			described[name] = describeValue(field, value)
		}
	}
	return described
}

func describeValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch name := field.Name(); {
	case field.Kind() == protoreflect.MessageKind:
		return describeMessage(value.Message())
	case field.Kind() != protoreflect.BytesKind:
		return value.Interface()
	case name == "secret" || name == "salt" || name == "stored_key" || name == "server_key":
		return hidden
	case name == "topic_id" || name == "directory_id" || name == "id" && strings.HasPrefix(string(field.Parent().Name()), "Topic"):
		// Hexadecimal, as in the names of partition directories.
		return hex.EncodeToString(value.Bytes())
	}
	return string(value.Bytes())
}
