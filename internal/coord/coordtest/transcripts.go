// Package coordtest runs the transcripts by which the state machines are tested.
package coordtest

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata with what the machine does now")

// Transcripts runs a subtest for each testdata/*.txt. play runs a transcript's commands, and
// returns them together with their output. The result must equal the file. With -update the
// file is rewritten instead.
func Transcripts(t *testing.T, play func(t *testing.T, transcript string) string) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.ReplaceAll(string(content), "\r\n", "\n")
			got := play(t, want)
			if !*update {
				compare(t, path, got, want)
			} else if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func compare(t *testing.T, path, got, want string) {
	gotLines, wantLines := strings.Split(got+"(end)", "\n"), strings.Split(want+"(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("%s:%d\n got %s\nwant %s\nrun with -update and read the diff", path, i+1, gotLines[i], wantLines[i])
		}
	}
}
