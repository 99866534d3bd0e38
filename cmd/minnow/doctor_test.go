package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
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

func TestTheCommandsThatTheDoctorAdvisesParse(t *testing.T) {
	paths, _ := filepath.Glob("../../broker/monitor/doctor/*.go")
	var advised int
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile("`minnow ([^`]*)`").FindAllStringSubmatch(string(source), -1) {
			advised++
			found, rest, err := rootCommand(cli.Process{}).Find(strings.Fields(strings.NewReplacer("%s", "name", "%d", "1").Replace(match[1])))
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err != nil || found.HasSubCommands() {
				t.Errorf("%s: %v", match[0], err)
			}
		}
	}
	if advised < 10 {
		t.Errorf("only %d commands were found", advised)
	}
}
