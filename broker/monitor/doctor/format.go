package doctor

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/platform/wording"
)

// nameOf names a client in the middle of a sentence.
func nameOf(client monitor.Client) string {
	if client.ID == "" {
		return "a client on " + client.Host
	}
	return fmt.Sprintf("client %q on %s", client.ID, client.Host)
}

// sentence gives a text a capital and a full stop.
func sentence(format string, arguments ...any) string {
	text := fmt.Sprintf(format, arguments...)
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

func times(n int64) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// formatDuration rounds a duration to whole seconds, minutes or hours.
func formatDuration(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", max(d, 0).Round(time.Second)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d.Round(time.Minute)/time.Minute)
	default:
		return fmt.Sprintf("%d h", d.Round(time.Hour)/time.Hour)
	}
}

// joinFirst joins the first three items of a list, and says how many more there are.
func joinFirst(items []string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

// shellArgument quotes a name for a command that the user may paste into a shell. For a name that
// quoting cannot make safe, it returns placeholder.
func shellArgument(name, placeholder string) string {
	isRisky := func(char rune) bool { return !unicode.IsPrint(char) || strings.ContainsRune("'\"`\\\uFFFD", char) }
	if name == "" || name[0] == '-' || strings.ContainsFunc(name, isRisky) {
		return placeholder
	}
	return wording.ShellQuote(name)
}
