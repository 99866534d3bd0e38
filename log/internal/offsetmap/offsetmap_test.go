package offsetmap

import (
	"fmt"
	"testing"
	"unsafe"
)

func TestKeyMapGrowsWithItsKeysUpToItsBudget(t *testing.T) {
	equal(t, "entry size", unsafe.Sizeof(keyEntry{}), keyEntryBytes)
	var keys Map
	for range 2 {
		keys.Reset(5*keyChunkBytes + 100)
		count := int64(0)
		for ; keys.Put(fmt.Append(nil, count), 1<<40+count); count++ {
		}
		equal(t, "keys", count, 5*keyChunkEntries)
		equal(t, "chunks", len(keys.chunks), 5)
		for i := range count {
			if key := fmt.Append(nil, i); !keys.Supersedes(key, 1<<40+i-1) || keys.Supersedes(key, 1<<40+i) {
				t.Fatalf("key %d has the wrong offset", i)
			}
		}
		equal(t, "a known key fits a full map", keys.Put([]byte("0"), 1<<40+count), true)
		equal(t, "an offset beyond 32 bits fits", keys.Put([]byte("0"), 1<<40+1<<32), false)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
