package journal

import (
	"fmt"
	"maps"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// Damage describes a journal that has lost a group which was synced.
type Damage struct {
	Path   string
	Detail string
}

// Location says where a journal is.
type Location struct {
	FS        vfs.FS
	Directory string
	// Entries is a listing of the directory. It may leave out those for which IsFile is false.
	Entries []vfs.Entry
	// CheckVolume, unless nil, is called before a file is created. It fails if the directory is a mount
	// point that has lost its volume.
	CheckVolume func() error
}

// Open reads a journal, and changes nothing. If it has files, the last run did not end cleanly, and
// both the listed partitions and those with entries need recovery.
//
// If the damage is not nil, the journal has the entries of the valid groups. Trim then removes the
// damaged files.
func Open(at Location, listed []protocol.TopicIDPartition) (*Journal, *Damage, error) {
	j := &Journal{files: files{fs: at.FS, directory: at.Directory, checkVolume: at.CheckVolume}, users: make(map[protocol.TopicIDPartition]User)}
	j.changed.L = &j.mu
	for _, name := range at.Entries {
		if f, ok := parseName(name.Name); ok {
			f.size = name.SizeBytes
			j.files.old, j.files.lastNumber = append(j.files.old, f), f.number
		}
	}
	if len(j.files.old) == 0 {
		return j, nil, nil
	}
	found, err := j.files.read(func(protocol.TopicIDPartition) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	j.unrecovered, j.unconfirmed, j.mayHaveEntries = found.entries, found.unconfirmed, true
	for _, key := range listed {
		j.unrecovered[key] = found.entries[key]
	}
	return j, found.damage, nil
}

// Confirm must be called after Open, before any log is recovered. The last group of a run may be only
// in the page cache. If it cancels entries, and a power cut removed it after a recovery had relied on
// it, those entries would come back. So Confirm writes the state of such partitions again.
func (j *Journal) Confirm() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	keys := j.unconfirmed
	j.unconfirmed = nil
	return j.writeAgain(keys)
}

// contents is what has been read from the files so far.
type contents struct {
	isWanted func(protocol.TopicIDPartition) bool
	entries  map[protocol.TopicIDPartition][]Entry
	// nextSequence is the number that the next group should have, or 0 before the first.
	nextSequence uint64
	// unconfirmed has the partitions with an entry that replaces others, in a group that is not known to
	// have been synced. Those from lastGroupFrom on are of the last group so far.
	unconfirmed   []protocol.TopicIDPartition
	lastGroupFrom int
	// damage is the first that was found.
	damage *Damage
}

// read returns the entries of the wanted partitions that have not been cancelled.
func (s *files) read(isWanted func(protocol.TopicIDPartition) bool) (*contents, error) {
	found := &contents{isWanted: isWanted, entries: make(map[protocol.TopicIDPartition][]Entry)}
	for _, f := range append(slices.Clone(s.old), s.active) {
		if f == nil {
			continue
		}
		data, err := vfs.ReadFile(s.fs, s.path(f))
		if err != nil {
			return nil, fmt.Errorf("reading the journal: %w", err)
		}
		if detail := found.addFile(data, f.salt); detail != "" && found.damage == nil {
			found.damage = &Damage{Path: s.path(f), Detail: detail}
		}
	}
	return found, nil
}

// addFile reads every valid group of a file, and describes the first damage in it.
func (c *contents) addFile(data []byte, salt uint64) (damage string) {
	for position, validEnd := int64(0), int64(0); position < int64(len(data)); {
		entries, sequence, ok := decodeGroup(data[position:], salt)
		if !ok {
			position += PageBytes
			continue
		}
		if sequence > 0 {
			c.unconfirmed = c.unconfirmed[:c.lastGroupFrom]
		}
		c.lastGroupFrom = len(c.unconfirmed)
		switch isWellFormed := c.addGroup(entries); {
		case damage != "":
		case position != validEnd:
			damage = fmt.Sprintf("bytes %d to %d fail their checksum, although they were synced", validEnd, position-1)
		case sequence != c.nextSequence && sequence != 0 && c.nextSequence != 0:
			damage = "the journal's previous file has lost its end, although that was synced"
		case !isWellFormed:
			damage = fmt.Sprintf("the entries at byte %d are malformed", position)
		}
		position += vfs.Blocks(groupHeaderBytes + int64(len(entries)))
		validEnd, c.nextSequence = position, sequence+1
	}
	return damage
}

func (c *contents) addGroup(data []byte) (isWellFormed bool) {
	for len(data) > 0 {
		entry, rest, ok := decodeEntry(data)
		if !ok {
			return false
		}
		if c.isWanted(entry.Key) {
			c.addEntry(entry)
		}
		data = rest
	}
	return true
}

// addEntry adds a copy of an entry, and joins it to the previous one if it continues that.
func (c *contents) addEntry(entry Entry) {
	entries := c.entries[entry.Key]
	if entry.Replaces {
		entries, c.unconfirmed = nil, append(c.unconfirmed, entry.Key)
	}
	last := len(entries) - 1
	switch {
	case entry.End == 0:
		delete(c.entries, entry.Key)
	case last >= 0 && entries[last].Segment == entry.Segment && entries[last].EndPosition() == entry.Position && entries[last].Epochs == nil:
		entries[last].Data, entries[last].End = append(entries[last].Data, entry.Data...), entry.End
	default:
		entry.Data = slices.Clone(entry.Data)
		c.entries[entry.Key] = append(entries, entry)
	}
}

// Unrecovered reports whether a partition was in use at a crash or a failure, and has not been
// recovered since. It also returns the partition's entries, oldest first, which must not be changed.
// The journal may be nil.
func (j *Journal) Unrecovered(key protocol.TopicIDPartition) (entries []Entry, isUnrecovered bool, err error) {
	if j == nil {
		return nil, false, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.unread[key] {
		err = j.readRetained()
	}
	entries, isUnrecovered = j.unrecovered[key]
	return entries, isUnrecovered, err
}

// UnrecoveredKeys returns the partitions for which Unrecovered is true, in no order.
func (j *Journal) UnrecoveredKeys() []protocol.TopicIDPartition {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Keys(j.unrecovered))
}

// MarkRecovered says that a partition's log has been opened. The journal may be nil.
func (j *Journal) MarkRecovered(key protocol.TopicIDPartition) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.markRecovered(key)
}

// Release says that a log has been closed with a checkpoint, and needs no entries. The journal may be nil.
func (j *Journal) Release(key protocol.TopicIDPartition) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.users, key)
}

func (j *Journal) markRecovered(key protocol.TopicIDPartition) {
	delete(j.unrecovered, key)
	delete(j.unread, key)
	if len(j.unrecovered) == 0 {
		j.unrecovered, j.unread = nil, nil
	}
}

// Retain marks a partition as unrecovered, which keeps its entries. It is for a log that adds no more
// of them, and cannot sync its segments or write its checkpoint. The journal may be nil.
func (j *Journal) Retain(key protocol.TopicIDPartition) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.retain(key)
}

func (j *Journal) retain(key protocol.TopicIDPartition) {
	delete(j.users, key)
	if _, isRetained := j.unrecovered[key]; isRetained {
		return
	}
	if j.unrecovered == nil {
		j.unrecovered = make(map[protocol.TopicIDPartition][]Entry)
	}
	if j.unread == nil {
		j.unread = make(map[protocol.TopicIDPartition]bool)
	}
	j.unrecovered[key], j.unread[key] = nil, true
}

// readRetained reads the entries of the partitions in unread. The caller holds mu.
func (j *Journal) readRetained() error {
	for len(j.unread) > 0 {
		wanted := maps.Clone(j.unread)
		var found *contents
		err := j.useFiles(func() (err error) {
			found, err = j.files.read(func(key protocol.TopicIDPartition) bool { return wanted[key] })
			return err
		})
		if err != nil {
			return err
		}
		// A damaged group leaves a hole in a log, which its recovery finds from the manifest's synced offset.
		maps.DeleteFunc(wanted, func(key protocol.TopicIDPartition, _ bool) bool { return !j.unread[key] })
		for key := range wanted {
			j.unrecovered[key] = found.entries[key]
		}
		// As in Confirm, the entries may include those of a group whose fsync has failed.
		if err := j.writeAgain(slices.DeleteFunc(found.unconfirmed, func(key protocol.TopicIDPartition) bool { return !wanted[key] })); err != nil {
			return err
		}
		maps.DeleteFunc(j.unread, func(key protocol.TopicIDPartition, _ bool) bool { return wanted[key] })
	}
	return nil
}
