//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestTheTableGivesMediansSpreadsAndRatiosThatRiseWithMerit(t *testing.T) {
	r := results{
		{bulkProduce, minnow}: {1000, 1200, 1100}, {bulkProduce, kafka}: {550},
		{firstMetadata, minnow}: {10, 20}, {firstMetadata, kafka}: {4500},
	}
	for _, want := range []string{
		"| Bulk produce, MB/s | 1,100 ±9% | 550 ±0% |  |  | 2× |  |",
		"| Launch to first Metadata reply, ms | 15 ±33% | 4,500 ±0% |  |  | 300× |  |",
	} {
		if table := r.table(); !strings.Contains(table, want) || strings.Count(table, "\n") != 4 {
			t.Errorf("want %q in\n%s", want, table)
		}
	}
}
