package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// fetchTimeout bounds a download or a build from cold caches.
const fetchTimeout = 15 * time.Minute

// Root returns the top directory of the checkout.
func Root(t T) string {
	t.Helper()
	directory, err := os.Getwd()
	Must(t, err)
	for ; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if _, err := os.Stat(filepath.Join(directory, "integration", "go.mod")); err == nil {
			return directory
		}
	}
	t.Fatalf("the working directory is not inside a checkout of Minnow")
	return ""
}

// cached returns a directory that fill has completed, now or in an earlier run with the same name and inputs.
func cached(t T, name string, inputs []byte, fill func(directory string)) string {
	t.Helper()
	cache := os.Getenv("MINNOW_TEST_CACHE")
	if cache == "" {
		cache = filepath.Join(Root(t), ".cache")
	}
	digest := sha256.Sum256(inputs)
	directory, err := filepath.Abs(filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:6])))
	Must(t, err)

	defer lockFile(t, directory+".lock")()
	if _, err := os.Stat(directory); err == nil {
		return directory
	}
	partial := directory + ".partial"
	Must(t, os.RemoveAll(partial))
	Must(t, os.Mkdir(partial, 0o750))
	fill(partial)
	Must(t, os.Rename(partial, directory))
	return directory
}

// lockFile excludes other goroutines and processes that lock the same path, until unlock is called.
func lockFile(t T, path string) (unlock func()) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	file, err := os.Create(path)
	Must(t, err)
	Must(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return func() { _ = file.Close() }
}

// fetch runs a download or a build.
func fetch(t T, command *exec.Cmd) {
	t.Helper()
	process := Start(t, command)
	process.WaitUpTo(fetchTimeout)
	process.Succeed()
}
