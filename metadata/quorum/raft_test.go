package quorum

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/internal/wire"
)

const testID = 0xA11CE

// list is an Application that keeps every proposal.
type list struct {
	items      []string
	extraBytes int
	err        error
}

func (l *list) Restore(snapshot []byte) error {
	l.items = strings.Split(string(snapshot), ",")
	return l.err
}

func (l *list) Apply(_ uint64, proposals [][]byte) (int, error) {
	for _, data := range proposals {
		l.items = append(l.items, string(data))
	}
	return l.extraBytes, l.err
}

func (l *list) Snapshot() ([]byte, error) { return []byte(strings.Join(l.items, ",")), nil }

func (l *list) ClusterID() string { return "" }

func (l *list) Serve(context.Context, *wire.Call) *wire.Answer { return &wire.Answer{} }

// watchedStore counts transactions, and can hold or fail them.
type watchedStore struct {
	Store
	saves, snapshots int
	gate             chan struct{}
	err              error
}

func (w *watchedStore) Save(change State) error {
	if w.gate != nil {
		<-w.gate
	}
	w.saves++
	if change.Snapshot != nil {
		w.snapshots++
	}
	if w.err != nil {
		return w.err
	}
	return w.Store.Save(change)
}

func options(store Store, application Application) Options {
	return Options{
		Self: Member{RaftID: testID}, Store: store, Application: application,
		ElectionTimeout: time.Second, Logger: slog.New(slog.DiscardHandler),
	}
}

func lead(t *testing.T, node *Raft) {
	t.Helper()
	must(t, node.Start(t.Context()))
	_, err := node.Await(t.Context(), func(s Status) bool { return s.Leading })
	must(t, err)
}

func termOf(node *Raft) uint64 {
	status, _ := node.Watch()
	return status.Term
}

func start(t *testing.T, store Store) (*Raft, *list) {
	t.Helper()
	application := &list{}
	node, err := Open(options(store, application))
	must(t, err)
	t.Cleanup(func() { must(t, node.Close()) })
	lead(t, node)
	return node, application
}

func propose(t *testing.T, node *Raft, items ...string) {
	t.Helper()
	for _, item := range items {
		must(t, node.Propose(termOf(node), []byte(item)))
		synctest.Wait()
	}
}

func wantItems(t *testing.T, application *list, want ...string) {
	t.Helper()
	if !slices.Equal(application.items, want) {
		t.Fatalf("applied %q, want %q", application.items, want)
	}
}

func TestStartIsOneTransactionAndIdlingNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: NewMemory()}
		for starts := 1; starts <= 3; starts++ {
			began := time.Now()
			node, _ := start(t, store)
			if waited := time.Since(began); waited != 0 {
				t.Errorf("the election waited %v on the clock", waited)
			}
			<-time.After(24 * time.Hour)
			if store.saves != starts || termOf(node) != uint64(starts+1) {
				t.Errorf("after %d starts: %d transactions, term %d", starts, store.saves, termOf(node))
			}
			must(t, node.Close())
		}
	})
}

func TestProposalsThatWaitShareATransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: NewMemory()}
		node, application := start(t, store)
		store.saves, store.gate = 0, make(chan struct{})
		propose(t, node, "a", "b", "c", "d")
		wantItems(t, application)
		close(store.gate)
		synctest.Wait()
		wantItems(t, application, "a", "b", "c", "d")
		if store.saves != 2 {
			t.Errorf("%d transactions, want one for the first proposal and one for the rest", store.saves)
		}
	})
}

func TestQueueBehindAStuckDiskIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: NewMemory()}
		node, _ := start(t, store)
		store.gate, store.err = make(chan struct{}), errors.New("stuck for good")
		defer close(store.gate)
		propose(t, node, "stuck")
		data := make([]byte, 1<<20)
		for range maxUnsavedBytes / len(data) {
			must(t, node.Propose(termOf(node), data))
		}
		if err := node.Propose(termOf(node), data); !errors.Is(err, ErrBusy) {
			t.Errorf("got %v", err)
		}
	})
}

func TestProposalForAnotherTermIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, application := start(t, NewMemory())
		must(t, node.Propose(termOf(node)-1, []byte("stale")))
		propose(t, node, "a")
		wantItems(t, application, "a")
	})
}

func TestSnapshotsBoundTheLog(t *testing.T) {
	forEachStore(t, func(t *testing.T, open func() Store) {
		synctest.Test(t, func(t *testing.T) {
			var want []string
			for range 3 {
				store := open()
				node, application := start(t, store)
				wantItems(t, application, want...)
				for range 400 {
					want = append(want, strconv.Itoa(len(want)))
					propose(t, node, want[len(want)-1])
				}
				state, err := store.Load()
				must(t, err)
				if len(state.Entries) > minLogBytes/entryOverheadBytes {
					t.Errorf("the log has %d entries", len(state.Entries))
				}
				must(t, node.Close())
			}
			_, application := start(t, open())
			wantItems(t, application, want...)
		})
	})
}

func TestSnapshotsGrowRarerWithTheState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: NewMemory()}
		node, _ := start(t, store)
		store.snapshots = 0
		for range 64 {
			propose(t, node, strings.Repeat("x", minLogBytes))
		}
		if store.snapshots != 7 {
			t.Errorf("%d snapshots, want one for each doubling", store.snapshots)
		}
	})
}

func TestCostlyReplayBringsASnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &watchedStore{Store: NewMemory()}
		node, application := start(t, store)
		store.snapshots, application.extraBytes = 0, minLogBytes/2
		propose(t, node, "a", "b")
		if store.snapshots != 1 {
			t.Errorf("%d snapshots", store.snapshots)
		}
	})
}

func TestFailureIsFinal(t *testing.T) {
	broken := errors.New("broken")
	for name, breakIt := range map[string]func(*watchedStore, *list){
		"store":       func(store *watchedStore, _ *list) { store.err = broken },
		"application": func(_ *watchedStore, application *list) { application.err = broken },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &watchedStore{Store: NewMemory()}
				node, application := start(t, store)
				breakIt(store, application)
				propose(t, node, "a")
				<-node.Done()
				if store.err != nil {
					wantItems(t, application)
				}
				store.saves, store.err, application.err = 0, nil, nil
				if err := node.Propose(termOf(node), []byte("b")); !errors.Is(err, ErrStopped) {
					t.Errorf("Propose returned %v", err)
				}
				must(t, node.Close())
				if !errors.Is(node.Err(), broken) || store.saves != 0 {
					t.Errorf("error %v, and %d transactions after it", node.Err(), store.saves)
				}
			})
		})
	}
}

func TestUncommittedTailIsAppliedOnlyAfterTheElection(t *testing.T) {
	store := &watchedStore{Store: NewMemory()}
	must(t, store.Store.Save(State{HardState: hardState(2, 2), Snapshot: snapshotAt(1, 0), Entries: entries(2, 2, 3)}))
	application := &list{}
	node, err := Open(options(store, application))
	must(t, err)
	wantItems(t, application, "2/2")
	if store.saves != 0 {
		t.Error("Open wrote to the store")
	}
	lead(t, node)
	wantItems(t, application, "2/2", "2/3")
	must(t, node.Close())
}

func TestUnusableStateIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		state   State
		corrupt bool
	}{
		"another node's":            {state: State{hardState(1, 1), snapshotOf(testID+1, 1, nil), nil}},
		"committed past its end":    {State{hardState(2, 9), snapshotAt(1, 0), entries(2, 2, 3)}, true},
		"committed behind snapshot": {State{hardState(2, 1), snapshotAt(5, 0), nil}, true},
		"without a snapshot":        {State{hardState(2, 1), nil, entries(2, 1, 3)}, true},
	} {
		store := NewMemory()
		must(t, store.Save(test.state))
		if _, err := Open(options(store, &list{})); err == nil || errors.Is(err, vfs.ErrCorrupt) != test.corrupt {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
