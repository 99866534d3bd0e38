//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInFlagsAreFoundBeforeAnythingRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	for arguments, want := range map[string]string{
		"-rounds 0":                    "-rounds must be at least 1",
		"-scale 0":                     "-scale must be a number above 0",
		"-scale NaN":                   "-scale must be a number above 0",
		"-scale Inf":                   "-scale must be a number above 0",
		"cached":                       `"cached" is not a flag`,
		"-only cache":                  "-only takes any of start,defaults,cached,",
		"-brokers minnow,kafak":        "-brokers takes any of minnow,kafka,kfake,bare",
		"-brokers minnow,minnow":       "-brokers names minnow twice",
		"-minnow ./absent":             "-minnow cannot be run",
		"-chart absent/a.svg":          "-chart cannot be written",
		"-chart .":                     "-chart cannot be written",
		"-chart a.svg -brokers minnow": "put both in -brokers",
	} {
		if _, err := parseOptions(strings.Fields(arguments)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arguments, err, want)
		}
	}
}

func TestCheckingTheChartChangesNoFile(t *testing.T) {
	earlier, fresh := filepath.Join(t.TempDir(), "earlier.svg"), filepath.Join(t.TempDir(), "fresh.svg")
	if err := os.WriteFile(earlier, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{earlier, fresh} {
		if _, err := parseOptions([]string{"-chart", path}); err != nil {
			t.Fatal(err)
		}
	}
	if text, err := os.ReadFile(earlier); string(text) != "kept" {
		t.Errorf("the earlier chart has %q: %v", text, err)
	}
	if _, err := os.Stat(fresh); !os.IsNotExist(err) {
		t.Errorf("a file was left: %v", err)
	}
}
