package datadir

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/platform/vfs"
)

// The file of losses is a checksummed LossList in JSON, and is replaced whole.
const lossesName = "minnow.losses"

const (
	// maxLosses is how many unacknowledged losses a broker lists individually. One entry with the cause
	// LossUnlisted covers any further ones.
	maxLosses = 5_000
	// maxAcknowledged is how many acknowledgements a broker remembers, for the
	// brokers that were down at the time.
	maxAcknowledged = 4 * maxLosses
	lossIDBytes     = 6
)

// UnknownOffset is the first or last offset of a lost range, if that is not known.
const UnknownOffset = -1

// The causes of a Loss. Scripts and metrics rely on these words.
const (
	// LossQuarantine is records that were damaged, with no valid copy to replace them.
	LossQuarantine = "quarantine"
	// LossAbortedTransaction is a transaction that a repair aborted, because its
	// marker may have been among damaged records.
	LossAbortedTransaction = "aborted_transaction"
	// LossUncleanElection is committed records that a new leader does not have.
	LossUncleanElection = "unclean_election"
	// LossMissingFiles is records whose directory is gone.
	LossMissingFiles = "missing_files"
	// LossRecovery is records that may have existed only on nodes that a metadata recovery abandoned.
	LossRecovery = "metadata_recovery"
	// LossUnlisted stands for losses that cannot be listed one by one.
	LossUnlisted = "unlisted"
)

// Loss is a range of records that the cluster had acknowledged, and has given up.
type Loss struct {
	// ID names the loss in an acknowledgement.
	ID string `json:"id"`
	// Time is when the records were given up.
	Time time.Time `json:"time"`
	// Broker is the node that gave them up.
	Broker int32 `json:"broker"`
	// Topic is empty if the cause is "unlisted".
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// First is the first lost offset, or -1 if that is not known.
	First int64 `json:"first"`
	// Last is the last lost offset, or -1 if that is not known.
	Last int64 `json:"last"`
	// Cause is a stable word for scripts, such as "quarantine" or "unclean_election".
	Cause string `json:"cause"`
	// Detail may say more.
	Detail string `json:"detail,omitempty"`
}

// Offsets describes the range, as in "40 to 49".
func (l Loss) Offsets() string {
	switch {
	case l.First < 0 && l.Last < 0:
		return "unknown"
	case l.First < 0:
		return fmt.Sprintf("up to %d", l.Last)
	case l.Last < 0:
		return fmt.Sprintf("from %d", l.First)
	case l.First == l.Last:
		return fmt.Sprint(l.First)
	}
	return fmt.Sprintf("%d to %d", l.First, l.Last)
}

// String describes the loss, as in "orders-0, offsets 40 to 49 (quarantine)".
func (l Loss) String() string {
	if l.Topic == "" {
		return l.Detail
	}
	return fmt.Sprintf("%s-%d, offsets %s (%s)", l.Topic, l.Partition, l.Offsets(), l.Cause)
}

// LossList is all that a broker knows of losses, its own and those of other brokers.
type LossList struct {
	// Losses has the unacknowledged losses, oldest first.
	Losses []Loss `json:"losses"`
	// Acknowledged has the ids of the acknowledged losses, oldest first.
	Acknowledged []string `json:"acknowledged"`
}

// Losses is the durable list of lost records. A loss stays on it until an operator
// acknowledges it. It is safe for concurrent use, and reading never waits for the disk.
type Losses struct {
	fs     vfs.FS
	path   string
	nodeID int32
	// writing is held while the file is replaced.
	writing fifo.Mutex
	current atomic.Pointer[LossList]
}

// Losses returns the list of lost records.
func (d *Dir) Losses() *Losses { return d.losses }

// Losses reads the list of lost records.
func (s *Stopped) Losses() (*Losses, error) {
	nodeID := int32(-1)
	if s.Owner != nil {
		nodeID = s.Owner.NodeID
	}
	return openLosses(s.dir.fs, s.dir.join(lossesName), nodeID)
}

// openLosses reports a damaged file as a loss, since it may have listed some.
func openLosses(files vfs.FS, path string, nodeID int32) (*Losses, error) {
	l, list := &Losses{fs: files, path: path, nodeID: nodeID}, new(LossList)
	l.current.Store(list)
	data, err := vfs.ReadFile(files, path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if payload, err := vfs.VerifyChecksum(data); err != nil || json.Unmarshal(payload, list) != nil {
		damaged := l.stamp(UnlistedLoss(lossesName + " was damaged, so earlier losses may be missing from this list"))
		// The same id after each restart keeps other brokers from listing it many times.
		damaged.ID = fmt.Sprintf("%04x%08x", uint16(nodeID), vfs.Checksum(data))
		*list = LossList{Losses: []Loss{damaged}}
	}
	return l, nil
}

// UnlistedLoss returns a loss that stands for others, which detail describes.
func UnlistedLoss(detail string) Loss {
	return Loss{Partition: -1, First: UnknownOffset, Last: UnknownOffset, Cause: LossUnlisted, Detail: detail}
}

func (l *Losses) stamp(loss Loss) Loss {
	id := make([]byte, lossIDBytes)
	_, _ = rand.Read(id) // It never fails.
	loss.ID, loss.Time, loss.Broker = hex.EncodeToString(id), time.Now().UTC().Truncate(time.Second), l.nodeID
	return loss
}

// List returns the present list, which the caller must not change.
func (l *Losses) List() LossList { return *l.current.Load() }

// Record durably adds losses. Call it before giving the records up, and keep the records if it fails,
// so that no crash can hide a loss. A loss that is already listed is not added again, so an
// interrupted attempt can be repeated.
func (l *Losses) Record(losses ...Loss) error {
	withoutStamp := func(loss Loss) Loss {
		loss.ID, loss.Time, loss.Broker = "", time.Time{}, 0
		return loss
	}
	return l.update(func(list *LossList) {
		listed := make(map[Loss]bool)
		for _, loss := range list.Losses {
			listed[withoutStamp(loss)] = true
		}
		for _, loss := range losses {
			loss = withoutStamp(loss)
			if !listed[loss] && len(list.Losses) >= maxLosses {
				loss = UnlistedLoss(fmt.Sprintf("more than %d ranges were lost, and only the brokers' logs have the rest", maxLosses))
			}
			if !listed[loss] {
				listed[loss] = true
				list.Losses = append(list.Losses, l.stamp(loss))
			}
		}
	})
}

// Merge durably adds the losses that other brokers list, and removes those that
// they know to be acknowledged. An acknowledgement is never undone, so brokers that
// merge each other's lists in any order come to agree.
func (l *Losses) Merge(others ...LossList) error {
	return l.update(func(list *LossList) { list.Merge(others...) })
}

// Merge is Losses.Merge in memory. It leaves the slices that l had as they were.
func (l *LossList) Merge(others ...LossList) {
	known, acknowledged := make(map[string]bool), make(map[string]bool)
	for _, id := range l.Acknowledged {
		known[id] = true
	}
	candidates := slices.Clone(l.Losses)
	for _, other := range others {
		candidates = append(candidates, other.Losses...)
		for _, id := range other.Acknowledged {
			acknowledged[id] = true
		}
	}
	l.Losses, l.Acknowledged = nil, slices.Clip(l.Acknowledged)
	for _, loss := range candidates {
		switch {
		case known[loss.ID]:
		case acknowledged[loss.ID]:
			l.Acknowledged = append(l.Acknowledged, loss.ID)
		default:
			l.Losses = append(l.Losses, loss)
		}
		known[loss.ID] = true
	}
	l.Acknowledged = l.Acknowledged[max(0, len(l.Acknowledged)-maxAcknowledged):]
}

// update writes the file only if change has changed the list.
func (l *Losses) update(change func(*LossList)) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	old := l.List()
	list := LossList{Losses: slices.Clone(old.Losses), Acknowledged: old.Acknowledged}
	change(&list)
	slices.SortFunc(list.Losses, CompareLosses)
	if slices.Equal(list.Losses, old.Losses) && slices.Equal(list.Acknowledged, old.Acknowledged) {
		return nil
	}
	payload, err := json.Marshal(list)
	if err == nil {
		err = vfs.ReplaceChecksummed(l.fs, l.path, payload)
	}
	if err != nil {
		return err
	}
	l.current.Store(&list)
	return nil
}

// CompareLosses orders losses by time, and those of one time by place.
func CompareLosses(a, b Loss) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition),
		cmp.Compare(a.First, b.First), cmp.Compare(a.ID, b.ID))
}
