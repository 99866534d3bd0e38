package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// FirstRelease is the commit of the first release, which stored format 1.
const FirstRelease = "917f8757cfa323c8f45840c7b74993431140dadd"

// MinnowBinaryAt returns the path of the minnow command, built from a commit in this checkout's history.
func MinnowBinaryAt(t T, commit string) string {
	t.Helper()
	return filepath.Join(cached(t, "minnow", []byte(commit+runtime.Version()), func(directory string) {
		source := t.TempDir()
		archive := filepath.Join(source, "source.tar")
		if result := Run(t, exec.Command("git", "-C", Root(t), "archive", "--output", archive, commit)); result.ExitCode != 0 {
			t.Fatalf("this test builds commit %s, and needs a git clone that has it (in a shallow one, run git fetch --unshallow): %s", commit, result.Stderr)
		}
		Output(t, exec.Command("tar", "-x", "-f", archive, "-C", source))
		build := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(directory, "minnow"), "./cmd/minnow")
		build.Dir = source
		fetch(t, build)
	}), "minnow")
}

// StartMinnowClusterFrom is StartMinnowCluster for another binary. Each node has its own link to the binary, and
// install points one at another, as a package upgrade would. The node runs it from its next start.
func StartMinnowClusterFrom(t T, binary string, size int, overrides Properties) (cluster *Cluster, install func(node *Broker, binary string)) {
	t.Helper()
	links := map[*Broker]string{}
	cluster = startCluster(t, size, overrides, nil, func(properties Properties) *Broker {
		link := filepath.Join(t.TempDir(), "minnow")
		Must(t, os.Symlink(binary, link))
		node := launchMinnow(t, link, properties.broker(t), []string{"--config", properties.File(t)})
		links[node] = link
		return node
	})
	return cluster, func(node *Broker, binary string) {
		t.Helper()
		Must(t, os.Remove(links[node]))
		Must(t, os.Symlink(binary, links[node]))
	}
}
