package node_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestMetadataIsEncryptedAndNeedsItsKey(t *testing.T) {
	const setting, oldKey, newKey = "minnow.encryption.key.file", "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=", "AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI="
	data, keyFile := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "minnow.key")
	writeKeys := func(keys ...string) {
		if err := os.WriteFile(keyFile, []byte(strings.Join(keys, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	refuses := func(want string, settings ...string) {
		t.Helper()
		_, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf(append(settings, "log.dirs", data)...), node.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	refuses("cannot use the encryption key file "+keyFile, setting, keyFile)
	refuses("the path of a file", setting, "")
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a start without its key made the data directory: %v", err)
	}

	writeKeys(oldKey)
	b := nodetest.Start(t, "log.dirs", data, setting, keyFile)
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](b.Dial(), nodetest.TopicCreation(7, 1, "confidential")).Topics[0].ErrorCode, errcode.None)
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	if file, err := os.ReadFile(filepath.Join(data, "metadata.db")); err != nil || bytes.Contains(file, []byte("confidential")) {
		t.Fatalf("the metadata is readable; error: %v", err)
	}
	refuses("set " + setting)
	writeKeys(newKey)
	refuses(keyFile+" does not have", setting, keyFile)

	writeKeys(newKey, oldKey)
	b.Start()
	writeKeys(newKey)
	b.Restart()
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](b.Dial(), nodetest.TopicCreation(7, 1, "confidential")).Topics[0].ErrorCode, errcode.TopicAlreadyExists)
}
