package config

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// usage is what the module's code, without its tests, does with this package.
type usage struct {
	declared map[string]string // the key of each typed constant
	read     map[string]bool   // the constants that it reads
	fields   map[string]bool   // every field or method that other packages select, of any type
}

func (u *usage) scan(path string) error {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	inside := file.Name.Name == "config"
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.ValueSpec:
			if literal, ok := typedLiteral(node); ok && inside && brokerTable.byName[literal] != nil {
				u.declared[node.Names[0].Name] = literal
			}
		case *ast.SelectorExpr:
			switch owner, named := node.X.(*ast.Ident); {
			case named && inside:
				u.read[owner.Name] = true // As in NodeID.Get(s).
			case named && owner.Name == "config":
				u.read[node.Sel.Name] = true
			case !inside:
				u.fields[node.Sel.Name] = true
			}
		}
	}
	return nil
}

func typedLiteral(spec *ast.ValueSpec) (string, bool) {
	if spec.Type == nil || len(spec.Values) != 1 {
		return "", false
	}
	literal, ok := spec.Values[0].(*ast.BasicLit)
	if !ok {
		return "", false
	}
	text, err := strconv.Unquote(literal.Value)
	return text, err == nil
}

func scanModule(t *testing.T) *usage {
	t.Helper()
	const root = "../.."
	u := &usage{make(map[string]string), make(map[string]bool), make(map[string]bool)}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		// The command line only sets keys, and integration is a module of tests.
		case entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "cli" || entry.Name() == "integration"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			return u.scan(path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestAKeyIsHonouredExactlyIfCodeReadsIt(t *testing.T) {
	u := scanModule(t)
	read := map[string]bool{
		// These are read by way of a variable.
		string(Listeners): true, string(AdvertisedListeners): true, string(LogDirs): true, string(LogDir): true,
		// What these say holds without code: a store's content gives its type.
		string(SSLKeystoreType): true, string(SSLTruststoreType): true,
	}
	for constant, name := range u.declared {
		read[name] = read[name] || u.read[constant]
	}
	for _, k := range slices.Concat(topicTable.keys, groupTable.keys) {
		lowest, highest := boundsOf(k.name)
		for _, name := range append([]string{lowest, highest}, k.parents...) {
			read[name] = read[name] || k.help != ""
		}
	}
	for _, k := range brokerTable.keys {
		if honoured := k.help != ""; honoured != read[k.name] {
			t.Errorf("%s: marked as honoured is %v, but read by code is %v", k.name, honoured, read[k.name])
		}
	}
	for _, holder := range []any{Topic{}, Topic{}.Batch} {
		for field := range reflect.TypeOf(holder).Fields() {
			if !u.fields[field.Name] {
				t.Errorf("no code reads the field %s of a topic's configuration", field.Name)
			}
		}
	}
}
