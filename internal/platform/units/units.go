// Package units reads durations and sizes as people type them, and writes them back
// exactly. The console's core/units.js does the same in the browser, and both are
// tested against testdata/cases.json. The package has no state.
package units

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// unit is a multiple of a millisecond or of a byte.
type unit struct {
	factor int64
	// name is used for output. If it is empty, the unit is accepted but never written.
	name      string
	spellings string
}

const day = 24 * 60 * 60 * 1000

// Both tables list the largest unit first.
var (
	durationUnits = []unit{
		{365 * day, "", "y yr yrs year years"},
		{30 * day, "", "mo month months"},
		{7 * day, "", "w wk wks week weeks"},
		{day, "days", "d day days"},
		{3_600_000, "hours", "h hr hrs hour hours"},
		{60_000, "minutes", "m min mins minute minutes"},
		{1000, "seconds", "s sec secs second seconds"},
		{1, "ms", "ms msec msecs milli millis millisecond milliseconds"},
	}
	// A bare K, M, G or T is binary, as it is to Docker, systemd and Java.
	sizeUnits = []unit{
		{1 << 40, "TiB", "t ti tib tebibyte tebibytes"},
		{1e12, "TB", "tb terabyte terabytes"},
		{1 << 30, "GiB", "g gi gib gibibyte gibibytes"},
		{1e9, "GB", "gb gigabyte gigabytes"},
		{1 << 20, "MiB", "m mi mib mebibyte mebibytes"},
		{1e6, "MB", "mb megabyte megabytes"},
		{1 << 10, "KiB", "k ki kib kibibyte kibibytes"},
		{1e3, "", "kb kilobyte kilobytes"},
		{1, "bytes", "b byte bytes"},
	}
)

// ErrAmbiguous is wrapped by the error for a duration such as "6M".
var ErrAmbiguous = errors.New("could mean minutes or months")

// maxTextBytes is far above the longest sensible input, and bounds the arithmetic.
const maxTextBytes = 100

// term matches a number, which may have commas between thousands, and its unit.
var term = regexp.MustCompile(`^([1-9]\d{0,2}(?:,\d{3})+|\d*\.\d+|\d+)\s*([A-Za-z]*)[\s,]*(?:and\s+)?`)

// ParseDuration returns the milliseconds in a text such as "7d", "1.5 hours" or
// "1h 30m". A month is 30 days and a year 365. Every number but 0 needs a unit.
func ParseDuration(text string) (millis int64, err error) {
	return parse(text, durationUnits, "duration", "30s, 15min, 12h or 7 days")
}

// ParseSize returns the bytes in a text such as "512KiB" or "1.5 GB". Every number but
// 0 needs a unit.
func ParseSize(text string) (bytes int64, err error) {
	return parse(text, sizeUnits, "size", "512KiB, 100 MB or 1.5GiB")
}

func parse(text string, table []unit, noun, examples string) (int64, error) {
	invalid := fmt.Errorf("%.40q is not a %s: write one such as %s", text, noun, examples)
	rest := strings.Join(strings.Fields(text), " ")
	if rest == "0" {
		return 0, nil
	}
	if rest == "" || len(rest) > maxTextBytes {
		return 0, invalid
	}
	total := new(big.Rat)
	for rest != "" {
		match := term.FindStringSubmatch(rest)
		if match == nil {
			return 0, invalid
		}
		number, spelling := match[1], match[2]
		rest = rest[len(match[0]):]
		index := slices.IndexFunc(table, func(u unit) bool { return slices.Contains(strings.Fields(u.spellings), strings.ToLower(spelling)) })
		switch {
		case spelling == "" && rest == "":
			return 0, fmt.Errorf("%q needs a unit, as in %s", text, examples)
		case spelling == "M" && noun == "duration":
			return 0, fmt.Errorf("%q %w: write %s min or %[3]s months", text, ErrAmbiguous, number)
		case index < 0:
			return 0, invalid
		}
		amount, _ := new(big.Rat).SetString(strings.ReplaceAll(number, ",", "")) // The pattern matches only valid numbers.
		total.Add(total, amount.Mul(amount, big.NewRat(table[index].factor, 1)))
	}
	// Round up, so that a tiny amount does not become 0, which often has a special meaning.
	rounded := new(big.Int).Quo(total.Num(), total.Denom())
	if !total.IsInt() {
		rounded.Add(rounded, big.NewInt(1))
	}
	if !rounded.IsInt64() {
		return 0, fmt.Errorf("%q is too large", text)
	}
	return rounded.Int64(), nil
}

// FormatDuration writes milliseconds in the largest unit that divides them, such as "36 hours".
func FormatDuration(millis int64) string { return format(millis, durationUnits) }

// FormatSize writes bytes in the largest unit that divides them, such as "1536 MiB".
func FormatSize(bytes int64) string { return format(bytes, sizeUnits) }

func format(amount int64, table []unit) string {
	chosen := table[slices.IndexFunc(table, func(u unit) bool {
		return u.factor == 1 || u.name != "" && amount != 0 && amount%u.factor == 0
	})]
	if amount == chosen.factor && chosen.name != "ms" {
		return "1 " + strings.TrimSuffix(chosen.name, "s")
	}
	return fmt.Sprintf("%d %s", amount/chosen.factor, chosen.name)
}
