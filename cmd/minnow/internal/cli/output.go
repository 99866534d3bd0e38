package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
)

// Output prints a command's result, for a person or, with --json, for a script.
type Output struct {
	// JSON is whether --json was given.
	JSON   bool
	stdout io.Writer
}

// NewOutput gives a command the flag --json.
func NewOutput(command *cobra.Command, p Process) *Output {
	output := &Output{stdout: p.Stdout}
	command.Flags().BoolVar(&output.JSON, "json", false, "print JSON, for scripts")
	return output
}

// Print writes result as one line of JSON if --json was given, and otherwise calls forPeople to
// write it as text.
func (o *Output) Print(result any, forPeople func(w io.Writer)) error {
	if o.JSON {
		return WriteJSON(o.stdout, result)
	}
	buffered := bufio.NewWriter(o.stdout)
	forPeople(buffered)
	return buffered.Flush()
}

// WriteJSON writes a value as one line of JSON that is safe in a terminal.
func WriteJSON(w io.Writer, value any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only control characters below U+0020, and terminals act on others too.
	isUnescapedControl := func(r rune) bool { return r >= ' ' && isTerminalControl(r) }
	line := encoded.String()
	if strings.ContainsFunc(line, isUnescapedControl) {
		encoded.Reset()
		for _, r := range line {
			if isUnescapedControl(r) {
				fmt.Fprintf(&encoded, `\u%04x`, r)
			} else {
				encoded.WriteRune(r)
			}
		}
		line = encoded.String()
	}
	_, err := io.WriteString(w, line)
	return err
}

// Table aligns rows in columns. Nothing is written before Flush.
type Table struct{ columns *tabwriter.Writer }

// NewTable begins a table, with a first row of headings if there are any.
func NewTable(w io.Writer, headings ...string) Table {
	table := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		fmt.Fprintln(table.columns, strings.Join(headings, "\t"))
	}
	return table
}

// Row adds a row, making each cell Safe. A list is joined by commas. An empty
// cell, a nil pointer and a zero time show as "-", so that columns can be counted.
func (t Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(Safe(cellText(cell)), "-")
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

// Flush writes the table. A write error is kept by Output.Print's buffered writer, and returned
// from there.
func (t Table) Flush() { _ = t.columns.Flush() }

func cellText(cell any) string {
	value := reflect.Indirect(reflect.ValueOf(cell))
	if !value.IsValid() {
		return "" // The cell is nil, or a nil pointer.
	}
	switch cell := value.Interface().(type) {
	case time.Time:
		if cell.IsZero() {
			return ""
		}
		return cell.UTC().Format(time.RFC3339)
	case []string:
		return strings.Join(cell, ",")
	case []int32:
		return Join(cell)
	}
	return fmt.Sprint(value)
}

// Join returns broker ids or partition numbers as "1,2,3".
func Join(numbers []int32) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(int(number))
	}
	return strings.Join(texts, ",")
}
