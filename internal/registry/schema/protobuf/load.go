package protobuf

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

const maxImports = 1000

// loader parses a file and all that it imports.
type loader struct {
	references map[string]string    // Text by import path.
	wellKnown  *protoregistry.Files // If set, the only built-in files. It is set while the others are built.
	symbols    symbolTable
	files      map[string]*resolvedFile // By path. An entry is nil while its imports are being loaded.
	order      []*resolvedFile          // The files in dependency order.
	tokens     int
}

// resolvedFile is a .proto file whose type names are resolved.
type resolvedFile struct {
	path         string
	file         *file                       // Nil for a built-in file.
	builtIn      protoreflect.FileDescriptor // Nil unless the file is built in.
	dependencies []importStatement           // The imports that were found, and the files whose types it uses without importing them.
}

func newLoader(references map[string]string) *loader {
	return &loader{references: references, symbols: symbolTable{}, files: map[string]*resolvedFile{}}
}

// load loads an import, and reports whether it exists. A missing import matters only if a type is missing too.
func (l *loader) load(path string) (bool, error) {
	if u, seen := l.files[path]; seen {
		if u == nil {
			return false, fmt.Errorf("%.200q imports itself, directly or through other files", path)
		}
		return true, nil
	}
	text, given := l.references[path]
	if !given {
		return l.loadBuiltIn(path), nil
	}
	if len(l.files) > maxImports {
		return false, fmt.Errorf("the schema imports more than %d files", maxImports)
	}
	f, err := l.read(text)
	if err == nil {
		_, err = l.add(path, f)
	}
	if err != nil {
		return false, fmt.Errorf("import %.200q: %w", path, err)
	}
	return true, nil
}

// read parses text, or a descriptor without its custom options.
func (l *loader) read(text string) (*file, error) {
	descriptor, err := decodeDescriptor(text)
	if err != nil {
		return nil, err
	}
	if descriptor != nil {
		text = printFile((&descriptorReader{}).file(descriptor))
	}
	return parseText(text, &l.tokens)
}

func (l *loader) add(path string, f *file) (*resolvedFile, error) {
	l.files[path] = nil
	u := &resolvedFile{path: path, file: f}
	imported := map[string]bool{}
	for _, statement := range f.imports {
		exists, err := l.load(statement.path)
		if err != nil {
			return nil, err
		}
		if exists && !imported[statement.path] {
			imported[statement.path] = true
			u.dependencies = append(u.dependencies, statement)
		}
	}
	r := resolver{loader: l, path: path, used: map[string]bool{}}
	if err := r.file(f); err != nil {
		return nil, err
	}
	visible := map[string]bool{path: true}
	for _, statement := range u.dependencies {
		l.markVisible(statement.path, visible)
	}
	for _, used := range slices.Sorted(maps.Keys(r.used)) {
		if !visible[used] {
			u.dependencies = append(u.dependencies, importStatement{path: used})
		}
	}
	l.files[path] = u
	l.order = append(l.order, u)
	return u, nil
}

// markVisible marks an imported file, and those that it passes on with "import public".
func (l *loader) markVisible(path string, visible map[string]bool) {
	if visible[path] {
		return
	}
	visible[path] = true
	for _, statement := range l.files[path].dependencies {
		if statement.modifier == "public" {
			l.markVisible(statement.path, visible)
		}
	}
}

func hasBuiltInPrefix(name string) bool {
	return strings.HasPrefix(name, "google") || strings.HasPrefix(name, "confluent")
}

func (l *loader) loadBuiltIn(path string) bool {
	if !hasBuiltInPrefix(path) {
		return false
	}
	descriptor, err := l.builtInFiles().FindFileByPath(path)
	if err != nil {
		return false
	}
	if _, seen := l.files[path]; !seen {
		u := &resolvedFile{path: path, builtIn: descriptor}
		l.files[path] = u
		for i := range descriptor.Imports().Len() {
			if imported := descriptor.Imports().Get(i); imported.IsPublic && l.loadBuiltIn(imported.Path()) {
				u.dependencies = append(u.dependencies, importStatement{imported.Path(), "public"})
			}
		}
		l.order = append(l.order, u)
		l.symbols.addBuiltIn(path, descriptor)
	}
	return true
}

// loadBuiltInWith loads the built-in file that declares a type, and reports whether there is one.
func (l *loader) loadBuiltInWith(name protoreflect.FullName) bool {
	if !hasBuiltInPrefix(string(name)) {
		return false
	}
	descriptor, err := l.builtInFiles().FindDescriptorByName(name)
	return err == nil && l.loadBuiltIn(descriptor.ParentFile().Path())
}

// link builds the descriptors that decode records. That checks the rules of a Protobuf compiler.
func (l *loader) link() (*protoregistry.Files, error) {
	files := new(protoregistry.Files)
	for _, u := range l.order {
		descriptor := u.builtIn
		var err error
		if descriptor == nil {
			descriptor, err = protodesc.NewFile(l.describe(u, nil), files)
		}
		if err == nil {
			err = files.RegisterFile(descriptor)
		}
		if err != nil {
			return nil, libraryError(err)
		}
	}
	return files, nil
}

// describe builds a file's descriptor. It has custom options only if types is given.
func (l *loader) describe(u *resolvedFile, types typeResolver) *descriptorpb.FileDescriptorProto {
	w := descriptorWriter{symbols: l.symbols, types: types, isProto2: u.file.syntax != "proto3" && u.file.edition == ""}
	return w.file(u)
}

// libraryError drops the prefix of the Protobuf library's errors, whose space varies from build to build.
func libraryError(err error) error {
	text := strings.ReplaceAll(err.Error(), "\u00a0", " ")
	return fmt.Errorf("%.400s", strings.TrimPrefix(text, "proto: "))
}
