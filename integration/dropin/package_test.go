package dropin

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	file, err := os.Stat(path)
	if harness.Must(t, err); file.Mode().Perm() != want {
		t.Errorf("%s has the mode %o, want %o", path, file.Mode().Perm(), want)
	}
}

// An upgrade keeps the mode of a settings file that is there, so the package's script has to correct it.
func TestAnUpgradeOfThePackageHidesTheSettingsFromOtherUsers(t *testing.T) {
	t.Parallel()
	root, tools := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(root, "etc/group"), "minnow:x:"+strconv.Itoa(os.Getgid())+":\n")
	for _, name := range []string{"etc/minnow/server.properties", "etc/default/minnow"} {
		harness.Must(t, os.Chmod(writeFile(t, filepath.Join(root, name), ""), 0o644))
	}
	harness.Must(t, os.Chmod(filepath.Join(root, "etc/minnow"), 0o755))
	// dpkg-statoverride fails for a path that has no override.
	for name, standIn := range map[string]string{"systemd-sysusers": "true", "deb-systemd-helper": "true", "dpkg-statoverride": "false"} {
		path, err := exec.LookPath(standIn)
		harness.Must(t, err)
		harness.Must(t, os.Symlink(path, filepath.Join(tools, name)))
	}
	script := exec.Command("sh", filepath.Join(harness.Root(t), "deploy/debian/postinst"), "configure", "0.1")
	script.Env = []string{"DPKG_ROOT=" + root, "PATH=" + tools + ":" + os.Getenv("PATH")}
	harness.Output(t, script)

	wantMode(t, filepath.Join(root, "etc/minnow"), 0o750)
	wantMode(t, filepath.Join(root, "etc/minnow/server.properties"), 0o640)
	wantMode(t, filepath.Join(root, "etc/default/minnow"), 0o640)
}
