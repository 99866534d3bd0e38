package admin

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker"
)

// The operations that have a command are tested through it, in package clientcmd.

func TestPositionsAreUnderstoodOrRefused(t *testing.T) {
	now := time.UnixMilli(1_000_000_000)
	for position, want := range map[Position]parsedPosition{
		"earliest":                    {},
		"latest":                      {beforeEnd: new(int64(0))},
		"0":                           {offset: new(int64(0))},
		"-10":                         {beforeEnd: new(int64(10))},
		"0:42,1:17":                   {offsets: map[int32]int64{0: 42, 1: 17}},
		"@5":                          {timestamp: new(int64(5))},
		"1970-01-01T01:00:01+01:00":   {timestamp: new(int64(1000))},
		"1970-01-01 00:01Z":           {timestamp: new(int64(60_000))},
		"1970-01-01T00:00:00.25+0000": {timestamp: new(int64(250))},
		"1m":                          {timestamp: new(int64(999_940_000))},
		"1d":                          {timestamp: new(int64(913_600_000))},
		"2 days ago":                  {timestamp: new(int64(827_200_000))},
		"9999d":                       {timestamp: new(int64(0))},
	} {
		if got, err := position.parse(now); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", position, got, err)
		}
	}
	for _, position := range []Position{"end", "+5", "--5", "@-5", "-", "0:1,0:2", "0:-1", "1.5", "99999999999999999999", "2030-01-02", "2030-01-02T15:04:05"} {
		if err := position.Check(); KindOf(err) != Invalid {
			t.Errorf("%s: got %v", position, err)
		}
	}
}

// withRecords returns a client of a broker whose topic "t" has three partitions.
func withRecords(t *testing.T, records []NewRecord) *Client {
	t.Helper()
	server, err := broker.Start(t.Context(), broker.Config{Settings: map[string]string{
		"minnow.listen": "127.0.0.1:0", "minnow.ephemeral": "true", "minnow.topics": "t:3", "log.retention.ms": "-1",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	client, err := New(kgo.SeedBrokers(server.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	if _, err := client.Produce(t.Context(), "t", records, ProduceOptions{}); err != nil {
		t.Fatal(err)
	}
	return client
}

func allPages(t *testing.T, client *Client, query PageQuery) (records []Record, pages int) {
	t.Helper()
	for more := true; more; pages++ {
		page, err := client.Records(t.Context(), query)
		if err != nil || len(page.Records) > query.Limit || pages > 1000 {
			t.Fatalf("page %d of %+v has %d records, %v", pages, query, len(page.Records), err)
		}
		records, query.From, more = append(records, page.Records...), page.Next, page.More
	}
	return records, pages
}

func TestPagesGiveEachRecordOnceWhateverTheTimestamps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var records []NewRecord
	for i := range 200 {
		records = append(records, NewRecord{Partition: new(random.Int32N(3)), Timestamp: new(random.Int64N(50)), Value: new(fmt.Sprintf("%03d Tag%d", i, i%10))})
	}
	client := withRecords(t, records)
	for search, want := range map[string]int{"": 200, "tAG7": 20, "absent": 0} {
		for _, backward := range []bool{false, true} {
			got, _ := allPages(t, client, PageQuery{Selection: Selection{Topic: "t", Search: search}, Backward: backward, Limit: 7})
			if backward {
				slices.Reverse(got)
			}
			next := make(map[int32]int64)
			for _, record := range got {
				if record.Offset < next[record.Partition] {
					t.Fatalf("search %q, backward %v: %+v repeats or is out of order", search, backward, record)
				}
				next[record.Partition] = record.Offset + 1
			}
			if len(got) != want {
				t.Errorf("search %q, backward %v: got %d records, want %d", search, backward, len(got), want)
			}
		}
	}
}

func TestPagesMergeByTimeAndLeadBack(t *testing.T) {
	var records []NewRecord
	for i := range int64(10) {
		records = append(records, NewRecord{Partition: new(int32(i % 3)), Timestamp: &i, Value: new(fmt.Sprint(i))})
	}
	client := withRecords(t, records)
	read := func(from Position, backward bool, want string) Page {
		t.Helper()
		page, err := client.Records(t.Context(), PageQuery{Selection: Selection{Topic: "t", From: from}, Backward: backward, Limit: 4})
		var got string
		for _, record := range page.Records {
			got += *record.Value
		}
		if err != nil || got != want {
			t.Fatalf("from %q: got %q, %v; want %q", from, got, err, want)
		}
		return page
	}
	older := read(read("", true, "9876").Next, true, "5432")
	read(older.Previous, false, "6789")
	read("@3", false, "3456")
}

func TestAPageOfLargeRecordsIsCutShort(t *testing.T) {
	client := withRecords(t, slices.Repeat([]NewRecord{{Key: new("k"), Value: new(strings.Repeat("x", 900<<10))}}, 6))
	for _, backward := range []bool{false, true} {
		if got, pages := allPages(t, client, PageQuery{Selection: Selection{Topic: "t"}, Backward: backward, Limit: 50}); len(got) != 6 || pages != 2 {
			t.Errorf("backward %v: %d records in %d pages", backward, len(got), pages)
		}
	}
}
