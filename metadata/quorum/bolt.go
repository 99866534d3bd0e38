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

	"github.com/minnow/minnow/internal/platform/vfs"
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
	// wasSalvaged means that the file had a garbled meta page when it was opened.
	wasSalvaged bool
}

// head is the value that every transaction rewrites.
type head struct {
	span      span
	hardState *raftpb.HardState
}

// OpenBolt opens the Store in a bbolt file, which it creates if there is none,
// and rewrites if it is not under the first of keys or has a garbled meta page. Damage matches
// vfs.ErrCorrupt, a file in use vfs.ErrLocked, and a missing key ErrWrongKey.
func OpenBolt(path string, keys Keys) (Store, error) {
	store := &boltStore{path: path, keys: keys}
	salvaged, err := store.checkFile()
	if errors.Is(err, fs.ErrNotExist) {
		err = store.create(State{})
	} else if salvaged != nil {
		store.wasSalvaged, err = true, store.create(*salvaged)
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

func (b *boltStore) checkFile() (salvaged *State, err error) {
	data, err := os.ReadFile(b.path)
	if err != nil {
		return nil, err
	}
	return b.check(data)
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
		if _, err := b.readHead(valuesOf(tx), uint64(tx.ID())); err != nil {
			return err
		}
		if isCurrent = keyIDOf(tx.Bucket([]byte(stateBucket)).Get([]byte(headKey))) == b.keys.active; !isCurrent {
			state, err = b.readState(valuesOf(tx), uint64(tx.ID()))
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

// guard turns bbolt's panics, and faults on its memory map, into errors. They prove no
// damage, since the file has passed its check, and a disk that fails to read also faults.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("bbolt failed (%v): check that the disk works, and start again", cause)
		}
	}()
	return use()
}

func (b *boltStore) Load() (State, error) {
	var state State
	err := b.transact(false, func(tx *bbolt.Tx) (err error) {
		state, err = b.readState(valuesOf(tx), uint64(tx.ID()))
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
		return errors.New("the file could not be read")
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

// values returns the value of a key in a bucket, or nil.
type values func(bucket string, key []byte) []byte

func valuesOf(tx *bbolt.Tx) values {
	return func(name string, key []byte) []byte {
		if bucket := tx.Bucket([]byte(name)); bucket != nil {
			return bucket.Get(key)
		}
		return nil
	}
}

// readState returns the state that the given transaction must have left.
func (b *boltStore) readState(file values, writtenBy uint64) (State, error) {
	stored, err := b.readHead(file, writtenBy)
	if err != nil {
		return State{}, err
	}
	state := State{HardState: stored.hardState}
	if stored.span.snapshot > 0 {
		state.Snapshot = &raftpb.Snapshot{}
		if err := b.get(file, snapshotBucket, []byte(snapshotKey), state.Snapshot); err != nil {
			return State{}, err
		}
		if index := state.Snapshot.GetMetadata().GetIndex(); index != stored.span.snapshot {
			return State{}, corrupt("the snapshot is at index %d and not %d", index, stored.span.snapshot)
		}
	}
	for index := stored.span.snapshot + 1; index <= stored.span.last; index++ {
		entry := &raftpb.Entry{}
		if err := b.get(file, logBucket, entryKey(index), entry); err != nil {
			return State{}, err
		}
		state.Entries = append(state.Entries, entry)
	}
	return state, nil
}

func (b *boltStore) writeChange(tx *bbolt.Tx, change State) error {
	before, err := b.readHead(valuesOf(tx), uint64(tx.ID()-1))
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
func (b *boltStore) readHead(file values, writtenBy uint64) (head, error) {
	transaction, stored, err := b.decodeHead(file(stateBucket, []byte(headKey)))
	if err == nil && transaction != writtenBy {
		err = corrupt("the head is not that of the last transaction, %d", writtenBy)
	}
	return stored, err
}

func (b *boltStore) decodeHead(value []byte) (writtenBy uint64, stored head, err error) {
	payload, err := b.keys.unseal([]byte(headKey), value)
	if err != nil {
		return 0, head{}, err
	}
	if len(payload) < headBytes {
		return 0, head{}, corrupt("the head is cut short")
	}
	stored.span = span{snapshot: binary.BigEndian.Uint64(payload[8:]), last: binary.BigEndian.Uint64(payload[16:])}
	if len(payload) > headBytes {
		stored.hardState = &raftpb.HardState{}
		if err := proto.Unmarshal(payload[headBytes:], stored.hardState); err != nil {
			return 0, head{}, corrupt("the head does not decode: %v", err)
		}
	}
	return binary.BigEndian.Uint64(payload), stored, nil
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

func (b *boltStore) get(file values, bucket string, key []byte, into proto.Message) error {
	payload, err := b.keys.unseal(key, file(bucket, key))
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
