package httpapi

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

func TestAPageIsWrittenAsPackageJSONWouldWriteIt(t *testing.T) {
	long := []byte(strings.Repeat("€<\x00\"\u2028a", 5000))
	page := admin.Page{Next: "0:5", Previous: "0:1", More: true, Scanned: 4}
	for _, record := range []*kgo.Record{
		{Topic: "t"},
		{Topic: "t", Partition: 1, Offset: 2, Key: []byte{}, Value: long},
		{Key: []byte{0xff}, Value: []byte{0xfe}, Headers: []kgo.RecordHeader{{}, {Key: "\xff", Value: []byte{0xff}}, {Key: "[]", Value: long}}},
	} {
		page.Records = append(page.Records, admin.RecordOf(record))
	}
	page.Records[1].KeyDecoded = &admin.Decoded{Text: "1"}
	page.Records[1].ValueDecoded = &admin.Decoded{Text: string(long), SchemaID: 1, Subject: "<s>"}
	page.Records[2].ValueDecoded = &admin.Decoded{Error: "why"}
	var got strings.Builder
	w := newRecordWriter(&got)
	w.page(page)
	if want, _ := json.Marshal(page); w.Flush() != nil || got.String() != string(want)+"\n" {
		t.Errorf("got %.500s\nwant %.500s", got.String(), want)
	}
}
