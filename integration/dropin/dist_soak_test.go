//go:build soak && linux

package dropin

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

const module = "github.com/minnow/minnow"

// build runs a command that may compile everything from cold caches.
func build(t *testing.T, directory string, variables []string, name string, arguments ...string) string {
	t.Helper()
	command := harness.Program(t, name, "what CONTRIBUTING.md lists for make dist", arguments...)
	command.Dir, command.Env = directory, append(os.Environ(), variables...)
	process := harness.Start(t, command)
	process.WaitUpTo(45 * time.Minute)
	return process.Succeed()
}

// cloneCommit returns a copy of the checkout's last commit, so that nothing uncommitted can help.
func cloneCommit(t *testing.T) string {
	clone := filepath.Join(t.TempDir(), "minnow")
	build(t, "", nil, "git", "clone", "--quiet", harness.Root(t), clone)
	return clone
}

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(pattern...))
	if err != nil || len(matches) != 1 {
		t.Fatalf("%s matches %q: %v", filepath.Join(pattern...), matches, err)
	}
	return matches[0]
}

// serveFrom exercises the broker that a command line starts, in an empty directory.
func serveFrom(t *testing.T, line ...string) {
	t.Helper()
	command := exec.Command(line[0], append(line[1:], "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")...)
	command.Dir, command.Env = t.TempDir(), []string{}
	broker := harness.Start(t, command)
	kafka, web, _ := strings.Cut(broker.AwaitLine("ready kafka="), " http=")
	exercise(t, &harness.Endpoint{Address: kafka, Replicas: 1})
	wantOK(t, "http://"+web+"/")
	stopCleanly(t, broker)
}

func TestWhatIsReleasedWorks(t *testing.T) {
	clone := cloneCommit(t)
	dist := filepath.Join(clone, "dist")
	// release builds for some platforms, or for all, and wants a number of files with the right checksums.
	release := func(t *testing.T, platforms string, files int) {
		build(t, clone, nil, "make", "dist", "PLATFORMS="+platforms)
		if checked := build(t, dist, nil, "sha256sum", "--check", "--strict", "SHA256SUMS"); strings.Count(checked, ": OK") != files {
			t.Errorf("want %d files:\n%s", files, checked)
		}
	}

	for machine, emulator := range map[string]string{"amd64": "qemu-x86_64-static", "arm64": "qemu-aarch64-static", "armv7": "qemu-arm-static"} {
		t.Run(machine, func(t *testing.T) {
			release(t, "linux/"+machine, 2)
			unpacked := t.TempDir()
			build(t, unpacked, nil, "tar", "-xf", only(t, dist, "*_linux_"+machine+".tar.gz"))
			binary := only(t, unpacked, "*", "minnow")
			wantText(t, readFile(t, filepath.Dir(binary), "THIRD_PARTY_LICENSES"), "go.etcd.io/raft")
			file, err := elf.Open(binary)
			harness.Must(t, err)
			defer file.Close()
			if file.Section(".interp") != nil {
				t.Error("the binary is not static")
			}
			t.Logf("the binary has %d bytes", len(readFile(t, binary)))
			if machine == runtime.GOARCH {
				serveFrom(t, binary)
			} else {
				serveFrom(t, harness.Program(t, emulator, "qemu-user-static").Path, binary)
			}
		})
	}
	t.Run("deb", func(t *testing.T) {
		release(t, "linux/"+runtime.GOARCH, 2)
		first := readFile(t, dist, "SHA256SUMS")
		if release(t, "linux/"+runtime.GOARCH, 2); readFile(t, dist, "SHA256SUMS") != first {
			t.Error("two builds of one commit differ")
		}
		installPackage(t, only(t, dist, "*_"+runtime.GOARCH+".deb"))
	})
	t.Run("all", func(t *testing.T) {
		release(t, "", 10)
		for _, machine := range []string{"amd64", "arm64"} {
			wantText(t, build(t, dist, nil, "tar", "-tf", only(t, dist, "*_darwin_"+machine+".tar.gz")), "/minnow\n")
			wantText(t, build(t, dist, nil, "unzip", "-l", only(t, dist, "*_windows_"+machine+".zip")), "/minnow.exe\n")
		}
	})
}

// installPackage has dpkg install into an empty root, runs the unit's command there, and purges the package again.
func installPackage(t *testing.T, deb string) {
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "var/lib/dpkg/status"), "")
	dpkg := func(arguments ...string) {
		options := []string{"dpkg", "--root", root, "--log", filepath.Join(root, "log"), "--force-script-chrootless", "--force-depends"}
		build(t, root, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}, "fakeroot", append(options, arguments...)...)
	}
	dpkg("--install", deb)
	wantText(t, readFile(t, root, "etc/passwd"), "minnow:")
	wantMode(t, filepath.Join(root, "etc/minnow"), 0o750)
	wantMode(t, filepath.Join(root, "etc/minnow/server.properties"), 0o640)
	enabled := only(t, root, "etc/systemd/system/multi-user.target.wants/minnow.service")

	inRoot := strings.NewReplacer("/usr/", root+"/usr/", "/etc/", root+"/etc/", "/var/", root+"/var/")
	settings := filepath.Join(root, "etc/minnow/server.properties")
	writeFile(t, settings, inRoot.Replace(readFile(t, settings)))
	unit := readFile(t, root, "usr/lib/systemd/system/minnow.service")
	line := regexp.MustCompile(`(?m)^ExecStart=(.*)$`).FindStringSubmatch(unit)[1]
	serveFrom(t, strings.Fields(inRoot.Replace(line))...)
	moved := writeFile(t, filepath.Join(t.TempDir(), "minnow.service"), strings.Replace(unit, line, inRoot.Replace(line), 1))
	harness.Must(t, os.Chmod(moved, 0o644))
	if result := harness.Run(t, harness.Program(t, "systemd-analyze", "systemd", "verify", moved)); result.ExitCode != 0 || result.Stderr != "" {
		t.Errorf("systemd finds fault with the unit: %s", result.Stderr)
	}
	build(t, root, nil, "systemd-analyze", "security", "--offline=true", "--threshold=15", moved)

	dpkg("--purge", "minnow")
	if _, err := os.Lstat(enabled); err == nil {
		t.Error("the purged service is still enabled")
	}
	if data, _ := os.ReadDir(filepath.Join(root, "var/lib/minnow")); len(data) == 0 {
		t.Error("the purge took the data")
	}
}

func TestTheModuleInstallsFromGit(t *testing.T) {
	clone, binaries := cloneCommit(t), t.TempDir()
	commit := strings.TrimSpace(build(t, clone, nil, "git", "rev-parse", "HEAD"))
	usual := strings.Fields(build(t, clone, nil, "go", "env", "GOMODCACHE", "GOPROXY"))
	// Git finds the module's address in the clone, and a module cache of its own keeps the commit out of the user's.
	variables := []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOPROXY=file://" + usual[0] + "/cache/download," + usual[1], "GOMODCACHE=" + t.TempDir(),
		"GOFLAGS=-modcacherw -trimpath", "GOBIN=" + binaries, "CGO_ENABLED=0",
	}
	build(t, binaries, variables, "go", "install", module+"/cmd/minnow@"+commit)
	wantText(t, build(t, binaries, nil, filepath.Join(binaries, "minnow"), "version"), commit[:12])
	serveFrom(t, filepath.Join(binaries, "minnow"))

	fresh := t.TempDir()
	writeFile(t, filepath.Join(fresh, "fresh_test.go"), readFile(t, "testdata/fresh_test.go"))
	build(t, fresh, variables, "go", "mod", "init", "example.com/fresh")
	build(t, fresh, variables, "go", "get", module+"@"+commit)
	build(t, fresh, variables, "go", "mod", "tidy")
	wantText(t, build(t, fresh, variables, "go", "test", "-v"), "--- PASS: TestRoundTrip")
}
