package reject

import "reflect"

// Echo builds the error response for a request, or for one entry of a request. The result lists the
// same topics and partitions as requested does, with code and message in every error field. Its other
// fields have the protocol's defaults.
func Echo[Result any](requested any, code int16, message *string) (result Result) {
	echo(reflect.ValueOf(&result).Elem(), reflect.Indirect(reflect.ValueOf(requested)), code, message)
	return result
}

func echo(result, requested reflect.Value, code int16, message *string) {
	setDefaults(result)
	for definition, field := range result.Fields() {
		switch definition.Name {
		case "ErrorCode":
			field.SetInt(int64(code))
		case "ErrorMessage":
			field.Set(reflect.ValueOf(message))
		case "Partition":
			field.SetInt(int64(indexOf(requested)))
		case "Topic", "TopicID", "ResourceType", "ResourceName", "ProducerID":
			copyFields(result, requested, definition.Name)
		case "Topics", "Partitions", "Resources", "Markers":
			if entries := requested.FieldByName(definition.Name); entries.IsValid() {
				for _, entry := range entries.Seq2() {
					echo(grow(field), entry, code, message)
				}
			}
		}
	}
}
