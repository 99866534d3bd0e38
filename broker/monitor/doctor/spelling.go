package doctor

import (
	"slices"
	"strings"
	"unicode"

	"github.com/minnow/minnow/internal/platform/wording"
)

// isMisspelling reports whether one topic name looks like a typo for another: they differ
// only in case and separators, or by one edit in one word. Names with different numbers,
// such as shard-1 and shard-2, differ on purpose.
func isMisspelling(typed, meant string) bool {
	const maxLengthDifference = 4
	if typed == meant || max(len(typed)-len(meant), len(meant)-len(typed)) > maxLengthDifference {
		return false
	}
	isSeparator := func(char rune) bool { return char == '.' || char == '_' || char == '-' }
	isNotDigit := func(char rune) bool { return !unicode.IsDigit(char) }
	a, b := strings.FieldsFunc(typed, isSeparator), strings.FieldsFunc(meant, isSeparator)
	for len(a) > 1 && len(b) > 1 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	isSimilar := strings.EqualFold(strings.Join(a, ""), strings.Join(b, "")) ||
		len(a) > 0 && len(b) > 0 && slices.Equal(a[1:], b[1:]) && canBeTypo(a[0], b[0]) && wording.EditDistance(typed, meant) == 1
	return isSimilar && slices.Equal(strings.FieldsFunc(typed, isNotDigit), strings.FieldsFunc(meant, isNotDigit))
}

// canBeTypo reports whether a difference between two words may be a mistake. It is not for
// short words (eu and us), another first letter (sales and tales), or a series (topicA and
// topicB).
func canBeTypo(a, b string) bool {
	const minLength = 4
	isLabel := func(char rune) bool { return unicode.IsUpper(char) || 'a' <= char && char <= 'c' }
	stem := strings.TrimRightFunc(a, isLabel)
	isSeries := stem != "" && stem == strings.TrimRightFunc(b, isLabel)
	return max(len(a), len(b)) >= minLength && a[0] == b[0] && !isSeries
}
