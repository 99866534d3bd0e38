package main

import (
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/report"
)

func TestFindingsAreWrappedAroundCommandsAndStayText(t *testing.T) {
	command := "`minnow group reset " + strings.Repeat("g", 60) + " --to earliest`"
	var out strings.Builder
	writeFindings(&out, report.Findings{Omitted: 2, Findings: []report.Finding{{
		Severity: "warning", Title: "Group \x1b[2J is late.", Evidence: strings.Repeat("word ", 19) + "end.", Remedy: "Stop it and run " + command + ".",
	}}})
	lines := strings.Split(out.String(), "\n")
	want := []string{
		"  seen: " + strings.Repeat("word ", 17) + "word", "        word end.", "  fix:  Stop it and run", "        " + command + ".", "",
		"2 more of these kinds are not shown.", "",
	}
	if !strings.HasPrefix(lines[0], "warning: ") || strings.Contains(lines[0], "\x1b") || strings.Join(lines[1:], "\n") != strings.Join(want, "\n") {
		t.Errorf("got:\n%s", &out)
	}
}
