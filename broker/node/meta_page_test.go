package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/minnow/minnow/broker/node/nodetest"
)

func TestAGarbledMetaPageIsRepairedAndLogged(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	b.Dial().MustProduce("t", 0, "kept")
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(b.Values["log.dirs"], "metadata.db")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	clear(data[:512])
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	b.Start()
	b.AwaitLog("repaired a garbled meta page")
	b.Dial().AwaitValues(0, "kept")
}
