package registry

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	defaultContext = "."
	// globalContext holds no subjects, only the settings that every context inherits.
	globalContext = ".__GLOBAL"
	// anyContext matches every context in a prefix.
	anyContext = "*"
)

// subjectName is a subject in its context. With an empty subject it stands for the context.
type subjectName struct{ context, subject string }

// parseName reads ":.CONTEXT:SUBJECT", or a plain subject, which is then in the given context.
func parseName(text, context string) subjectName {
	if !isQualified(text) {
		return subjectName{context, text}
	}
	context, subject, _ := strings.Cut(text[1:], ":")
	return subjectName{context, subject}
}

func isQualified(text string) bool {
	return strings.HasPrefix(text, ":.") || strings.HasPrefix(text, ":"+anyContext+":")
}

// parseContext reads the name of a context, with or without its dot and colons.
func parseContext(text string) string {
	return "." + strings.TrimPrefix(strings.Trim(text, ":"), ".")
}

// Qualify returns the name by which the API shows a subject of a context.
func Qualify(context, subject string) string {
	return subjectName{parseContext(context), subject}.String()
}

// String returns the name as the API shows it, which leaves out the default context.
func (n subjectName) String() string {
	if n.context == defaultContext && !isQualified(n.subject) {
		return n.subject
	}
	return n.qualified()
}

func (n subjectName) qualified() string { return ":" + n.context + ":" + n.subject }

func (n subjectName) isContext() bool { return n.subject == "" }

func (n subjectName) compare(other subjectName) int {
	return cmp.Or(strings.Compare(n.context, other.context), strings.Compare(n.subject, other.subject))
}

// checkForSettings returns an error if the name is not valid for a config or a mode.
func (n subjectName) checkForSettings() error {
	switch text := n.String(); {
	case len(text) > MaxSubjectBytes:
		return Errorf(InvalidSubject, "the name of a subject has at most %d bytes, and this one has %d", MaxSubjectBytes, len(text))
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return Errorf(InvalidSubject, "the subject %q has control characters or is not UTF-8", text)
	case n.context == anyContext || strings.Contains(n.context, ":") || n.subject == "__GLOBAL" || n.subject == "__EMPTY":
		return Errorf(InvalidSubject, "the name %q is reserved", text)
	case n.context == globalContext && !n.isContext():
		return Errorf(InvalidSubject, "the context %s holds only settings, and no subjects", globalContext)
	}
	return nil
}

// checkForSchemas returns an error if the name is not valid for registering a schema.
func (n subjectName) checkForSchemas() error {
	if n.isContext() {
		return Errorf(InvalidSubject, "%q is a context: add the name of a subject", n.qualified())
	}
	return n.checkForSettings()
}

// describe names a subject or a context for a message.
func (n subjectName) describe() string {
	if n.isContext() {
		return fmt.Sprintf("the context %q", n.context)
	}
	return fmt.Sprintf("the subject %q", n)
}
