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
// The head records what the other two buckets must contain, so a lost or stale page is
// detected. The snapshot has its own bucket because bbolt rewrites a whole leaf page to
// change one value in it.
const (
	stateBucket    = "state"
	snapshotBucket = "snapshot"
	logBucket      = "log"
	headKey        = "head"
	snapshotKey    = "snapshot"
	headBytes      = 24

	lockTimeout = 200 * time.Millisecond
	pageBytes   = 4096
	// initialFileBytes is preallocated, so the first transactions need no fsync to grow the
	// file.
	initialFileBytes = 128 << 10
	// growthBytes is the step by which the file grows, small enough for any disk budget.
	growthBytes = 512 << 10
)

type boltStore struct {
	db       *bbolt.DB
	path     string
	keys     Keys
	readOnly bool
	// lockLeaked means that bbolt panicked with a lock held, which it never releases.
	lockLeaked bool
	// wasSalvaged means that the file had a corrupt meta page when it was opened.
	wasSalvaged bool
}

// head is the value that every transaction rewrites.
type head struct {
	span      span
	hardState *raftpb.HardState
}

// OpenBolt opens the Store in a bbolt file, and creates the file if it does not exist. It
// rewrites the file if it is not encrypted with the first of keys, or has a corrupt meta page.
// Errors match vfs.ErrCorrupt for corruption, vfs.ErrLocked for a file in use, and ErrWrongKey
// for a missing key.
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
	return recoverPanics(func() error {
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

// rotate re-encrypts the store with the active key, if it uses another. It writes a new file,
// because bbolt leaves old values in its free pages.
func (b *boltStore) rotate() error {
	var state State
	isCurrent := false
	err := b.transact(false, func(tx *bbolt.Tx) (err error) {
		if _, err := b.readHead(valuesOf(tx), uint64(tx.ID())); err != nil {
			return err
		}
		isCurrent = keyIDOf(tx.Bucket([]byte(stateBucket)).Get([]byte(headKey))) == b.keys.active
		if !isCurrent {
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

// create writes a temporary file and renames it. So a file at the real path was once complete,
// and anything missing from it is corruption.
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

// recoverPanics turns bbolt's panics, and faults on its memory map, into errors. They are not
// reported as corruption, because the file has already passed its check, and a failed disk read
// also causes a fault.
func recoverPanics(use func() error) (err error) {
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
	// A write that failed for lack of space is safe to retry, because bbolt writes only to free
	// pages. A failed fsync is not safe to retry, and its error is not a PathError.
	if _, isWrite := errors.AsType[*fs.PathError](err); isWrite && vfs.IsNoSpace(err) {
		err = ErrNoSpace
	}
	if err != nil {
		return fmt.Errorf("writing the metadata in %s: %w", b.path, err)
	}
	return nil
}

func (b *boltStore) Close() error {
	if b.lockLeaked {
		return fmt.Errorf("the metadata in %s is unreadable, and stays open until the process ends", b.path)
	}
	return b.db.Close()
}

// transact replaces bbolt's View and Update. After a fault those read the file again, and would
// fault a second time while holding bbolt's lock.
func (b *boltStore) transact(writable bool, use func(*bbolt.Tx) error) error {
	if b.lockLeaked {
		return errors.New("the file could not be read")
	}
	return recoverPanics(func() error {
		b.lockLeaked = true
		tx, err := b.db.Begin(writable)
		if err != nil {
			b.lockLeaked = false
			return err
		}
		defer func() {
			// Rollback fails only after a commit, when there is nothing to roll back.
			_ = tx.Rollback()
			b.lockLeaked = false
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

// readState reads the whole state, and checks that transaction writtenBy wrote it.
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
	// Keys are only appended, so pages can be filled completely.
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
	payload, err := b.keys.DecodeEnvelope([]byte(headKey), value)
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
	return tx.Bucket([]byte(stateBucket)).Put(key, b.keys.EncodeEnvelope(key, payload))
}

func (b *boltStore) get(file values, bucket string, key []byte, into proto.Message) error {
	payload, err := b.keys.DecodeEnvelope(key, file(bucket, key))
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
	return bucket.Put(key, b.keys.EncodeEnvelope(key, payload))
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }
