package transcript

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ToolResult is what a run of a command-line tool left behind.
type ToolResult struct{ ExitCode, Stdout, Stderr string }

// Reading says how to read a tool's output.
type Reading struct {
	AnyOrder bool     // the order of lines means nothing
	Hide     []string // patterns whose groups are ids or times
}

var (
	exceptionName = regexp.MustCompile(`\b(org\.apache\.kafka|java\.lang)\.[\w.]+(Exception|Error)\b`)
	// What follows is the broker's own wording.
	beforeFreeText = regexp.MustCompile(`(Exception:|Error while executing topic command :|Could not \w+ \S+ to \d+\.).*`)
	base64ID       = regexp.MustCompile(`(?i)(id"?: ?"?)([\w-]{22})($|\W)`)
	milliseconds   = regexp.MustCompile(`\b\d{13}\b`)
	absolutePath   = regexp.MustCompile(`(^|[ "=])/[a-zA-Z][^ "]+`)
)

// Tool builds the tree of a tool's run: its exit code, each line of its output,
// and the exceptions that it reports.
func (n *Normaliser) Tool(name string, result ToolResult, reading Reading) Field {
	var lines []string
	for line := range strings.Lines(result.Stdout) {
		// Column widths follow the lengths of ids.
		line = strings.Join(strings.Fields(line), " ")
		foreign := anyPrefix.MatchString(line) && !strings.Contains(line, n.scope.Prefix)
		if line != "" && !foreign {
			lines = append(lines, hide(line, reading.Hide))
		}
	}
	if reading.AnyOrder {
		slices.Sort(lines)
	}
	output := Field{Label: ".Output", Value: Present}
	repeats := map[string]int{}
	var order []string
	for _, line := range lines {
		line = n.line(line)
		repeats[line]++
		if repeats[line] > 1 {
			line += " #" + strconv.Itoa(repeats[line])
		}
		output.Children = append(output.Children, Field{Label: "[" + line + "]", Value: Printed})
		order = append(order, line)
	}
	if !reading.AnyOrder {
		output.Children = append(output.Children, Field{Label: orderOf, Value: strings.Join(order, " | ")})
	}
	exceptions := exceptionName.FindAllString(result.Stderr, -1)
	slices.Sort(exceptions)
	return Field{Label: name, Value: Answered, Children: []Field{
		{Label: ".ExitCode", Value: result.ExitCode},
		output,
		{Label: ".Exceptions", Value: strconv.Quote(strings.Join(slices.Compact(exceptions), " "))},
	}}
}

func hide(line string, patterns []string) string {
	for _, pattern := range patterns {
		for _, match := range slices.Backward(regexp.MustCompile(pattern).FindAllStringSubmatchIndex(line, -1)) {
			for group := len(match) - 2; group >= 2; group -= 2 {
				line = line[:match[group]] + "<hidden>" + line[match[group+1]:]
			}
		}
	}
	return line
}

func (n *Normaliser) line(line string) string {
	line = beforeFreeText.ReplaceAllString(line, "$1 "+freeText)
	line = absolutePath.ReplaceAllString(line, "$1<path>")
	line = base64ID.ReplaceAllStringFunc(line, func(match string) string {
		parts := base64ID.FindStringSubmatch(match)
		return parts[1] + n.alias("id", parts[2]) + parts[3]
	})
	line = milliseconds.ReplaceAllStringFunc(line, func(digits string) string {
		millis, _ := strconv.ParseInt(digits, 10, 64)
		return n.time(millis)
	})
	return n.withoutIDs(line)
}
