package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// hookedStore lets a test stand between the node and its transactions.
type hookedStore struct {
	quorum.Store
	save func(quorum.State) error
}

func (h *hookedStore) Save(change quorum.State) error {
	if h.save != nil {
		return h.save(change)
	}
	return h.Store.Save(change)
}

// hold stalls transactions until release is called.
func (h *hookedStore) hold() (release func()) {
	gate := make(chan struct{})
	h.save = func(change quorum.State) error {
		<-gate
		return h.Store.Save(change)
	}
	return func() { close(gate) }
}

func optionsOn(t *testing.T, store quorum.Store, settings ...string) Options {
	return Options{Settings: settingsOf(t, settings...), RaftID: 7, Store: store}
}

// startRegistered returns a node on which broker 1 has registered.
func startRegistered(t *testing.T, options Options) *Service {
	t.Helper()
	node, err := Start(t.Context(), options)
	noError(t, err)
	t.Cleanup(func() { noError(t, node.Close()) })
	_, err = node.Register(t.Context(), metadata.Broker{ID: 1}, LastRun{})
	noError(t, err)
	return node
}

func createOn(ctx context.Context, node *Service, name string) (kmsg.CreateTopicsResponseTopic, error) {
	response, err := node.Do(ctx, creating(name, 2, 1))
	if err != nil {
		return kmsg.CreateTopicsResponseTopic{}, err
	}
	return response.(*kmsg.CreateTopicsResponse).Topics[0], nil
}

func TestRestartOnDiskKeepsEverythingAndRaisesEpochs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata.db")
	open := func() quorum.Store {
		store, err := quorum.OpenBolt(path, quorum.Keys{})
		noError(t, err)
		return store
	}
	first := startRegistered(t, optionsOn(t, open()))
	created, err := createOn(t.Context(), first, "a")
	noError(t, err)
	noError(t, first.Close())

	second := startRegistered(t, optionsOn(t, open()))
	before, after := first.Image(), second.Image()
	if len(after.ClusterID()) != 22 || after.ClusterID() != before.ClusterID() || after.Broker(1).Epoch <= before.Broker(1).Epoch {
		t.Errorf("went from\n%s\nto\n%s", dump(before), dump(after))
	}
	if topic := after.TopicByID(created.TopicID); topic == nil || topic.Partitions[1].LeaderEpoch != 1 {
		t.Errorf("the topic is %+v", topic)
	}
	noError(t, second.Close())

	file, err := os.ReadFile(path)
	noError(t, err)
	noError(t, os.WriteFile(path, bytes.ReplaceAll(file, []byte(after.ClusterID()), make([]byte, 22)), 0o600))
	if _, err := Start(t.Context(), optionsOn(t, open())); !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), path) {
		t.Errorf("starting on a damaged file: %v", err)
	}
	noError(t, open().Close())
}

func TestAnotherClustersDataStopsStartUpUntouched(t *testing.T) {
	const ours, theirs = "MinnowMinnowMinnowMinA", "TheirsTheirsTheirsTheA"
	store := &hookedStore{Store: quorum.NewMemory()}
	for _, setting := range []string{"minnow.cluster.id=" + ours, "minnow.cluster.id=" + ours, "node.id=1"} {
		node := startRegistered(t, optionsOn(t, store, setting))
		if id := node.Image().ClusterID(); id != ours {
			t.Errorf("with the setting %q the cluster id is %q", setting, id)
		}
		noError(t, node.Close())
	}
	store.save = func(quorum.State) error { return errors.New("the store was written") }
	_, err := Start(t.Context(), optionsOn(t, store, "minnow.cluster.id="+theirs))
	if err == nil || !strings.Contains(err.Error(), ours) || !strings.Contains(err.Error(), theirs) {
		t.Errorf("got %v", err)
	}
}

func TestRestartIsTwoTransactionsAndIdlingNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &hookedStore{Store: quorum.NewMemory()}
		noError(t, startRegistered(t, optionsOn(t, store)).Close())
		saves := 0
		store.save = func(change quorum.State) error {
			saves++
			return store.Store.Save(change)
		}
		startRegistered(t, optionsOn(t, store))
		<-time.After(24 * time.Hour)
		if saves != 2 {
			t.Errorf("%d transactions, want the election and the registration", saves)
		}
	})
}

func TestNothingIsSeenOrAnsweredBeforeItsCommitIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &hookedStore{Store: quorum.NewMemory()}
		options := optionsOn(t, store)
		announcements := make(chan metadata.Change)
		options.OnCommit = func(_ *metadata.Image, change metadata.Change) {
			if len(change.Topics) > 0 {
				announcements <- change
			}
		}
		node := startRegistered(t, options)
		release := store.hold()
		// The second request is refused for a topic that is not committed yet.
		answers := make(chan kmsg.CreateTopicsResponseTopic, 2)
		for range 2 {
			go func() {
				answer, _ := createOn(t.Context(), node, "a")
				answers <- answer
			}()
		}
		synctest.Wait()
		if len(answers) > 0 || node.Image().Topic("a") != nil {
			t.Error("the topic got out before it was saved")
		}
		release()
		synctest.Wait()
		if len(answers) > 0 {
			t.Error("a request was answered before OnCommit returned")
		}
		change, one, other := <-announcements, <-answers, <-answers
		if one.ErrorCode != errcode.None {
			one, other = other, one
		}
		if other.ErrorCode != errcode.TopicAlreadyExists || !slices.Equal(change.Topics, []protocol.TopicID{one.TopicID}) {
			t.Errorf("announced %+v, and answered %d and %d", change, one.ErrorCode, other.ErrorCode)
		}
	})
}

func TestTimeoutFailsOnlyTheReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &hookedStore{Store: quorum.NewMemory()}
		node := startRegistered(t, optionsOn(t, store))
		release := store.hold()
		if _, err := createOn(t.Context(), node, "a"); errcode.Of(err) != errcode.RequestTimedOut {
			t.Errorf("got %v", err)
		}
		// A controller that loads now must wait for the topic, or it would create it again.
		loaded := make(chan *metadata.Topic)
		go func() {
			_, _ = node.terms.current.Load().Replay(func(coord.Record) error { return nil })
			loaded <- node.Image().Topic("a")
		}()
		synctest.Wait()
		release()
		if <-loaded == nil {
			t.Error("the topic is missing after the load")
		}
	})
}

func TestStoreFailureIsFinal(t *testing.T) {
	store := &hookedStore{Store: quorum.NewMemory()}
	node := startRegistered(t, optionsOn(t, store))
	full := errors.New("no space left")
	store.save = func(quorum.State) error {
		store.save = nil
		return full
	}
	for _, name := range []string{"a", "b"} {
		if _, err := createOn(t.Context(), node, name); errcode.Of(err) != errcode.NotController || node.Image().Topic(name) != nil {
			t.Errorf("creating %q: %v", name, err)
		}
	}
	if err := <-node.Failed(); !errors.Is(err, full) {
		t.Errorf("failed with %v", err)
	}
}

func TestConcurrentCallersNeverShareAnID(t *testing.T) {
	node := startRegistered(t, optionsOn(t, quorum.NewMemory()))
	var given sync.Map
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for round := range 50 {
				first, count, err := node.AllocateProducerIDs(t.Context())
				created, createErr := createOn(t.Context(), node, fmt.Sprint(caller, "-", round))
				if err != nil || createErr != nil || count != producerIDBlock || first%producerIDBlock != 0 {
					t.Errorf("block of %d at %d: %v, %v", count, first, err, createErr)
				}
				for _, id := range []any{first, created.TopicID} {
					if _, taken := given.LoadOrStore(id, true); taken {
						t.Errorf("id %v was given twice", id)
					}
				}
				if node.Image().TopicByID(created.TopicID) == nil {
					t.Errorf("topic %q is acknowledged but not in the image", created.Topic)
				}
			}
		})
	}
	callers.Wait()
}

func TestCappedReplicationIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		options := optionsOn(t, quorum.NewMemory())
		options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		_, err := startRegistered(t, options).Do(t.Context(), creating("orders", 1, 3))
		noError(t, err)
		synctest.Wait()
		if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "topic=orders requested=3 granted=1") {
			t.Errorf("the log is %q", text)
		}
	})
}

func TestWhatCannotBeDoneIsRefusedAndHarmsNothing(t *testing.T) {
	node := startRegistered(t, optionsOn(t, quorum.NewMemory()))
	if _, err := node.Do(t.Context(), kmsg.NewPtrFetchRequest()); errcode.Of(err) != errcode.InvalidRequest {
		t.Errorf("a request that is not the controller's: %v", err)
	}
	if _, err := node.Register(t.Context(), metadata.Broker{ID: 2, Rack: "\xff"}, LastRun{}); errcode.Of(err) != errcode.InvalidRequest {
		t.Errorf("a rack that is not text: %v", err)
	}
	_, err := createOn(t.Context(), node, "a")
	noError(t, err)
	noError(t, node.Close())
	if _, _, err := node.AllocateProducerIDs(t.Context()); errcode.Of(err) != errcode.NotController || len(node.Failed()) > 0 {
		t.Errorf("after Close: %v, and %d failures", err, len(node.Failed()))
	}
}
