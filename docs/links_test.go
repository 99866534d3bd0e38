// Package docs has only tests, which keep the manual's links, paths and Go names from going stale.
package docs

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	link      = regexp.MustCompile(`\[([^\[\]]*)\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// notInAnchor matches what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	// goName matches `Name` and `Type.method`.
	goName = regexp.MustCompile("^`(\\w+(?:\\.\\w+)?)`$")
	// pathInCode matches a relative path with at least two parts, as a whole word.
	pathInCode = regexp.MustCompile(`^(?:\./)?([\w.-]+)(/[\w./-]*)$`)
)

// tour is the page whose links are labelled with Go names.
const tour = "docs/internals.md"

func TestLinksPathsAndNamesInTheManualExist(t *testing.T) {
	repository := os.DirFS("..")
	pages, err := fs.Glob(repository, "docs/*.md")
	if err != nil || !slices.Contains(pages, tour) {
		t.Fatalf("found the pages %v: %v", pages, err)
	}
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		if err := checkPage(repository, page); err != nil {
			t.Errorf("%s:\n%v", page, err)
		}
	}
}

func TestEachKindOfStaleReferenceIsFound(t *testing.T) {
	for text, want := range map[string]string{
		"[a](other.md#the-acksall-path) [b](#tour) [c](https://example.com) `log/log.go` `and/or`": "",
		"[`Open`](../log) [`Log.Append`](../log/log.go) [`Append`](../log/log.go) [`Log`](../log)": "",
		"```\n[a](gone.md) `log/gone`\n```": "",
		"[a](gone.md)":                      "docs/gone.md",
		"[a](other.md#gone)":                "no heading",
		"[a](#gone)":                        "no heading",
		"`log/gone.go`":                     "log/gone.go",
		"`go test ./log/gone`":              "log/gone",
		"[`Close`](../log)":                 "does not declare Close",
		"[`Open`](../log/log.go)":           "does not declare Open",
		"[`Segment.Append`](../log/log.go)": "does not declare Segment.Append",
	} {
		err := checkPage(fstest.MapFS{
			tour:            {Data: []byte("# Tour\n" + text)},
			"docs/other.md": {Data: []byte("## The `acks=all` path\n")},
			"log/log.go":    {Data: []byte("package log\ntype Log[T any] struct{}\nfunc (*Log[T]) Append() {}")},
			"log/open.go":   {Data: []byte("package log\nfunc Open() {}")},
		}, tour)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func checkPage(repository fs.FS, page string) error {
	text, err := readProse(repository, page)
	if err != nil {
		return err
	}
	var problems []error
	for _, match := range link.FindAllStringSubmatch(text, -1) {
		if err := checkLink(repository, page, match[1], match[2]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", match[0], err))
		}
	}
	for _, match := range codeSpan.FindAllStringSubmatch(text, -1) {
		for word := range strings.FieldsSeq(match[1]) {
			problems = append(problems, checkPath(repository, word))
		}
	}
	return errors.Join(problems...)
}

// readProse returns a page without its code blocks.
func readProse(repository fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(repository, page)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

func checkLink(repository fs.FS, page, label, address string) error {
	if strings.Contains(address, ":") {
		return nil // The link is not relative.
	}
	file, anchor, _ := strings.Cut(address, "#")
	target := page
	if file != "" {
		target = path.Join(path.Dir(page), file)
	}
	if _, err := fs.Stat(repository, target); err != nil {
		return err
	}
	if anchor != "" {
		return checkAnchor(repository, target, anchor)
	}
	if name := goName.FindStringSubmatch(label); name != nil && page == tour && path.Ext(target) != ".md" {
		return checkDeclared(repository, target, name[1])
	}
	return nil
}

func checkAnchor(repository fs.FS, page, anchor string) error {
	text, err := readProse(repository, page)
	if err != nil {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", page, anchor)
}

// checkPath takes a word for a path in the repository if it begins with a top-level directory.
func checkPath(repository fs.FS, word string) error {
	match := pathInCode.FindStringSubmatch(word)
	if match == nil || !slices.Contains(sourceDirectories, match[1]) {
		return nil
	}
	_, err := fs.Stat(repository, path.Clean(match[1]+strings.TrimSuffix(match[2], "...")))
	return err
}

// sourceDirectories is a fixed list, so that directories which a build leaves behind cannot change the result.
var sourceDirectories = []string{
	".ci", "broker", "cmd", "deploy", "docs", "examples", "groupcoord", "integration", "internal", "log", "metadata",
	"minnowtest", "protocol", "txn",
}

// checkDeclared looks for a name in target, which is a Go file or the directory of a package.
func checkDeclared(repository fs.FS, target, name string) error {
	files := []string{target}
	if path.Ext(target) != ".go" {
		files, _ = fs.Glob(repository, target+"/*.go") // Only a malformed pattern is an error.
	}
	for _, file := range files {
		source, err := fs.ReadFile(repository, file)
		if err != nil {
			return err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), file, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		if !strings.HasSuffix(file, "_test.go") && slices.Contains(declaredNames(syntax), name) {
			return nil
		}
	}
	return fmt.Errorf("%s does not declare %s", target, name)
}

// declaredNames lists a file's top-level names. A method is listed both with and without its type.
func declaredNames(file *ast.File) (names []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.File, *ast.GenDecl:
			return true
		case *ast.TypeSpec:
			names = append(names, node.Name.Name)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names = append(names, name.Name)
			}
		case *ast.FuncDecl:
			names = append(names, node.Name.Name)
			if node.Recv != nil {
				names = append(names, typeName(node.Recv.List[0].Type)+"."+node.Name.Name)
			}
		}
		return false
	})
	return names
}

// typeName returns the first identifier in a receiver's type, such as Log in *Log[T].
func typeName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, isName := node.(*ast.Ident); isName {
			return name.Name
		}
	}
	return ""
}
