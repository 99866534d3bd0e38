package quorum

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// version is a file after one transaction.
type version struct {
	bytes []byte
	state State
}

// versions returns a file after its creation, and after each of a mix of transactions.
func versions(t *testing.T) (all []version) {
	path := filepath.Join(t.TempDir(), "metadata.db")
	store := openUnsynced(t, path)
	for _, change := range []State{
		{HardState: hardState(1, 1), Snapshot: snapshotAt(1, 10), Entries: entries(1, 2, 50)},
		{HardState: hardState(2, 50)},
		{HardState: hardState(2, 50), Snapshot: snapshotAt(50, 5000)},
		{Entries: entries(2, 51, 200)},
		{Entries: entries(2, 201, 201)},
		{HardState: hardState(3, 50), Entries: entries(3, 190, 191)},
		{HardState: hardState(4, 191)},
		{},
	} {
		data, err := os.ReadFile(path)
		must(t, err)
		state, err := store.Load()
		must(t, err)
		all = append(all, version{data, state})
		must(t, store.Save(change))
	}
	must(t, store.Close())
	return all
}

func garbled(data []byte, pages ...int) []byte {
	data = slices.Clone(data)
	for _, page := range pages {
		_, _ = rand.NewChaCha8([32]byte{byte(page)}).Read(data[page*pageBytes:][:512])
	}
	return data
}

func writeCopy(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "metadata.db")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// A newer page that a power cut has torn looks the same as one that was garbled later.
func TestEitherGarbledMetaPageLosesNothing(t *testing.T) {
	for number, v := range versions(t) {
		for page := range 2 {
			damaged := garbled(v.bytes, page)
			path := writeCopy(t, damaged)
			read, err := ReadBolt(path, Keys{})
			if after, _ := os.ReadFile(path); err != nil || !read.MetaPageDamaged || !bytes.Equal(after, damaged) {
				t.Fatalf("version %d, page %d: reading gave %v, or changed the file", number, page, err)
			}
			store := openUnsynced(t, path)
			wantState(t, store, v.state)
			must(t, store.Close())
			if read, err = ReadBolt(path, Keys{}); err != nil || read.MetaPageDamaged {
				t.Fatalf("version %d, page %d: the file was not repaired: %v", number, page, err)
			}
		}
	}
}

func TestAGarbledNewerMetaPageAndAnyOtherPageNeverTakeBackATransaction(t *testing.T) {
	refused := 0
	for number, v := range versions(t)[1:] {
		meta, _, err := newestMeta(v.bytes)
		must(t, err)
		newer := int(uint64At(meta, metaTransactionAt) % 2)
		for other := range int(uint64At(meta, metaPagesAt)) {
			state, err := new(boltStore).check(garbled(v.bytes, newer, other))
			if errors.Is(err, vfs.ErrCorrupt) {
				refused++
			} else if err != nil || !sameState(*state, v.state) {
				t.Errorf("version %d with page %d garbled too has another state; error: %v", number+1, other, err)
			}
		}
	}
	if refused == 0 {
		t.Error("nothing was refused")
	}
}

func TestOnlyProvenDamageIsCalledCorruption(t *testing.T) {
	node, _ := start(t, NewMemory())
	node.step(func(*raftLoop) error { panic("a bug") })
	<-node.Done()
	if node.Err() == nil || errors.Is(node.Err(), vfs.ErrCorrupt) || strings.Contains(node.Err().Error(), "wipe") {
		t.Errorf("a panic in the Raft loop stopped the node with %v", node.Err())
	}
	if err := recoverPanics(func() error { panic("a bug") }); err == nil || errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("a panic in bbolt gave %v", err)
	}
}
