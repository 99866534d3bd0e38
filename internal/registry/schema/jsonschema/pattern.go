package jsonschema

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
)

// maxPatternSize limits the compiled instructions of all the different patterns of a schema together.
const maxPatternSize = 100_000

var errPatternsTooLarge = errors.New("the schema's patterns are too large")

// These are compiled on first use, so that they add nothing to the broker's start.
var (
	unicodeEscape = lazyRegexp(`\\\\|\\u[Dd][89ABab][[:xdigit:]]{2}\\u[Dd][C-Fc-f][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}`)
	ignoresCase   = lazyRegexp(`\(\?[msU-]*i`)
	wideRange     = lazyRegexp(`-(\\x\{|[^\x00-\x{7FF}])`)
)

func lazyRegexp(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// pattern is a regular expression. Go has no look-around and no back references, and a pattern
// that uses them is accepted, but has no compiled form and is not enforced.
type pattern struct {
	text     string
	compiled *regexp.Regexp
	size     int
}

func (c *compiler) pattern(text string) *pattern {
	p := c.patterns[text]
	if p == nil {
		p = &pattern{text: text}
		c.patterns[text] = p
		c.fail(c.compilePattern(p))
	}
	return p
}

func (l *loader) compilePattern(p *pattern) error {
	text := unicodeEscape().ReplaceAllStringFunc(p.text, goEscape)
	l.patternSize += parsingCost(text)
	if l.patternSize > maxPatternSize {
		return errPatternsTooLarge
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if failure, ok := errors.AsType[*syntax.Error](err); ok {
		lacking := []syntax.ErrorCode{syntax.ErrInvalidPerlOp, syntax.ErrInvalidEscape, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidRepeatSize, syntax.ErrInvalidRepeatOp}
		if slices.Contains(lacking, failure.Code) || strings.HasPrefix(strings.ToLower(failure.Expr), `\p`) {
			return nil
		}
		return fmt.Errorf("the pattern %.100q is not valid: %s", p.text, failure.Code)
	}
	p.size = programSize(parsed)
	l.patternSize += p.size
	if l.patternSize > maxPatternSize {
		return errPatternsTooLarge
	}
	// For a pattern that starts with ^, Go copies each character class once for each repetition:
	// 7 MB for ^\pL{900}$. The empty group turns that optimization off.
	p.compiled, err = regexp.Compile("()" + text)
	return err
}

// goEscape rewrites \u0041, or a surrogate pair of such escapes, as Go's \x{41}.
func goEscape(escape string) string {
	var first, second rune
	switch count, _ := fmt.Sscanf(escape, `\u%4x\u%4x`, &first, &second); count {
	case 0:
		return escape
	case 2:
		first = utf16.DecodeRune(first, second)
	}
	return fmt.Sprintf(`\x{%x}`, first)
}

// parsingCost estimates the work of parsing, in instructions. A Unicode class takes kilobytes, and a
// wide range that ignores case takes milliseconds.
func parsingCost(text string) int {
	cost := 20 + 2*len(text) + 100*strings.Count(strings.ToLower(text), `\p`)
	if ignoresCase().MatchString(text) {
		cost += 2000 * len(wideRange().FindAllStringIndex(text, maxPatternSize/2000))
	}
	return cost
}

func programSize(expression *syntax.Regexp) int {
	size := 1
	if expression.Op == syntax.OpLiteral {
		size = len(expression.Rune)
	}
	for _, part := range expression.Sub {
		size += programSize(part)
	}
	return min(size*max(1, expression.Min, expression.Max), maxPatternSize+1)
}
