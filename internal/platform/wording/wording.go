// Package wording has the helpers that messages for people share: plurals, shell
// quoting, and the search behind "did you mean". Its functions are pure.
package wording

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// Count returns a number with its noun, such as "1 record" or "2 records".
func Count[N ~int | ~int32 | ~int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// ShellQuote returns a name or a path as it must be typed in a POSIX shell, for a
// command that a message suggests.
func ShellQuote(word string) string {
	needsQuotes := func(r rune) bool {
		isAlphanumeric := r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
		return !isAlphanumeric && !strings.ContainsRune("._-:,/@+", r) && r != filepath.Separator
	}
	if word != "" && !strings.ContainsFunc(word, needsQuotes) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Closest returns the first candidate with the smallest [EditDistance] from name, or ""
// if every candidate is more than maxEdits away.
func Closest(name string, candidates []string, maxEdits int) string {
	best := ""
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) > maxEdits {
			continue // This also bounds the work for a very long name.
		}
		if distance := EditDistance(name, candidate); distance <= maxEdits {
			best, maxEdits = candidate, distance-1
		}
	}
	return best
}

// EditDistance counts the edits that turn a into b, ignoring case. An edit inserts,
// deletes or replaces one byte, or swaps two neighbours (optimal string alignment).
func EditDistance(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	twoAbove, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		twoAbove, above, row = above, row, twoAbove
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(above[j], above[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = min(row[j+1], above[j])
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], twoAbove[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
