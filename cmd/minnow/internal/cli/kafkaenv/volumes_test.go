package kafkaenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/node/nodetest"
)

func TestExistingDataDecidesWhereTheImageKeepsItsData(t *testing.T) {
	const apache, bitnami, variable = apacheDataDir, bitnamiDataDir, "KAFKA_CFG_NUM_PARTITIONS=2"
	used := t.TempDir()
	if err := nodetest.Start(t, "log.dirs", used).Close(); err != nil {
		t.Fatal(err)
	}
	identity, err := os.ReadFile(filepath.Join(used, "minnow.identity"))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ mounts, data, settings, want string }{
		{want: apache},
		{settings: variable, want: bitnami},
		{data: apache, settings: variable, want: apache},
		{data: bitnami, want: bitnami},
		{mounts: apache + " " + bitnami, data: apache, settings: variable, want: apache},
		{mounts: apache, settings: variable, want: apache},
		{mounts: apache + " /bitnami", want: bitnami},
		{data: apache + " " + bitnami, want: "error: set KAFKA_LOG_DIRS"},
		{data: apache + " " + bitnami, settings: "KAFKA_LOG_DIRS=ROOT" + bitnami, want: bitnami},
		{settings: "KAFKA_LOG_DIRS=ROOT/new", want: "/new"},
		{data: apache, settings: "KAFKA_LOG_DIRS=ROOT/new", want: "error: KAFKA_LOG_DIRS puts the data in /new, which has none, but this broker's data is in " + apache},
		{data: apache, settings: "KAFKA_CFG_LOG_DIR=ROOT" + apache + "/logs", want: "error: KAFKA_CFG_LOG_DIR puts"},
		{data: bitnami, settings: "log.dirs=ROOT/new", want: "error: server.properties puts"},
		{mounts: "/data", data: "/data", want: "error: data in /data: set KAFKA_LOG_DIRS"},
		{mounts: "/data", data: "/data/one", settings: "KAFKA_LOG_DIRS=ROOT/data/uno", want: "error: data is in /data/one"},
		{mounts: "/data", data: "/data/one", settings: "KAFKA_LOG_DIRS=ROOT/data/two;KAFKA_NODE_ID=2", want: "/data/two"},
	} {
		root := t.TempDir()
		files := make(map[string]string)
		for mount := range strings.FieldsSeq("/ /proc " + test.mounts) {
			files["/proc/self/mountinfo"] += "1 2 8:1 / " + mount + " rw - ext4 /dev/sda1 rw\n"
		}
		for directory := range strings.FieldsSeq(test.data) {
			files[directory+"/minnow.identity"] = string(identity)
		}
		for name, content := range files {
			if os.MkdirAll(filepath.Dir(root+name), 0o750) != nil || os.WriteFile(root+name, []byte(content), 0o600) != nil {
				t.Fatal("cannot write", name)
			}
		}
		settings, environment := resolve(t, strings.ReplaceAll(test.settings, "ROOT", root))
		got, err := ImageDataDir(root, settings, environment)
		if cause, wantsError := strings.CutPrefix(test.want, "error: "); wantsError {
			if err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), root, ""), cause) {
				t.Errorf("%+v: got %q, %v", test, got, err)
			}
		} else if got != root+test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
