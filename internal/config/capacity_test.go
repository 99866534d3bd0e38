package config

import (
	"strings"
	"testing"
)

func TestSizesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "67108864": 64 << 20, "67108864 B": 64 << 20, "64MiB": 64 << 20, " 64 mib ": 64 << 20, "64Mi": 64 << 20, "64m": 64 << 20,
		"64MB": 64e6, "1.5G": 3 << 29, "2 GB": 2e9, "1T": 1 << 40, "65536KiB": 64 << 20,
	} {
		settings, err := Resolve(Layer{Values: map[string]string{string(DiskBudget): text}})
		if err != nil || DiskBudget.Get(settings) != want {
			t.Errorf("%q: want %d, got %v", text, want, err)
		}
	}
	for text, want := range map[string]string{
		"": "a size such as", "MiB": "a size such as", "64 meg": "a size such as", "1,5G": "a size such as", "-1G": "a size such as",
		"1e9M": "a size such as", "80%": "a size such as", "99999999T": "a size such as", "64": "at least 16MiB", "-1": "at least 16MiB",
	} {
		if _, err := Resolve(Layer{Values: map[string]string{string(DiskBudget): text}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestLimitsLowerOnlyTheDefaultsThatWouldNotFit(t *testing.T) {
	settings, err := Resolve(Layer{Values: map[string]string{
		string(Profile): "edge", string(DiskBudget): "128MiB", string(MemoryLimit): "64MiB", string(ReplicaFetchResponseMaxBytes): "9000000",
	}})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ got, want int64 }{
		"segments":             {settings.Topic(nil).SegmentBytes, 4 << 20},
		"already small":        {int64(OffsetsTopicSegmentBytes.Get(settings)), 1 << 20},
		"requests":             {RequestMemoryBytes.Get(settings), 4 << 20},
		"set by hand":          {int64(ReplicaFetchResponseMaxBytes.Get(settings)), 9000000},
		"decompressed records": {int64(settings.Topic(nil).Batch.MaxRecordBytes), 4 << 20},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %d, want %d", name, c.got, c.want)
		}
	}
	for name, want := range map[string]string{
		"log.segment.bytes": string(DiskBudget), string(RequestMemoryBytes): string(MemoryLimit), string(OffsetsTopicSegmentBytes): "profile edge",
	} {
		if got := settings.SourceOf(name); got != want {
			t.Errorf("%s is said to come from %s, not %s", name, got, want)
		}
	}
}
