package record

import "google.golang.org/protobuf/proto"

// Encode marshals a message deterministically: equal messages give equal bytes,
// whatever the iteration order of their maps.
func Encode(message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}
