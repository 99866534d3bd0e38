package avro

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const (
	maxNameLength = 512
	maxTypes      = 30_000
)

type parser struct {
	strict     bool
	named      map[name]*typeNode
	primitives map[string]*typeNode    // One node serves all the uses of a bare primitive.
	codecs     map[string]*avro.Schema // The codec of each scalar type, by the type's text.
	types      int

	// These collect the types of the current document. A name may be used before its definition, so names
	// are resolved and checked at the end of the document.
	definitions []*typeNode
	unions      []*typeNode
	uses        []typeReference
}

// typeReference is a reference to a named type. target is filled in once the whole document has been parsed.
type typeReference struct {
	target             **typeNode
	written, namespace string
}

func isPrimitive(kind string) bool {
	return slices.Contains([]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}, kind)
}

func (p *parser) document(text string) (*typeNode, error) {
	tree, err := jsontree.Parse(blankComments(text), jsontree.MaxSchemaValues)
	if err != nil {
		return nil, err
	}
	p.definitions, p.unions, p.uses = nil, nil, nil
	var root *typeNode
	if err := p.parseType(&root, tree, ""); err != nil {
		return nil, err
	}
	for _, u := range p.uses {
		*u.target = p.named[qualify(u.written, u.namespace)]
		if *u.target == nil {
			*u.target = p.named[qualify(u.written, "")]
		}
		if *u.target == nil {
			return nil, fmt.Errorf("unknown type %q: define it, or add a reference to the schema that does", jsontree.Shorten(u.written))
		}
	}
	for _, union := range p.unions {
		if err := union.indexBranches(); err != nil {
			return nil, err
		}
	}
	if p.strict {
		return root, checkDefaults(p.definitions)
	}
	return root, nil
}

// blankComments replaces Java's two kinds of comment by spaces, so that positions stay right.
func blankComments(text string) string {
	out := []byte(text)
	for i, inString := 0, false; i < len(text); i++ {
		length := 0
		switch {
		case inString && text[i] == '\\':
			i++
		case text[i] == '"':
			inString = !inString
		case !inString && strings.HasPrefix(text[i:], "//"):
			line, _, _ := strings.Cut(text[i:], "\n")
			length = len(line)
		case !inString && strings.HasPrefix(text[i:], "/*"):
			body, _, closed := strings.Cut(text[i+2:], "*/")
			if !closed {
				return string(out)
			}
			length = len(body) + len("/**/")
		}
		for j := i; j < i+length; j++ {
			if out[j] != '\n' {
				out[j] = ' '
			}
		}
		i += max(length-1, 0)
	}
	return string(out)
}

func (p *parser) parseType(target **typeNode, v *jsontree.Value, namespace string) error {
	p.types++
	if p.types > maxTypes {
		return fmt.Errorf("the schema has more than %d types and fields", maxTypes)
	}
	if v.Kind == jsontree.Array {
		return p.parseUnion(target, v, namespace)
	}
	kind := v
	if v.Kind == jsontree.Object {
		kind = v.Get("type")
		if kind == nil {
			return errors.New(`a type has no "type"`)
		}
	}
	if kind.Kind != jsontree.String {
		return fmt.Errorf("expected the name of a type, found %s", kind.Brief())
	}
	if shared := p.primitives[kind.Text]; shared != nil && v.Kind == jsontree.String {
		*target = shared
		return nil
	}
	n := &typeNode{kind: kind.Text, name: name{local: kind.Text}}
	n.properties = otherMembers(v, "type", "name", "namespace", "doc", "aliases", "fields", "symbols", "items", "values", "size")
	*target = n
	var err error
	switch complexKinds := []string{"record", "error", "enum", "fixed", "array", "map"}; {
	case isPrimitive(n.kind) && v.Kind == jsontree.String:
		p.primitives[n.kind] = n
	case isPrimitive(n.kind):
	case v.Kind == jsontree.String || !slices.Contains(complexKinds, n.kind):
		p.uses = append(p.uses, typeReference{target, kind.Text, namespace})
	case n.kind == "array":
		err = p.parseMember(&n.element, v, "items", namespace)
	case n.kind == "map":
		err = p.parseMember(&n.element, v, "values", namespace)
	default:
		err = p.parseNamed(n, v, namespace)
	}
	if err == nil && (isPrimitive(n.kind) || n.kind == "fixed" && v.Kind == jsontree.Object) {
		n.scalar, err = p.scalarFor(n, v)
	}
	return err
}

func (p *parser) parseMember(target **typeNode, v *jsontree.Value, key, namespace string) error {
	member := v.Get(key)
	if member == nil {
		return fmt.Errorf("%q is missing", key)
	}
	return p.parseType(target, member, namespace)
}

func otherMembers(v *jsontree.Value, reserved ...string) []jsontree.Value {
	var others []jsontree.Value
	for _, member := range v.Items {
		if !slices.Contains(reserved, member.Key) {
			others = append(others, member)
		}
	}
	return others
}

func stringMember(v *jsontree.Value, key string) *jsontree.Value {
	if member := v.Get(key); member.Is(jsontree.String) {
		return member
	}
	return nil
}

// stringList returns the strings of a member that is an array, or nil if there is no such member.
func stringList(v *jsontree.Value, key string) ([]string, error) {
	member := v.Get(key)
	if member == nil {
		return nil, nil
	}
	if member.Kind != jsontree.Array {
		return nil, fmt.Errorf("%q must be an array of strings, not %s", key, member.Brief())
	}
	list := []string{}
	for _, item := range member.Items {
		if item.Kind != jsontree.String {
			return nil, fmt.Errorf("%q must hold only strings, not %s", key, item.Brief())
		}
		list = append(list, item.Text)
	}
	return list, nil
}

func parseAliases(v *jsontree.Value) ([]string, error) {
	aliases, err := stringList(v, "aliases")
	seen := map[string]bool{}
	return slices.DeleteFunc(aliases, func(alias string) bool {
		repeated := seen[alias]
		seen[alias] = true
		return repeated
	}), err
}

func (p *parser) checkName(what, text string) error {
	if text == "" || len(text) > maxNameLength {
		return fmt.Errorf("a %s must have 1 to %d characters", what, maxNameLength)
	}
	for i, c := range text {
		allowed := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || i > 0 && '0' <= c && c <= '9'
		if p.strict && !allowed {
			return fmt.Errorf("the %s %q may hold only A-Z, a-z, 0-9 and _, and may not start with a digit", what, text)
		}
	}
	return nil
}

func (p *parser) checkTypeName(n name) error {
	if len(n.namespace) > maxNameLength {
		return fmt.Errorf("a namespace may have at most %d characters", maxNameLength)
	}
	if p.strict && n.namespace != "" {
		for part := range strings.SplitSeq(n.namespace, ".") {
			if err := p.checkName("part of a namespace", part); err != nil {
				return err
			}
		}
	}
	if isPrimitive(n.local) && n.namespace == "" {
		return fmt.Errorf("a type may not be named after the primitive %q", n.local)
	}
	if earlier := p.named[n]; earlier != nil && !earlier.referenced {
		return fmt.Errorf("the type %s is defined twice", n)
	}
	return p.checkName("name", n.local)
}

func (p *parser) parseNamed(n *typeNode, v *jsontree.Value, namespace string) error {
	written := stringMember(v, "name")
	if written == nil {
		return fmt.Errorf(`a type of kind %s has no "name"`, n.kind)
	}
	if own := stringMember(v, "namespace"); own != nil {
		namespace = own.Text
	}
	n.name, n.doc, n.positions = qualify(written.Text, namespace), stringMember(v, "doc"), map[string]int{}
	if err := p.checkTypeName(n.name); err != nil {
		return err
	}
	p.named[n.name] = n
	p.definitions = append(p.definitions, n)
	aliases, err := parseAliases(v)
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	seen := map[name]bool{}
	for _, written := range aliases {
		if alias := qualify(written, n.name.namespace); !seen[alias] {
			seen[alias] = true
			n.aliases = append(n.aliases, alias)
		}
	}
	switch n.kind {
	case "enum":
		err = p.parseEnum(n, v)
	case "fixed":
		var ok bool
		if n.size, ok = naturalNumber(v.Get("size")); !ok {
			err = errors.New(`"size" must be a whole number that is not negative`)
		}
	default:
		n.isError, n.kind = n.kind == "error", "record"
		return p.parseFields(n, v.Get("fields"))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	return nil
}

func naturalNumber(v *jsontree.Value) (int, bool) {
	if !v.Is(jsontree.Number) {
		return 0, false
	}
	number, err := strconv.ParseInt(v.Text, 10, 32)
	return int(number), err == nil && number >= 0
}

func (p *parser) parseEnum(n *typeNode, v *jsontree.Value) (err error) {
	if n.symbols, err = stringList(v, "symbols"); err != nil {
		return err
	}
	if n.symbols == nil {
		return errors.New(`"symbols" is missing`)
	}
	for i, symbol := range n.symbols {
		if err := p.checkName("symbol", symbol); err != nil {
			return err
		}
		if _, repeated := n.positions[symbol]; repeated {
			return fmt.Errorf("the symbol %s appears twice", symbol)
		}
		n.positions[symbol] = i
	}
	n.properties = slices.DeleteFunc(n.properties, func(member jsontree.Value) bool { return member.Key == "default" })
	n.enumDefault = stringMember(v, "default")
	if n.enumDefault != nil {
		if _, known := n.positions[n.enumDefault.Text]; !known {
			return fmt.Errorf("the default %s is not one of the symbols", n.enumDefault.Brief())
		}
	}
	return nil
}

func (p *parser) parseFields(n *typeNode, fields *jsontree.Value) error {
	if !fields.Is(jsontree.Array) {
		return fmt.Errorf(`%s needs an array of "fields"`, n)
	}
	for i := range fields.Items {
		written := stringMember(&fields.Items[i], "name")
		if written == nil {
			return fmt.Errorf(`field %d of %s has no "name"`, i+1, n)
		}
		if _, repeated := n.positions[written.Text]; repeated {
			return fmt.Errorf("%s has two fields named %s", n, written.Text)
		}
		f := &field{name: written.Text}
		if err := p.parseField(f, &fields.Items[i], n.name.namespace); err != nil {
			return jsontree.InField(f.name, err)
		}
		n.positions[f.name] = i
		n.fields = append(n.fields, f)
	}
	return nil
}

func (p *parser) parseField(f *field, v *jsontree.Value, namespace string) (err error) {
	if err := p.checkName("name", f.name); err != nil {
		return err
	}
	if f.aliases, err = parseAliases(v); err != nil {
		return err
	}
	f.doc, f.defaultValue, f.order = stringMember(v, "doc"), v.Get("default"), "ascending"
	f.properties = otherMembers(v, "name", "type", "doc", "default", "order", "aliases")
	if order := v.Get("order"); order != nil {
		f.order = strings.ToLower(order.Text)
		if !slices.Contains([]string{"ascending", "descending", "ignore"}, f.order) {
			return fmt.Errorf(`"order" must be ascending, descending or ignore, not %s`, order.Brief())
		}
	}
	return p.parseMember(&f.node, v, "type", namespace)
}

func (p *parser) parseUnion(target **typeNode, v *jsontree.Value, namespace string) error {
	n := &typeNode{kind: "union", branches: make([]*typeNode, len(v.Items)), positions: map[string]int{}}
	*target = n
	p.unions = append(p.unions, n)
	for i := range v.Items {
		if v.Items[i].Kind == jsontree.Array {
			return errors.New("a union may not hold another union directly")
		}
		if err := p.parseType(&n.branches[i], &v.Items[i], namespace); err != nil {
			return err
		}
	}
	return nil
}

func (n *typeNode) indexBranches() error {
	for i, branch := range n.branches {
		tag := branch.name.String()
		if _, repeated := n.positions[tag]; repeated {
			return fmt.Errorf("the %s holds %s twice", n, tag)
		}
		n.positions[tag] = i
		n.printedAs[branch.jsonKind()]++
	}
	return nil
}
