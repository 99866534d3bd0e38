package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Tag returns the value of a tagged field (KIP-482) that kmsg has no name for.
func Tag(tags *kmsg.Tags, wanted uint32) (value []byte, found bool) {
	tags.Each(func(tag uint32, field []byte) {
		if tag == wanted {
			value, found = field, true
		}
	})
	return value, found
}

// Int64Tag is Tag for a field that holds an int64. A field of another size counts as absent.
func Int64Tag(tags *kmsg.Tags, wanted uint32) (value int64, found bool) {
	if field, _ := Tag(tags, wanted); len(field) == 8 {
		return int64(binary.BigEndian.Uint64(field)), true
	}
	return 0, false
}
