//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

// A block that serves stays running for those after it, and a text block is the
// output of the block before it.
func TestEachCommandOfTheManualRunsAsWritten(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	directory := t.TempDir()
	self, _ := os.Executable()
	if err := os.Symlink(self, filepath.Join(directory, "minnow")); err != nil {
		t.Fatal(err)
	}
	environment := []string{roleVariable + "=minnow", "GORACE=atexit_sleep_ms=0", "PATH=" + directory + ":" + os.Getenv("PATH")}

	var address, output string
	var scripts int
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		switch language, text := block[1], block[2]; {
		case language == "text" && output != text:
			t.Errorf("the manual shows\n%sbut the output is\n%s", text, output)
		case language == "text":
		case strings.HasPrefix(text, "minnow --"):
			address = serveInBackground(t, strings.Fields(strings.ReplaceAll(text, "\\\n", ""))[1:])
		default:
			shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", text)
			shell.Dir, shell.Env, shell.Stderr = directory, slices.Concat(environment, []string{"MINNOW_BOOTSTRAP=" + address}), t.Output()
			printed, err := shell.Output()
			if output, scripts = string(printed), scripts+1; err != nil {
				t.Fatalf("%s%v, after\n%s", text, err, output)
			}
		}
	}
	if scripts < 10 {
		t.Errorf("only %d scripts were found", scripts)
	}
}

// serveInBackground serves on free ports until the test ends.
func serveInBackground(t *testing.T, arguments []string) (address string) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	stdout, pipe := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		defer pipe.Close()
		environment := []string{"MINNOW_LISTEN=127.0.0.1:0", "MINNOW_HTTP=off", "MINNOW_OFFSETS_TOPIC_NUM_PARTITIONS=4"}
		exited <- run(ctx, cli.Process{Arguments: arguments, Environment: environment, Stdout: pipe, Stderr: io.Discard})
	}()
	t.Cleanup(func() {
		stop()
		<-exited
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("minnow %q is not ready: %v", arguments, err)
	}
	return strings.TrimPrefix(strings.Fields(line)[1], "kafka=")
}

func TestTheExamplesInHelpAreCommandLinesThatParse(t *testing.T) {
	var visit func(command *cobra.Command)
	visit = func(command *cobra.Command) {
		for _, example := range regexp.MustCompile(`(?m)(?:^|\| )minnow ([^|>#\n]*)`).FindAllStringSubmatch(command.Example, -1) {
			found, rest, err := rootCommand(cli.Process{}).Find(strings.Fields(example[1]))
			if err == nil && found.HasParent() {
				err = found.ParseFlags(rest)
			}
			if err != nil {
				t.Errorf("minnow %s: %v", example[1], err)
			}
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(rootCommand(cli.Process{}))
}
