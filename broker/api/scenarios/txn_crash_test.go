package scenarios

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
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

func (c txnCrash) storageOn(files *memfs.FS) *node.Disk {
	return nodetest.InMemory(files, c.metadata)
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
func crashWhileEnding(t *testing.T, protocol nodetest.TxnProtocol, commit bool, operations int) (txnCrash, bool) {
	crash := txnCrash{files: memfs.New(), metadata: quorum.NewMemory()}
	b := nodetest.StartOn(t, crash.storageOn(crash.files), nodetest.TxnSettings()...)
	p := b.NewTransactor(protocol)
	p.Write(0, "earlier")
	p.CommitOffset(1)
	p.Finish(true)
	p.Write(0, "a")
	p.Write(1, "b")
	p.Add(2) // In the classic protocol, the marker is this partition's first record.
	p.CommitOffset(2)

	died := dieAfter(crash.files, operations)
	crash.acknowledged = p.End(commit) == errcode.None
	nodetest.Eventually(t, "the broker has died or the transaction is complete", func() bool { return died.Load() || p.TransactionIsComplete() })
	interrupted := died.Load()
	crash.files.Kill()
	_ = b.Close() // It fails, with its disk gone.
	return crash, interrupted
}

// wantAllOrNothing recovers from files, and returns whether the transaction committed.
func (c txnCrash) wantAllOrNothing(t *testing.T, files *memfs.FS, protocol nodetest.TxnProtocol, commit bool) bool {
	b := nodetest.StartOn(t, c.storageOn(files), nodetest.TxnSettings()...)
	defer func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}()
	w := b.Dial()
	var state string
	nodetest.Eventually(t, "the coordinator has finished what was decided", func() bool {
		state = w.TransactionState()
		return state == "Ongoing" || strings.HasPrefix(state, "Complete")
	})
	committed := state == "CompleteCommit"
	if committed && !commit || c.acknowledged && (state == "Ongoing" || committed != commit) {
		t.Fatalf("the transaction is %s after EndTxn with commit %t, acknowledged %t", state, commit, c.acknowledged)
	}
	if state == "Ongoing" {
		b.NewTransactor(protocol) // The decision was lost, so it is the next producer's to abort.
	}
	if committed {
		w.WantCommitted("earlier", "a", "b")
		w.WantStableOffset(2)
	} else {
		w.WantCommitted("earlier")
		w.WantStableOffset(1)
	}
	return committed
}

func TestCrashAtEveryStepOfEndingIsAllOrNothing(t *testing.T) {
	nodetest.InBothProtocols(t, func(t *testing.T, protocol nodetest.TxnProtocol) {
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
	if b, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf(nodetest.TxnSettings()...), node.Options{Disk: c.storageOn(files)}); err == nil {
		w := nodetest.Dial(t, b.Addr())
		nodetest.Eventually(t, "the broker has died or recovered", func() bool { return died.Load() || !strings.HasPrefix(w.TransactionState(), "Prepare") })
		files.Kill()
		_ = b.Close() // It fails, with its disk gone.
	} else if !died.Load() {
		t.Fatal(err)
	}
	return files.PowerCut(rng)
}

func TestMarkerDuringVerificationVoidsIt(t *testing.T) {
	disk := txnCrash{files: memfs.New(), metadata: quorum.NewMemory()}
	b := nodetest.StartOn(t, disk.storageOn(disk.files), nodetest.TxnSettings()...)
	b.NewTransactor(nodetest.EpochBumpTxn())
	p := b.NewTransactor(nodetest.EpochBumpTxn())

	stateID := nodetest.Ask[*kmsg.MetadataResponse](p.Wire, nodetest.MetadataRequest(12, "__transaction_state")).Topics[0].TopicID
	verifying, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(verifying)
		<-resume
	})
	disk.files.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Write && strings.Contains(op.Path, hex.EncodeToString(stateID[:])) {
			hold()
		}
		return nil
	})
	request := p.Next(0, "overtaken")
	p.Send(request)
	<-verifying
	marked := nodetest.Ask[*kmsg.WriteTxnMarkersResponse](b.Dial(), &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.ID, ProducerEpoch: p.Epoch - 1, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
	}}})
	close(resume)
	nodetest.WantCode(t, marked.Markers[0].Topics[0].Partitions[0].ErrorCode, errcode.None)
	nodetest.WantCode(t, nodetest.Answer[*kmsg.ProduceResponse](p.Wire, request).Topics[0].Partitions[0].ErrorCode, errcode.InvalidTxnState)
	p.WantCommitted()
}
