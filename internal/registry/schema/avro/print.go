package avro

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// printer writes a schema as Avro's Java library does. A named type is written out where it first appears.
type printer struct {
	sorted            bool // Sort properties and aliases.
	normalizeDefaults bool
	resolved          bool // Write out referenced types too.

	out     []byte
	written map[name]bool
	depth   int
	tooDeep bool
}

func (p *printer) format(root *typeNode) (string, error) {
	p.written = map[name]bool{}
	p.node(root, "")
	if p.tooDeep {
		// A definition moves to the first use of its name, so the text can be deeper than what was parsed.
		return "", fmt.Errorf("with each type written out where it is first used, the schema is nested more than %d levels deep", jsontree.MaxDepth)
	}
	return string(p.out), nil
}

func (p *printer) open(bracket byte) {
	p.separate()
	p.out = append(p.out, bracket)
	p.depth++
	p.tooDeep = p.tooDeep || p.depth > jsontree.MaxDepth
}

func (p *printer) close(bracket byte) {
	p.out = append(p.out, bracket)
	p.depth--
}

func (p *printer) separate() {
	if len(p.out) > 0 && strings.IndexByte("[{:", p.out[len(p.out)-1]) < 0 {
		p.out = append(p.out, ',')
	}
}

func (p *printer) string(text string) {
	p.separate()
	p.out = jsontree.AppendString(p.out, text)
}

func (p *printer) key(key string) {
	p.string(key)
	p.out = append(p.out, ':')
}

func (p *printer) stringMember(key, text string) {
	p.key(key)
	p.string(text)
}

func (p *printer) listMember(key string, list []string) {
	p.key(key)
	p.open('[')
	for _, text := range list {
		p.string(text)
	}
	p.close(']')
}

func (p *printer) style() jsontree.Style {
	return jsontree.Style{SortKeys: p.sorted, Number: javaNumber}
}

// member writes a member unless its value is nil.
func (p *printer) member(key string, v *jsontree.Value) {
	if v != nil {
		p.key(key)
		p.out = p.style().Append(p.out, v)
		p.tooDeep = p.tooDeep || p.depth+depthOf(v) > jsontree.MaxDepth
	}
}

func depthOf(v *jsontree.Value) int {
	if v.Kind != jsontree.Array && v.Kind != jsontree.Object {
		return 0
	}
	deepest := 0
	for i := range v.Items {
		deepest = max(deepest, depthOf(&v.Items[i]))
	}
	return deepest + 1
}

func (p *printer) properties(properties []jsontree.Value) {
	for _, property := range p.style().Order(properties) {
		p.member(property.Key, &property)
	}
}

// relative returns the shortest way to write the name inside a namespace.
func (n name) relative(namespace string) string {
	if n.namespace == namespace && !isPrimitive(n.local) {
		return n.local
	}
	return n.String()
}

func (p *printer) node(n *typeNode, namespace string) {
	switch {
	case p.tooDeep:
	case n.kind == "union":
		p.open('[')
		for _, branch := range n.branches {
			p.node(branch, namespace)
		}
		p.close(']')
	case n.isNamed() && (p.written[n.name] || n.referenced && !p.resolved):
		p.string(n.name.relative(namespace))
	case n.isNamed():
		p.definition(n, namespace)
	case n.element == nil && len(n.properties) == 0:
		p.string(n.kind)
	default:
		p.open('{')
		p.stringMember("type", n.kind)
		if n.element != nil {
			p.key(map[string]string{"array": "items", "map": "values"}[n.kind])
			p.node(n.element, namespace)
		}
		p.properties(n.properties)
		p.close('}')
	}
}

func (p *printer) definition(n *typeNode, namespace string) {
	p.written[n.name] = true
	p.open('{')
	if n.isError {
		p.stringMember("type", "error")
	} else {
		p.stringMember("type", n.kind)
	}
	p.stringMember("name", n.name.local)
	if n.name.namespace != namespace {
		p.stringMember("namespace", n.name.namespace)
	}
	p.member("doc", n.doc)
	switch n.kind {
	case "record":
		p.key("fields")
		p.open('[')
		for _, f := range n.fields {
			p.field(f, n.name.namespace)
		}
		p.close(']')
	case "enum":
		p.listMember("symbols", n.symbols)
		p.member("default", n.enumDefault)
	case "fixed":
		p.key("size")
		p.out = strconv.AppendInt(p.out, int64(n.size), 10)
	}
	p.properties(n.properties)
	p.typeAliases(n)
	p.close('}')
}

func (p *printer) typeAliases(n *typeNode) {
	if len(n.aliases) == 0 {
		return
	}
	aliases := slices.Clone(n.aliases)
	if p.sorted {
		slices.SortFunc(aliases, func(a, b name) int { return strings.Compare(a.String(), b.String()) })
	}
	var list []string
	for _, alias := range aliases {
		if alias.namespace == n.name.namespace {
			list = append(list, alias.local)
		} else {
			list = append(list, alias.namespace+"."+alias.local)
		}
	}
	p.listMember("aliases", list)
}

func (p *printer) field(f *field, namespace string) {
	p.open('{')
	p.stringMember("name", f.name)
	p.key("type")
	p.node(f.node, namespace)
	p.member("doc", f.doc)
	if f.defaultValue != nil && p.normalizeDefaults {
		p.member("default", new(normalizeDefault(f.node, *f.defaultValue)))
	} else {
		p.member("default", f.defaultValue)
	}
	if f.order != "ascending" {
		p.stringMember("order", f.order)
	}
	if len(f.aliases) > 0 && p.sorted {
		p.listMember("aliases", slices.Sorted(slices.Values(f.aliases)))
	} else if len(f.aliases) > 0 {
		p.listMember("aliases", f.aliases)
	}
	p.properties(f.properties)
	p.close('}')
}

// javaNumber keeps an integer, and prints any other number as Java prints a double.
func javaNumber(literal string) string {
	if literal == "-0" {
		return "0"
	}
	number, err := strconv.ParseFloat(literal, 64)
	if err != nil || !strings.ContainsAny(literal, ".eE") {
		return literal
	}
	return javaFloat(number, 64)
}

func javaFloat(number float64, bits int) string {
	digits, exponent := strconv.FormatFloat(number, 'f', -1, bits), ""
	if size := math.Abs(number); size != 0 && (size < 1e-3 || size >= 1e7) {
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(number, 'e', -1, bits), "e")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + exponent
}
