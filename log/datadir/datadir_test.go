package datadir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

const root = "data"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, files vfs.FS) *Dir {
	t.Helper()
	d, err := Open(files, root, OpenOptions{NodeID: 1, MetadataInMemory: true})
	check(t, err)
	return d
}

func put(t *testing.T, files vfs.FS, name string, contents []byte) {
	t.Helper()
	path := filepath.Join(root, name)
	check(t, errors.Join(files.MkdirAll(filepath.Dir(path)), vfs.WriteFile(files, path, contents)))
}

func TestIdentityLastsOnARealDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	first, err := Open(vfs.OS(), path, OpenOptions{ClusterID: "c"})
	check(t, err)
	if _, err := Open(vfs.OS(), path, OpenOptions{}); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("a second broker got %v", err)
	}
	check(t, first.Close())
	second, err := Open(vfs.OS(), path, OpenOptions{})
	check(t, err)
	defer func() { check(t, second.Close()) }()
	if second.RaftID() != first.RaftID() || second.DirectoryID() != first.DirectoryID() {
		t.Fatalf("identity %+v became %+v", first.identity, second.identity)
	}
	if other := open(t, memfs.New()); other.RaftID() == first.RaftID() || other.DirectoryID() == first.DirectoryID() {
		t.Fatal("two directories have the same identity")
	}
}

func TestRefusalsNameTheCauseAndChangeNothing(t *testing.T) {
	options := OpenOptions{NodeID: 1, ClusterID: "ours"}
	data := []byte("data")
	for _, c := range []struct {
		name    string
		used    bool // The case starts from a directory with metadata and a partition.
		add     map[string][]byte
		remove  []string
		options OpenOptions
		message string
		damage  bool
	}{
		{name: "Kafka's", add: map[string][]byte{"a-0/0.log": data, "meta.properties": data}, message: "belongs to Apache Kafka"},
		{name: "someone's", add: map[string][]byte{"notes\n.txt": data}, message: `holds "notes\n.txt"`},
		{name: "other node", used: true, options: OpenOptions{NodeID: 2}, message: "belongs to node 1, not node 2"},
		{name: "other cluster", used: true, options: OpenOptions{NodeID: 1, ClusterID: "theirs"}, message: `cluster "ours", not cluster "theirs"`},
		{name: "newer format", used: true, add: map[string][]byte{identityName: vfs.AddChecksum([]byte(`{"format":3,"nodeId":"x"}`))}, message: "has format 3"},
		{name: "garbled identity", used: true, add: map[string][]byte{identityName: data}, message: "unreadable minnow.identity", damage: true},
		{name: "hollow identity", used: true, add: map[string][]byte{identityName: vfs.AddChecksum([]byte(`{}`))}, message: "unreadable minnow.identity", damage: true},
		{name: "no identity", used: true, remove: []string{identityName}, message: "minnow.identity is missing", damage: true},
		{name: "no manifest", used: true, remove: []string{manifestName}, message: "minnow.manifest is missing", damage: true},
		{name: "no manifest and no partitions", used: true, remove: []string{manifestName, partitionsName}, message: "minnow.manifest is missing", damage: true},
		{name: "no metadata", used: true, remove: []string{metadataName}, message: "metadata.db is missing", damage: true},
		{name: "emptied metadata", used: true, add: map[string][]byte{metadataName: nil}, message: "metadata.db is missing", damage: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := memfs.New()
			if c.used {
				d, err := Open(files, root, options)
				check(t, err)
				check(t, d.Close())
				put(t, files, metadataName, data)
				put(t, files, "partitions/p/0.log", data)
			}
			for name, contents := range c.add {
				put(t, files, name, contents)
			}
			for _, name := range c.remove {
				check(t, files.RemoveAll(filepath.Join(root, name)))
			}
			if c.options == (OpenOptions{}) {
				c.options = options
			}
			files.Intercept(func(op memfs.Op) error {
				t.Errorf("the refused directory got a %v", op)
				return nil
			})
			_, err := Open(files, root, c.options)
			if err == nil || !strings.Contains(err.Error(), c.message) || strings.Contains(err.Error(), "\n") || errors.Is(err, vfs.ErrCorrupt) != c.damage {
				t.Fatalf("got %v; want one line with %q, damage %t", err, c.message, c.damage)
			}
		})
	}
}

func TestFreshVolumeIsEmpty(t *testing.T) {
	files := memfs.New()
	for _, name := range []string{"lost+found/1", ".DS_Store", ".gitkeep", ".Trash-1000/x"} {
		put(t, files, name, nil)
	}
	check(t, open(t, files).Close())
}

func TestUnwritableDirectoryIsRefusedAndLeftUnlocked(t *testing.T) {
	files := memfs.New()
	for range 2 { // A first start, then a later one.
		files.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Create {
				return fs.ErrPermission
			}
			return nil
		})
		if _, err := Open(files, root, OpenOptions{NodeID: 1}); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "writable") {
			t.Fatalf("got %v", err)
		}
		files.Intercept(nil)
		check(t, open(t, files).Close())
	}
}

func TestStartsSyncLittle(t *testing.T) {
	files := memfs.New()
	for _, want := range []int{5, 1} {
		syncs := countSyncs(files)
		check(t, open(t, files).Close())
		if *syncs != want {
			t.Errorf("%d syncs, want %d", *syncs, want)
		}
	}
}

func countSyncs(files *memfs.FS) *int {
	syncs := new(int)
	files.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync || op.Kind == memfs.SyncDir {
			*syncs++
		}
		return nil
	})
	return syncs
}
