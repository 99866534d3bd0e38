package node

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/vfs/memfs"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// txnCrash is a broker that died while it ended a transaction.
type txnCrash struct {
	files    *memfs.FS
	metadata quorum.Store
	// acknowledged says that the producer was told that EndTxn had succeeded.
	acknowledged bool
}

func (c txnCrash) storageOn(files *memfs.FS) storageOpener {
	return func(settings *config.Settings) (*storage, error) {
		return openStorage(files, "data", c.metadata, settings)
	}
}

// dieAfter kills the process at its next file operation but count.
func dieAfter(files *memfs.FS, count int) (died *atomic.Bool) {
	var seen atomic.Int64
	died = new(atomic.Bool)
	files.Intercept(func(memfs.Op) error {
		if seen.Add(1) > int64(count) {
			files.Kill()
			died.Store(true)
		}
		return nil
	})
	return died
}

// crashWhileEnding reports false if the transaction completed within operations.
func crashWhileEnding(t *testing.T, protocol txnProtocol, commit bool, operations int) (txnCrash, bool) {
	crash := txnCrash{files: memfs.New(), metadata: quorum.NewMemory()}
	b := startBrokerOn(t, crash.storageOn(crash.files), txnSettings()...)
	p := b.newTransactor(protocol)
	p.write(0, "earlier")
	p.commitOffset(1)
	p.finish(true)
	p.write(0, "a")
	p.write(1, "b")
	p.add(2) // In the classic protocol, the marker is this partition's first record.
	p.commitOffset(2)

	died := dieAfter(crash.files, operations)
	crash.acknowledged = p.end(commit) == errcode.None
	eventually(t, "the broker has died or the transaction is complete", func() bool { return died.Load() || p.transactionIsComplete() })
	interrupted := died.Load()
	crash.files.Kill()
	_ = b.Close() // It fails, with its disk gone.
	return crash, interrupted
}

// wantAllOrNothing recovers from files, and returns whether the transaction committed.
func (c txnCrash) wantAllOrNothing(t *testing.T, files *memfs.FS, protocol txnProtocol, commit bool) bool {
	b := startBrokerOn(t, c.storageOn(files), txnSettings()...)
	defer func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}()
	w := b.dial()
	var state string
	eventually(t, "the coordinator has finished what was decided", func() bool {
		state = w.transactionState()
		return state == "Ongoing" || strings.HasPrefix(state, "Complete")
	})
	committed := state == "CompleteCommit"
	if committed && !commit || c.acknowledged && (state == "Ongoing" || committed != commit) {
		t.Fatalf("the transaction is %s after EndTxn with commit %t, acknowledged %t", state, commit, c.acknowledged)
	}
	if state == "Ongoing" {
		b.newTransactor(protocol) // The decision was lost, so it is the next producer's to abort.
	}
	if committed {
		w.wantCommitted("earlier", "a", "b")
		w.wantStableOffset(2)
	} else {
		w.wantCommitted("earlier")
		w.wantStableOffset(1)
	}
	return committed
}

func TestCrashAtEveryStepOfEndingIsAllOrNothing(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, protocol txnProtocol) {
		for _, commit := range []bool{true, false} {
			outcomes := map[bool]bool{}
			for operations, interrupted := 0, true; interrupted && !t.Failed(); operations++ {
				t.Run(fmt.Sprintf("commit %t after %d operations", commit, operations), func(t *testing.T) {
					var crash txnCrash
					crash, interrupted = crashWhileEnding(t, protocol, commit, operations)
					rng := rand.New(rand.NewPCG(uint64(operations), 0))
					for _, files := range []*memfs.FS{
						crash.files.Kill(), crash.files.PowerCut(nil), crash.files.PowerCut(rng), crash.files.PowerCut(rng), crash.again(t, rng),
					} {
						outcomes[crash.wantAllOrNothing(t, files, protocol, commit)] = true
					}
				})
			}
			if !outcomes[false] || outcomes[true] != commit {
				t.Errorf("with commit %t the outcomes were %v", commit, outcomes)
			}
		}
	})
}

// again returns the disk after the killed broker's successor has lost power
// somewhere in its recovery.
func (c txnCrash) again(t *testing.T, rng *rand.Rand) *memfs.FS {
	files := c.files.Kill()
	died := dieAfter(files, rng.IntN(30))
	if b, err := startWith(t.Context(), settingsOf(txnSettings()...), Options{}, c.storageOn(files)); err == nil {
		w := dial(t, b.Addr())
		eventually(t, "the broker has died or recovered", func() bool { return died.Load() || !strings.HasPrefix(w.transactionState(), "Prepare") })
		files.Kill()
		_ = b.Close() // It fails, with its disk gone.
	} else if !died.Load() {
		t.Fatal(err)
	}
	return files.PowerCut(rng)
}

func TestMarkerDuringVerificationVoidsIt(t *testing.T) {
	disk := txnCrash{files: memfs.New(), metadata: quorum.NewMemory()}
	b := startBrokerOn(t, disk.storageOn(disk.files), txnSettings()...)
	b.newTransactor(epochBumpTxn())
	p := b.newTransactor(epochBumpTxn())

	stateID := ask[*kmsg.MetadataResponse](p.wire, metadataRequest(12, "__transaction_state")).Topics[0].TopicID
	verifying, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(verifying)
		<-resume
	})
	disk.files.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync && strings.Contains(op.Path, hex.EncodeToString(stateID[:])) {
			hold()
		}
		return nil
	})
	request := p.next(0, "overtaken")
	p.send(request)
	<-verifying
	marked := ask[*kmsg.WriteTxnMarkersResponse](b.dial(), &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch - 1, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
	}}})
	close(resume)
	wantCode(t, marked.Markers[0].Topics[0].Partitions[0].ErrorCode, errcode.None)
	wantCode(t, answer[*kmsg.ProduceResponse](p.wire, request).Topics[0].Partitions[0].ErrorCode, errcode.InvalidTxnState)
	p.wantCommitted()
}
