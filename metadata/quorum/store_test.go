package quorum

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entries(term, first, last uint64) []*raftpb.Entry {
	var made []*raftpb.Entry
	for index := first; index <= last; index++ {
		made = append(made, &raftpb.Entry{Term: new(term), Index: new(index), Data: fmt.Appendf(nil, "%d/%d", term, index)})
	}
	return made
}

func hardState(term, commit uint64) *raftpb.HardState {
	return &raftpb.HardState{Term: new(term), Vote: new(uint64(testID)), Commit: new(commit)}
}

func snapshotAt(index uint64, dataBytes int) *raftpb.Snapshot {
	return snapshotOf(testID, index, bytes.Repeat([]byte{byte(index)}, dataBytes))
}

func snapshotOf(voter, index uint64, application []byte) *raftpb.Snapshot {
	snapshot, err := membership{quorumID: 1, members: []Member{{RaftID: voter, Voter: true}}}.snapshot(1, index, application)
	if err != nil {
		panic(err)
	}
	return snapshot
}

func sameState(a, b State) bool {
	return proto.Equal(a.HardState, b.HardState) && proto.Equal(a.Snapshot, b.Snapshot) &&
		slices.EqualFunc(a.Entries, b.Entries, func(a, b *raftpb.Entry) bool { return proto.Equal(a, b) })
}

func wantState(t *testing.T, store Store, want State) {
	t.Helper()
	got, err := store.Load()
	must(t, err)
	if !sameState(got, want) {
		t.Fatalf("loaded\n%v\nwant\n%v", got, want)
	}
}

// forEachStore runs test on both twins. open closes the store it last returned,
// and opens the same content again.
func forEachStore(t *testing.T, test func(t *testing.T, open func() Store)) {
	t.Run("memory", func(t *testing.T) {
		store := NewMemory()
		test(t, func() Store {
			must(t, store.Close())
			return store
		})
	})
	t.Run("bbolt", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "metadata.db")
		store := NewMemory()
		t.Cleanup(func() { must(t, store.Close()) })
		test(t, func() Store {
			must(t, store.Close())
			store = openUnsynced(t, path)
			return store
		})
	})
}

// openUnsynced spares tests that do not cut the power the wait for the disk.
func openUnsynced(t *testing.T, path string) Store {
	t.Helper()
	store, err := OpenBolt(path, Keys{})
	must(t, err)
	store.(*boltStore).db.NoSync = true
	return store
}

func TestStoreContract(t *testing.T) {
	base := State{HardState: hardState(2, 6), Snapshot: snapshotAt(4, 10), Entries: entries(2, 5, 9)}
	for _, test := range []struct {
		name         string
		change, want State
		refused      bool
	}{
		{name: "an empty change keeps everything", want: base},
		{
			name: "a hard state alone keeps the log", change: State{HardState: hardState(3, 9)},
			want: State{hardState(3, 9), base.Snapshot, base.Entries},
		},
		{
			name: "entries extend the log", change: State{Entries: entries(2, 10, 12)},
			want: State{base.HardState, base.Snapshot, entries(2, 5, 12)},
		},
		{
			name: "entries replace the whole tail", change: State{Entries: entries(3, 7, 7)},
			want: State{base.HardState, base.Snapshot, append(entries(2, 5, 6), entries(3, 7, 7)...)},
		},
		{
			name: "a snapshot drops the log", change: State{Snapshot: snapshotAt(6, 20_000)},
			want: State{base.HardState, snapshotAt(6, 20_000), nil},
		},
		{
			name: "a snapshot keeps the entries that come with it", change: State{Snapshot: snapshotAt(6, 1), Entries: entries(2, 7, 9)},
			want: State{base.HardState, snapshotAt(6, 1), entries(2, 7, 9)},
		},
		{name: "a gap is refused", change: State{HardState: hardState(9, 9), Entries: entries(2, 11, 12)}, want: base, refused: true},
		{name: "entries under the snapshot are refused", change: State{Entries: entries(2, 4, 5)}, want: base, refused: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open func() Store) {
				store := open()
				wantState(t, store, State{})
				must(t, store.Save(base))
				if err := store.Save(test.change); (err != nil) != test.refused {
					t.Fatalf("Save returned %v", err)
				}
				wantState(t, store, test.want)
				store = open()
				wantState(t, store, test.want)
				must(t, store.Close())
			})
		})
	}
}

// This also shows that the check of the file's structure passes every tree
// that bbolt makes as it splits, merges and frees pages.
func TestStoresAgreeOnRandomChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := filepath.Join(t.TempDir(), "metadata.db")
	disk, memory := openUnsynced(t, path), NewMemory()
	var log span
	for term := uint64(1); term <= 200; term++ {
		change := State{HardState: hardState(term, log.snapshot)}
		first := log.last + 1
		switch random.IntN(20) {
		case 0:
			change.Snapshot = snapshotAt(log.last+1, random.IntN(50_000))
			first++
		case 1, 2, 3:
			first = log.snapshot + 1 + random.Uint64N(log.last-log.snapshot+1)
		}
		change.Entries = entries(term, first, first+random.Uint64N(40))
		for _, entry := range change.Entries {
			entry.Data = make([]byte, 1+random.IntN(1<<random.IntN(14)))
		}
		var err error
		log, err = log.after(change)
		must(t, err)
		must(t, memory.Save(change))
		must(t, disk.Save(change))
		if term%4 == 0 {
			must(t, disk.Close())
			disk = openUnsynced(t, path)
			want, err := memory.Load()
			must(t, err)
			wantState(t, disk, want)
		}
	}
	must(t, disk.Close())
}
