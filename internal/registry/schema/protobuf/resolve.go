package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// symbol is a message, an enum or an extension that a name can stand for.
type symbol struct {
	fullName    string
	path        string // The path of the file that declares the symbol.
	isEnum      bool
	isExtension bool
	message     *message // Nil for a built-in message.
}

// symbolTable holds the symbols of a file and of all that it imports, by full name.
type symbolTable map[string]*symbol

func join(scope, name string) string {
	if scope == "" {
		return name
	}
	return scope + "." + name
}

// find looks for a type or an extension, from the innermost scope outward.
func (t symbolTable) find(name, scope string, extension bool) *symbol {
	if absolute, ok := strings.CutPrefix(name, "."); ok {
		name, scope = absolute, ""
	}
	for {
		if found := t[join(scope, name)]; found != nil && found.isExtension == extension {
			return found
		}
		if scope == "" {
			return nil
		}
		scope = scope[:max(strings.LastIndexByte(scope, '.'), 0)]
	}
}

// declarer is a file or message descriptor.
type declarer interface {
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

// addBuiltIn adds the symbols that a built-in file declares.
func (t symbolTable) addBuiltIn(path string, parent declarer) {
	add := func(d protoreflect.Descriptor, s symbol) {
		s.fullName, s.path = string(d.FullName()), path
		t[s.fullName] = cmp.Or(t[s.fullName], &s)
	}
	for i := range parent.Messages().Len() {
		add(parent.Messages().Get(i), symbol{})
		t.addBuiltIn(path, parent.Messages().Get(i))
	}
	for i := range parent.Enums().Len() {
		add(parent.Enums().Get(i), symbol{isEnum: true})
	}
	for i := range parent.Extensions().Len() {
		add(parent.Extensions().Get(i), symbol{isExtension: true})
	}
}

// resolver declares the symbols of one file and resolves its type names. It keeps the first error.
type resolver struct {
	loader *loader
	path   string
	used   map[string]bool // The paths of the files whose types it uses.
	err    error
}

func (r *resolver) fail(format string, arguments ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, arguments...)
	}
}

func (r *resolver) file(f *file) error {
	r.declare(&f.declarations, nil, f.packageName)
	if r.err != nil {
		return r.err
	}
	r.resolve(&f.declarations, nil, f.packageName)
	for _, s := range f.services {
		for _, m := range s.methods {
			m.input.resolved = r.findType(m.input.typeName, f.packageName, "rpc "+m.name)
			m.output.resolved = r.findType(m.output.typeName, f.packageName, "rpc "+m.name)
		}
	}
	return r.err
}

func (r *resolver) add(s *symbol) {
	s.path = r.path
	if len(s.fullName) > maxNameLength {
		r.err = cmp.Or(r.err, errors.New("a full name has more than "+formatNumber(maxNameLength)+" characters"))
	} else if earlier := r.loader.symbols[s.fullName]; earlier != nil && earlier.path != r.path {
		r.fail("%s is already defined in %q", s.fullName, earlier.path)
	} else if earlier != nil {
		r.fail("%s is defined twice", s.fullName)
	}
	r.loader.symbols[s.fullName] = s
}

func (r *resolver) declare(d *declarations, fields []*field, scope string) {
	for _, m := range d.withGroups(fields) {
		m.fullName = join(scope, m.name)
		r.add(&symbol{fullName: m.fullName, message: m})
		if r.err != nil {
			return
		}
		r.declare(&m.declarations, m.allFields(), m.fullName)
	}
	for _, e := range d.enums {
		r.add(&symbol{fullName: join(scope, e.name), isEnum: true})
	}
	for _, e := range d.extends {
		for _, f := range e.fields {
			r.add(&symbol{fullName: join(scope, f.name), isExtension: true})
		}
	}
}

func (r *resolver) resolve(d *declarations, fields []*field, scope string) {
	r.resolveFields(fields, scope)
	for _, e := range d.extends {
		e.resolved = r.findType(e.typeName, scope, "extend")
		r.resolveFields(e.fields, scope)
	}
	for _, m := range d.withGroups(fields) {
		r.resolve(&m.declarations, m.allFields(), m.fullName)
	}
}

func (r *resolver) resolveFields(fields []*field, scope string) {
	for _, f := range fields {
		if f.group != nil || scalarType(f.typeName) == 0 {
			f.resolved = r.findType(f.typeName, scope, "field "+join(scope, f.name))
		}
	}
}

// findType resolves a type name. As in Confluent's registry, the type may come from an indirect
// import, or from a built-in file that is not imported.
func (r *resolver) findType(name, scope, user string) *symbol {
	if r.err != nil {
		return nil
	}
	found := r.loader.symbols.find(name, scope, false)
	if found == nil && r.loader.loadBuiltInWith(protoreflect.FullName(strings.TrimPrefix(name, "."))) {
		found = r.loader.symbols.find(name, scope, false)
	}
	if found == nil {
		r.fail("%s: unknown type %s: define it, or import its file and add a reference to that", user, name)
		return nil
	}
	r.used[found.path] = true
	return found
}
