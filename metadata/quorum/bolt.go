package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/vfs"
)

// The file has three buckets:
//
//	state     "head": transaction id (8) | snapshot index (8) | last index (8) | HardState
//	snapshot  "snapshot": Snapshot
//	log       index (8): Entry
//
// The head says what the other two must hold, so that a lost or stale page is
// noticed. The snapshot is apart because bbolt rewrites a whole leaf to change
// one value in it.
const (
	stateBucket    = "state"
	snapshotBucket = "snapshot"
	logBucket      = "log"
	headKey        = "head"
	snapshotKey    = "snapshot"
	headBytes      = 24

	lockTimeout = 200 * time.Millisecond
	pageBytes   = 4096
	// initialFileBytes spares the first transactions the fsync of growing the file.
	initialFileBytes = 128 << 10
	// growthBytes is the step by which the file grows, small enough for any disk budget.
	growthBytes = 512 << 10
)

type boltStore struct {
	db       *bbolt.DB
	path     string
	keys     Keys
	readOnly bool
	// wedged means that bbolt panicked with a lock held, which it never releases.
	wedged bool
}

// head is the value that every transaction rewrites.
type head struct {
	span      span
	hardState *raftpb.HardState
}

// OpenBolt opens the Store in a bbolt file, which it creates if there is none,
// and rewrites if it is not under the first of keys. Damage matches
// vfs.ErrCorrupt, a file in use vfs.ErrLocked, and a missing key ErrWrongKey.
func OpenBolt(path string, keys Keys) (Store, error) {
	store := &boltStore{path: path, keys: keys}
	err := checkBoltFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = store.create(State{})
	}
	if err == nil {
		err = store.open()
	}
	if err == nil {
		if err = store.rotate(); err != nil {
			err = errors.Join(err, store.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the metadata in %s: %w", path, err)
	}
	return store, nil
}

func (b *boltStore) open() error {
	return guard(func() error {
		db, err := bbolt.Open(b.path, 0o600, &bbolt.Options{Timeout: lockTimeout, NoStatistics: true, ReadOnly: b.readOnly})
		if errors.Is(err, bolterrors.ErrTimeout) {
			return vfs.ErrLocked
		}
		if err == nil {
			b.db, db.AllocSize = db, growthBytes
		}
		return err
	})
}

// rotate puts the file under the active key. It makes a new one, because bbolt
// leaves old values behind in its free pages.
func (b *boltStore) rotate() error {
	var state State
	isCurrent := false
	err := b.transact(false, func(tx *bbolt.Tx) (err error) {
		if _, err := b.readHead(tx, uint64(tx.ID())); err != nil {
			return err
		}
		if isCurrent = keyIDOf(tx.Bucket([]byte(stateBucket)).Get([]byte(headKey))) == b.keys.active; !isCurrent {
			state, err = b.readState(tx)
		}
		return err
	})
	if err != nil || isCurrent {
		return err
	}
	if err := b.db.Close(); err != nil {
		return err
	}
	if err := b.create(state); err != nil {
		return err
	}
	return b.open()
}

// create builds the file under another name, so that a file under the real name
// is complete, and one that is not is known to be damaged.
func (b *boltStore) create(state State) error {
	temporary := b.path + vfs.TemporarySuffix
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bbolt.Open(temporary, 0o600, &bbolt.Options{
		Timeout: lockTimeout, PageSize: pageBytes, NoSync: true, NoGrowSync: true,
	})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		for _, name := range []string{stateBucket, snapshotBucket, logBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return b.write(tx, head{}, state)
	})
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	disk := vfs.OS()
	file, err := disk.Open(temporary)
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil {
		err = file.Truncate(max(size, initialFileBytes))
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := disk.Rename(temporary, b.path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(b.path))
}

// guard turns bbolt's panics, and faults on its memory map, into errors.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = corrupt("%v", cause)
		}
	}()
	return use()
}

func (b *boltStore) Load() (State, error) {
	var state State
	err := b.transact(false, func(tx *bbolt.Tx) (err error) {
		state, err = b.readState(tx)
		return err
	})
	if err != nil {
		return State{}, fmt.Errorf("reading the metadata in %s: %w", b.path, err)
	}
	return state, nil
}

func (b *boltStore) Save(change State) error {
	err := b.transact(true, func(tx *bbolt.Tx) error {
		if err := b.writeChange(tx, change); err != nil {
			return err
		}
		return tx.Commit()
	})
	// bbolt has written only to free pages. A failed fsync is another matter, and names no path.
	if _, isWrite := errors.AsType[*fs.PathError](err); isWrite && vfs.IsNoSpace(err) {
		err = ErrNoSpace
	}
	if err != nil {
		return fmt.Errorf("writing the metadata in %s: %w", b.path, err)
	}
	return nil
}

func (b *boltStore) Close() error {
	if b.wedged {
		return fmt.Errorf("the metadata in %s is unreadable, and stays open until the process ends", b.path)
	}
	return b.db.Close()
}

// transact stands in for bbolt's View and Update, which answer a fault by
// reading the file again, and so would fault a second time with the lock held.
func (b *boltStore) transact(writable bool, use func(*bbolt.Tx) error) error {
	if b.wedged {
		return corrupt("the file could not be read")
	}
	return guard(func() error {
		b.wedged = true
		tx, err := b.db.Begin(writable)
		if err != nil {
			b.wedged = false
			return err
		}
		defer func() {
			// This fails only after a commit, when there is nothing to take back.
			_ = tx.Rollback()
			b.wedged = false
		}()
		return use(tx)
	})
}

func (b *boltStore) readState(tx *bbolt.Tx) (State, error) {
	stored, err := b.readHead(tx, uint64(tx.ID()))
	if err != nil {
		return State{}, err
	}
	state := State{HardState: stored.hardState}
	if stored.span.snapshot > 0 {
		state.Snapshot = &raftpb.Snapshot{}
		if err := b.get(tx.Bucket([]byte(snapshotBucket)), []byte(snapshotKey), state.Snapshot); err != nil {
			return State{}, err
		}
		if index := state.Snapshot.GetMetadata().GetIndex(); index != stored.span.snapshot {
			return State{}, corrupt("the snapshot is at index %d and not %d", index, stored.span.snapshot)
		}
	}
	log := tx.Bucket([]byte(logBucket))
	for index := stored.span.snapshot + 1; index <= stored.span.last; index++ {
		entry := &raftpb.Entry{}
		if err := b.get(log, entryKey(index), entry); err != nil {
			return State{}, err
		}
		state.Entries = append(state.Entries, entry)
	}
	return state, nil
}

func (b *boltStore) writeChange(tx *bbolt.Tx, change State) error {
	before, err := b.readHead(tx, uint64(tx.ID()-1))
	if err != nil {
		return err
	}
	return b.write(tx, before, change)
}

func (b *boltStore) write(tx *bbolt.Tx, before head, change State) (err error) {
	after := before
	if after.span, err = before.span.after(change); err != nil {
		return err
	}
	if change.HardState != nil {
		after.hardState = change.HardState
	}
	log := tx.Bucket([]byte(logBucket))
	if change.Snapshot != nil {
		if err := b.put(tx.Bucket([]byte(snapshotBucket)), []byte(snapshotKey), change.Snapshot); err != nil {
			return err
		}
		if err := tx.DeleteBucket([]byte(logBucket)); err != nil {
			return err
		}
		if log, err = tx.CreateBucket([]byte(logBucket)); err != nil {
			return err
		}
	}
	// Keys only rise, so a full page is never split again.
	log.FillPercent = 1
	for index := after.span.last + 1; index <= before.span.last; index++ {
		if err := log.Delete(entryKey(index)); err != nil {
			return err
		}
	}
	for _, entry := range change.Entries {
		if err := b.put(log, entryKey(entry.GetIndex()), entry); err != nil {
			return err
		}
	}
	return b.writeHead(tx, after)
}

// readHead returns the head, which the given transaction must have written.
func (b *boltStore) readHead(tx *bbolt.Tx, writtenBy uint64) (head, error) {
	for _, name := range []string{stateBucket, snapshotBucket, logBucket} {
		if tx.Bucket([]byte(name)) == nil {
			return head{}, corrupt("bucket %q is missing", name)
		}
	}
	key := []byte(headKey)
	payload, err := b.keys.unseal(key, tx.Bucket([]byte(stateBucket)).Get(key))
	if err != nil {
		return head{}, err
	}
	if len(payload) < headBytes || binary.BigEndian.Uint64(payload) != writtenBy {
		return head{}, corrupt("the head is not that of the last transaction, %d", writtenBy)
	}
	stored := head{span: span{snapshot: binary.BigEndian.Uint64(payload[8:]), last: binary.BigEndian.Uint64(payload[16:])}}
	if len(payload) > headBytes {
		stored.hardState = &raftpb.HardState{}
		if err := proto.Unmarshal(payload[headBytes:], stored.hardState); err != nil {
			return head{}, corrupt("the head does not decode: %v", err)
		}
	}
	return stored, nil
}

func (b *boltStore) writeHead(tx *bbolt.Tx, stored head) error {
	payload := binary.BigEndian.AppendUint64(nil, uint64(tx.ID()))
	payload = binary.BigEndian.AppendUint64(payload, stored.span.snapshot)
	payload = binary.BigEndian.AppendUint64(payload, stored.span.last)
	payload, err := proto.MarshalOptions{}.MarshalAppend(payload, stored.hardState)
	if err != nil {
		return err
	}
	key := []byte(headKey)
	return tx.Bucket([]byte(stateBucket)).Put(key, b.keys.seal(key, payload))
}

func (b *boltStore) get(bucket *bbolt.Bucket, key []byte, into proto.Message) error {
	payload, err := b.keys.unseal(key, bucket.Get(key))
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(payload, into); err != nil {
		return corrupt("the value of key %q does not decode: %v", key, err)
	}
	return nil
}

func (b *boltStore) put(bucket *bbolt.Bucket, key []byte, message proto.Message) error {
	payload, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return bucket.Put(key, b.keys.seal(key, payload))
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }
