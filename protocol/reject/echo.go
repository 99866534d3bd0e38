package reject

import "reflect"

// Echo returns a response, or one entry of a response, that refuses the matching request or entry
// of a request. The result lists the same topics and partitions as asked does, and has code and
// message in each place that it has for them. Its other fields have the protocol's defaults.
func Echo[Result any](asked any, code int16, message *string) (result Result) {
	echo(reflect.ValueOf(&result).Elem(), reflect.Indirect(reflect.ValueOf(asked)), code, message)
	return result
}

func echo(result, asked reflect.Value, code int16, message *string) {
	setDefaults(result)
	for about, field := range result.Fields() {
		switch about.Name {
		case "ErrorCode":
			field.SetInt(int64(code))
		case "ErrorMessage":
			field.Set(reflect.ValueOf(message))
		case "Partition":
			field.SetInt(int64(indexOf(asked)))
		case "Topic", "TopicID", "ResourceType", "ResourceName", "ProducerID":
			copyFields(result, asked, about.Name)
		case "Topics", "Partitions", "Resources", "Markers":
			if entries := asked.FieldByName(about.Name); entries.IsValid() {
				for _, entry := range entries.Seq2() {
					echo(grow(field), entry, code, message)
				}
			}
		}
	}
}
