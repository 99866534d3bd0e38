package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// suiteTimeout bounds a run of another project's tests.
const suiteTimeout = 30 * time.Minute

// GoSuite is a part of the tests of a Go package that the integration module depends on.
type GoSuite struct {
	Package string
	// Tests are the top-level tests to run. They are named one by one because suites also hold tests that dial fixed addresses.
	Tests []string
	// Without are patterns for go test's -skip flag: subtests of Tests to leave out.
	Without []string
	// Parallel is how many tests may run at once, or 0 for go test's default.
	Parallel int
	// Env holds further environment variables, as KEY=VALUE.
	Env []string
}

// Run runs the suite, and fails the test unless all its tests ran and passed. A skip counts as a failure, since
// suites skip what a broker does not advertise.
func (s GoSuite) Run(t T) {
	t.Helper()
	versions, err := os.ReadFile(filepath.Join(Root(t), "integration", "go.mod"))
	Must(t, err)
	binary := filepath.Join(cached(t, "suite", append(versions, s.Package+runtime.Version()...), func(directory string) {
		fetch(t, exec.Command("go", "test", "-c", "-vet=off", "-o", filepath.Join(directory, "suite.test"), s.Package))
	}), "suite.test")

	command := exec.Command(binary, "-test.v", "-test.run=^("+strings.Join(s.Tests, "|")+")$", "-test.skip="+strings.Join(s.Without, "|"))
	if s.Parallel > 0 {
		command.Args = append(command.Args, "-test.parallel="+strconv.Itoa(s.Parallel))
	}
	command.Env = append(os.Environ(), s.Env...)
	result := Start(t, command).WaitUpTo(suiteTimeout)

	var passed, problems []string
	for _, line := range regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+)`).FindAllStringSubmatch(result.Stdout, -1) {
		if verdict, name := line[1], line[2]; verdict == "PASS" {
			passed = append(passed, name)
		} else {
			problems = append(problems, verdict+" "+name)
		}
	}
	for _, name := range s.Tests {
		if !slices.Contains(passed, name) {
			problems = append(problems, "no pass for "+name)
		}
	}
	if len(problems) > 0 || result.ExitCode != 0 {
		t.Fatalf("%s\n%s\n%s exited with %d:\n%s", result.Stdout, result.Stderr, s.Package, result.ExitCode, strings.Join(problems, "\n"))
	}
	t.Logf("%d tests and subtests of %s passed", len(passed), s.Package)
}
