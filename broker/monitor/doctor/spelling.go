package doctor

import (
	"slices"
	"strings"
)

// The shortest words in which an edit is taken for a slip. Shorter ones, as in
// events-eu and events-us, differ on purpose.
const (
	minWord          = 4
	minWordToReplace = 5
)

func isSeparator(char rune) bool { return char == '.' || char == '_' || char == '-' }
func isLower(char byte) bool     { return char >= 'a' && char <= 'z' }
func isUpper(char byte) bool     { return char >= 'A' && char <= 'Z' }

// isMisspelling reports whether one topic name looks like a slip for another: it differs
// only in case and separators, or by one letter added, dropped, replaced or swapped
// with the next. Names that form a series, such as shard-1 and shard-2 or topicA and
// topicB, do not count. Topic names are ASCII.
func isMisspelling(typed, meant string) bool {
	const mostSeparatorsLeftOut = 4
	if typed == meant || max(len(typed)-len(meant), len(meant)-len(typed)) > mostSeparatorsLeftOut {
		return false
	}
	return differsInFormOnly(typed, meant) || differsByOneLetter(typed, meant)
}

func differsInFormOnly(typed, meant string) bool {
	for a, b := typed, meant; ; a, b = a[1:], b[1:] {
		a, b = strings.TrimLeftFunc(a, isSeparator), strings.TrimLeftFunc(b, isSeparator)
		if a == "" && b == "" {
			break
		} else if a == "" || b == "" || !strings.EqualFold(a[:1], b[:1]) {
			return false
		}
	}
	// A separator between digits changes the numbers.
	isNotDigit := func(char rune) bool { return char < '0' || char > '9' }
	return slices.Equal(strings.FieldsFunc(typed, isNotDigit), strings.FieldsFunc(meant, isNotDigit))
}

func differsByOneLetter(typed, meant string) bool {
	long, short := typed, meant
	if len(long) < len(short) {
		long, short = short, long
	}
	at := 0
	for at < len(short) && long[at] == short[at] {
		at++
	}
	// In a name that has both cases, a capital marks a variant.
	isLetter := func(char byte) bool { return isLower(char) || isUpper(char) && strings.ToUpper(long) == long }
	if len(long) > len(short)+1 || !isLetter(long[at]) {
		return false
	}
	start, end := wordAround(long, at)
	isLast := at == end-1
	switch {
	case end-start < minWord:
		return false
	case len(long) > len(short):
		isPlural, isDoubled := long[at] == 's' || long[at] == 'S', at > 0 && long[at] == long[at-1]
		return long[at+1:] == short[at:] && (!isLast || isPlural || isDoubled || long == meant && long[at] > 'c')
	case long[at+1:] == short[at+1:]:
		const seriesReach = 3
		isSeries := isLast && max(long[at], short[at])-min(long[at], short[at]) <= seriesReach
		return end-start >= minWordToReplace && at > start && isLetter(short[at]) && !isSeries
	default:
		return !isLast && isLetter(long[at+1]) && long[at] == short[at+1] && long[at+1] == short[at] && long[at+2:] == short[at+2:]
	}
}

// wordAround returns the bounds of the run of letters at a position.
func wordAround(name string, at int) (start, end int) {
	isLetter := func(i int) bool { return i >= 0 && i < len(name) && (isLower(name[i]) || isUpper(name[i])) }
	for start = at; isLetter(start - 1); {
		start--
	}
	for end = at; isLetter(end); {
		end++
	}
	return start, end
}
