package uplink

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
)

// withHeaders returns a record's encoded headers, followed by more names and values.
func withHeaders(encoded []byte, added ...[2]string) []byte {
	// The log has checked that headers, if there are any, begin with their count.
	count, countBytes := binary.Varint(encoded)
	headers := append(binary.AppendVarint(nil, count+int64(len(added))), encoded[max(countBytes, 0):]...)
	for _, header := range added {
		headers = kbin.AppendVarintString(kbin.AppendVarintString(headers, header[0]), header[1])
	}
	return headers
}

func hasHeader(encoded []byte, name string) bool {
	reader := kbin.Reader{Src: encoded}
	for count := reader.Varint(); count > 0 && reader.Ok(); count-- {
		if string(reader.VarintBytes()) == name {
			return true
		}
		reader.VarintBytes()
	}
	return false
}
