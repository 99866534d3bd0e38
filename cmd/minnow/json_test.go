package main

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryJSONFieldIsInCamelCase(t *testing.T) {
	exempt := map[string]string{
		"internal/security/clientconf/oauth.go":    "its names are OAuth's",
		"log/datadir/identity.go":                  "only Minnow reads its checksummed file",
		"internal/registry/compatibility.go":       "its names are Confluent's",
		"internal/registry/errors.go":              "its names are Confluent's",
		"internal/registry/registrytest/replay.go": "its names are those of the recorded scenarios",
	}
	tag, camelCase := regexp.MustCompile(`json:"([^",]+)`), regexp.MustCompile(`^(-|[a-z]+([A-Z][a-z]+)*[0-9]*)$`)
	module, fields := os.DirFS("../.."), 0
	visit := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, ".pb.go") || exempt[path] != "" {
			return err
		}
		source, err := fs.ReadFile(module, path)
		for _, match := range tag.FindAllSubmatch(source, -1) {
			if fields++; !camelCase.Match(match[1]) {
				t.Errorf("%s has the field %s", path, match[1])
			}
		}
		return err
	}
	for _, root := range []string{"cmd", "internal", "log", "metadata"} {
		if err := fs.WalkDir(module, root, visit); err != nil {
			t.Fatal(err)
		}
	}
	if fields < 100 {
		t.Errorf("only %d fields were found", fields)
	}
}
