package httpapi

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryCurlCommandInTheDocsSucceeds(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/http.md")
	if err != nil {
		t.Fatal(err)
	}
	e, ran := start(t), 0
	command := regexp.MustCompile(`^curl -s (?:-X (\w+) )?(?:'localhost:8092(\S+)'|localhost:8092([\w/]+))(?: -d '([^']+)')?\s*$`)
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, "curl ") {
			continue
		}
		parts := command.FindStringSubmatch(line)
		if parts == nil {
			t.Fatal("this test cannot read", line)
		}
		method, path, body := parts[1], parts[2]+parts[3], parts[4]
		if method == "" && body != "" {
			method = "POST"
		} else if method == "" {
			method = "GET"
		}
		if ran++; strings.Contains(path, "/tail?") {
			e.tail("orders", path[strings.Index(path, "?")+1:]).next().has("record.value", "hello")
		} else {
			e.ok(method+" "+path, body)
		}
	}
	if ran == 0 {
		t.Error("the page has no command")
	}
}
