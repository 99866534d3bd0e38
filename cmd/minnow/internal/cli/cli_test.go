package cli

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const hostile = "a\x1b[2J\u009b\u202e\r\n\t\x7f é\\"

func TestNothingThatATerminalActsOnIsPrinted(t *testing.T) {
	if got, want := Safe(hostile+"\xff\ufffd"), `a\x1b[2J\u009b\u202e\r\n\t\x7f é\\xff`+"\ufffd"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var table, encoded strings.Builder
	rows := NewTable(&table, "A", "B", "C")
	rows.Row("x\ty\n", (*int64)(nil), []int32{1, 2})
	if rows.Flush(); table.String() != "A       B  C\nx\\ty\\n  -  1,2\n" {
		t.Errorf("the table is %q", table.String())
	}
	var decoded string
	if WriteJSON(&encoded, hostile) != nil || json.Unmarshal([]byte(encoded.String()), &decoded) != nil || decoded != hostile ||
		strings.ContainsFunc(strings.TrimSuffix(encoded.String(), "\n"), isTerminalControl) {
		t.Errorf("the JSON is %q", encoded.String())
	}
}

func TestSizes(t *testing.T) {
	for got, want := range map[string]string{
		Bytes(1023): "1023 B", Bytes(1536): "1.5 KiB", Bytes(1<<20 - 1): "1.0 MiB", Bytes(1<<63 - 1): "8.0 EiB",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBootstrapAddressesAreCompletedOrRefused(t *testing.T) {
	for given, want := range map[string]string{
		"a:1, b": "a:1 b:9092", "PLAINTEXT://a:1": "a:1", "[::1]": "[::1]:9092", ":1": "localhost:1",
		"9092": "", "a:0": "", "a:x": "", "a:1,": "", "http://a:8092": "", "::1": "",
	} {
		if got, err := parseBootstrap(given); strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", given, got, err)
		}
	}
}

type terminalWriter struct{ io.Writer }

func (terminalWriter) IsTerminal() bool { return true }

func TestProgressShowsOnlyForLongWorkAndLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal, log strings.Builder
		both := []*Progress{NewProgress(Process{Stderr: terminalWriter{&terminal}}), NewProgress(Process{Stderr: &log})}
		for step, wait := range []time.Duration{0, progressDelay, 0, logInterval} {
			<-time.After(wait)
			both[0].Update("%d", step)
			both[1].Update("%d", step)
		}
		both[0].Done()
		both[1].Done()
		if terminal.String() != eraseLine+"1"+eraseLine+"3"+eraseLine || log.String() != "3\n" {
			t.Errorf("the terminal has %q, and the log %q", terminal.String(), log.String())
		}
	})
}
