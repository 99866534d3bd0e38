package quorum

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

func keyLine(fill byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, keyBytes))
}

func keyFile(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "minnow.key")
	must(t, os.WriteFile(path, []byte(strings.Join(lines, "\r\n")), 0o600))
	return path
}

func keysOf(t *testing.T, lines ...string) Keys {
	t.Helper()
	keys, err := ReadKeys(keyFile(t, lines...))
	must(t, err)
	return keys
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestRotationLeavesNothingUnderTheOldKey(t *testing.T) {
	const secret = "a user's credential"
	path := filepath.Join(t.TempDir(), "metadata.db")
	want := State{HardState: hardState(1, 1), Snapshot: snapshotOf(testID, 1, []byte(secret))}
	store := openUnsynced(t, path)
	must(t, store.Save(want))
	must(t, store.Close())

	var previous Keys
	for step, lines := range [][]string{
		{"# turned on", keyLine(1)}, {keyLine(1)}, {keyLine(2), "", keyLine(1)}, {keyLine(2)}, {noKeyWord, keyLine(2)},
	} {
		keys := keysOf(t, lines...)
		// An interrupted rotation leaves this behind.
		must(t, os.WriteFile(path+vfs.TemporarySuffix, []byte("half a file"), 0o600))
		store, err := OpenBolt(path, keys)
		must(t, err)
		wantState(t, store, want)
		added := entries(1, uint64(step+2), uint64(step+2))
		added[0].Data, want.Entries = []byte(secret), append(want.Entries, added...)
		must(t, store.Save(State{Entries: added}))
		must(t, store.Close())

		content := contentOf(t, path)
		if bytes.Contains(content, []byte(secret)) != (keys.active == noKey) {
			t.Errorf("step %d: the secret should be readable only without a key", step)
		}
		oldHeader := binary.BigEndian.AppendUint32([]byte{envelopeFormat}, previous.active)
		if previous.active != noKey && previous.active != keys.active && bytes.Contains(content, oldHeader) {
			t.Errorf("step %d: a value under the old key is left", step)
		}
		previous = keys
	}
	store = openUnsynced(t, path)
	wantState(t, store, want)
	must(t, store.Close())
}

func TestWrongOrMissingKeyIsNamedAndChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata.db")
	store, err := OpenBolt(path, keysOf(t, keyLine(1)))
	must(t, err)
	must(t, store.Close())
	before := contentOf(t, path)
	wrong := keysOf(t, keyLine(2))
	for want, keys := range map[string]Keys{"no key file is given": {}, wrong.path + " does not have": wrong} {
		_, err := OpenBolt(path, keys)
		if !errors.Is(err, ErrWrongKey) || errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if !bytes.Equal(contentOf(t, path), before) {
		t.Error("the file changed")
	}
}

func TestBadKeyFileIsNamedButNotQuoted(t *testing.T) {
	for want, path := range map[string]string{
		"minnow.key":          filepath.Join(t.TempDir(), "minnow.key"),
		"it has no key":       keyFile(t, "# nothing"),
		"line 2 is not":       keyFile(t, keyLine(1), "hunter2"),
		"line 3 is not":       keyFile(t, keyLine(1), "", noKeyWord),
		"line 1 is not":       keyFile(t, keyLine(1)[4:]),
		"repeats an earlier":  keyFile(t, keyLine(1), keyLine(1)),
		"larger than 65536 b": keyFile(t, strings.Repeat("#", maxKeyFileBytes+1)),
	} {
		_, err := ReadKeys(path)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "AQEB") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestKeyFileMayBeginWithAByteOrderMark(t *testing.T) {
	if keysOf(t, "\ufeff"+keyLine(1), "").active != keysOf(t, keyLine(1)).active {
		t.Fatal("the mark changed the key")
	}
}

func TestEnvelope(t *testing.T) {
	key := []byte("key")
	for _, keys := range []Keys{{}, keysOf(t, keyLine(1))} {
		value := keys.EncodeEnvelope(key, []byte("payload"))
		if payload, err := keys.DecodeEnvelope(key, value); err != nil || string(payload) != "payload" {
			t.Errorf("decrypted %q, %v", payload, err)
		}
		if _, err := keys.DecodeEnvelope([]byte("other"), value); !errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("a value under another key: %v", err)
		}
		value[4]++
		binary.BigEndian.PutUint32(value, envelopeChecksum(key, value))
		if _, err := keys.DecodeEnvelope(key, value); err == nil || errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("a newer format is neither readable nor damage, but got %v", err)
		}
	}
}

// The directories of package formats are not encrypted, so this value stands in for one.
func TestAValueEncryptedInFormat1IsStillRead(t *testing.T) {
	value, err := hex.DecodeString("77c0d79a01662d2cbf4525da4eabe00ee214df975034a5c0d22e02c2d494da64daf47eced4be32bce3def0ea")
	must(t, err)
	if payload, err := keysOf(t, keyLine(1)).DecodeEnvelope([]byte("key"), value); err != nil || string(payload) != "payload" {
		t.Errorf("decrypted %q, %v", payload, err)
	}
}

func TestEncryptedValueIsFreshAndBoundToItsPlace(t *testing.T) {
	keys, key, other := keysOf(t, keyLine(1)), entryKey(1), entryKey(2)
	value := keys.EncodeEnvelope(key, []byte("payload"))
	if bytes.Equal(value, keys.EncodeEnvelope(key, []byte("payload"))) {
		t.Error("a nonce was used twice")
	}
	binary.BigEndian.PutUint32(value, envelopeChecksum(other, value))
	if _, err := keys.DecodeEnvelope(other, value); !errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("a value that was moved, with its checksum put right: %v", err)
	}
}
