package units

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

type testCase struct {
	Typed, Shown, Error string
	Value               int64 `json:",string"`
}

func TestAmountsAreReadAsPeopleTypeThem(t *testing.T) {
	var cases struct{ Durations, Sizes []testCase }
	content, err := os.ReadFile("testdata/cases.json")
	if err == nil {
		err = json.Unmarshal(content, &cases)
	}
	if err != nil || len(cases.Durations) == 0 || len(cases.Sizes) == 0 {
		t.Fatal("no cases:", err)
	}
	check(t, cases.Durations, ParseDuration, FormatDuration)
	check(t, cases.Sizes, ParseSize, FormatSize)
}

func check(t *testing.T, cases []testCase, parse func(string) (int64, error), format func(int64) string) {
	t.Helper()
	for _, c := range cases {
		value, err := parse(c.Typed)
		if c.Error != "" {
			if err == nil || !strings.Contains(err.Error(), c.Error) {
				t.Errorf("%q: got %d, %v; want the error %q", c.Typed, value, err, c.Error)
			}
			continue
		}
		again, _ := parse(format(value))
		if err != nil || value != c.Value || format(value) != c.Shown || again != value {
			t.Errorf("%q: got %d, shown as %q, %v; want %d and %q", c.Typed, value, format(value), err, c.Value, c.Shown)
		}
	}
}
