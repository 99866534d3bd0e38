package jsonschema

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// subschema is one subschema, in the same form for all drafts.
type subschema struct {
	source   *jsontree.Value
	resource *resource
	parent   *subschema
	step     string // The path from the parent, or the $ref that led here.

	ref         *subschema
	dynamicName string // Set for a reference that is resolved during validation: the name of a $dynamicRef, or "#" for a $recursiveRef.

	types          []string
	enum, constant map[string]*jsontree.Value // The allowed values, by their canonical text.
	limits         []limit
	pattern        *pattern

	allOf, anyOf, oneOf             []*subschema
	not, condition, then, otherwise *subschema

	properties                                                 map[string]*subschema
	patternProperties                                          []patternProperty
	additionalProperties, unevaluatedProperties, propertyNames *subschema
	required                                                   []string
	dependencies                                               []dependency

	tuple                             []*subschema
	items, unevaluatedItems, contains *subschema // items is for those after the tuple.
	uniqueItems                       bool
}

// limit is a keyword with a number, such as maxLength.
type limit struct {
	keyword   string
	appliesTo jsontree.Kind
	number    *big.Rat
	text      string
	exclusive bool
}

type patternProperty struct {
	pattern *pattern
	node    *subschema
}

// dependency applies to an object that has a certain property. The object must then have other
// properties too, or match a schema.
type dependency struct {
	property string
	required []string
	node     *subschema
}

func (n *subschema) location() string {
	var steps []string
	for ; n != nil; n = n.parent {
		steps = append(steps, jsontree.Shorten(n.step))
	}
	slices.Reverse(steps)
	return fmt.Sprintf("%.1000s", strings.Join(steps, "/"))
}

func (n *subschema) is(literal string) bool {
	return n != nil && n.source.Kind == jsontree.Bool && n.source.Text == literal
}

func (n *subschema) limit(keyword string) *limit {
	if i := slices.IndexFunc(n.limits, func(l limit) bool { return l.keyword == keyword }); i >= 0 {
		return &n.limits[i]
	}
	return nil
}

// compiler reads the keywords of one subschema, and keeps the first error.
type compiler struct {
	*loader
	node *subschema
	err  error
}

func (l *loader) compile(n *subschema) error {
	if n.source.Kind != jsontree.Object && n.source.Kind != jsontree.Bool {
		return fmt.Errorf("a schema is an object, true or false, not %s", n.source.Brief())
	}
	c := compiler{loader: l, node: n}
	c.reference()
	if n.ref != nil && n.resource.draft <= 7 { // Those drafts ignore what is beside a $ref.
		return c.err
	}
	c.get("title", jsontree.String)
	c.get("description", jsontree.String)
	c.values()
	c.limits()
	n.allOf, n.anyOf, n.oneOf, n.not = c.list("allOf"), c.list("anyOf"), c.list("oneOf"), c.child("not")
	if n.resource.draft >= 7 {
		n.condition, n.then, n.otherwise = c.child("if"), c.child("then"), c.child("else")
	}
	c.objectKeywords()
	c.arrayKeywords()
	if n.resource.draft > 7 {
		n.unevaluatedProperties, n.unevaluatedItems = c.child("unevaluatedProperties"), c.child("unevaluatedItems")
		l.usesUnevaluated = l.usesUnevaluated || n.unevaluatedProperties != nil || n.unevaluatedItems != nil
	}
	return c.err
}

func (c *compiler) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// get returns a keyword's value, or nil if it is absent or of the wrong kind.
func (c *compiler) get(keyword string, kind jsontree.Kind) *jsontree.Value {
	v := c.node.source.Get(keyword)
	if v != nil && v.Kind != kind {
		c.fail(fmt.Errorf("%q must be of type %s, not %s", keyword, kind, v.Brief()))
		return nil
	}
	return v
}

func (c *compiler) itemsOf(keyword string, kind jsontree.Kind) []jsontree.Value {
	if v := c.get(keyword, kind); v != nil {
		return v.Items
	}
	return nil
}

func (c *compiler) subschema(v *jsontree.Value, step string) *subschema {
	return c.nodeFor(v, c.node.resource, c.node, step)
}

func (c *compiler) child(keyword string) *subschema {
	if v := c.node.source.Get(keyword); v != nil {
		return c.subschema(v, keyword)
	}
	return nil
}

func (c *compiler) list(keyword string) []*subschema {
	var nodes []*subschema
	items := c.itemsOf(keyword, jsontree.Array)
	for i := range items {
		nodes = append(nodes, c.subschema(&items[i], keyword+"/"+strconv.Itoa(i)))
	}
	return nodes
}

func (c *compiler) strings(keyword string, items []jsontree.Value) []string {
	var list []string
	for _, item := range items {
		if item.Kind != jsontree.String {
			c.fail(fmt.Errorf("%q must hold only strings, not %s", keyword, item.Brief()))
		}
		list = append(list, item.Text)
	}
	return list
}

func (c *compiler) reference() {
	n := c.node
	for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		v := c.get(keyword, jsontree.String)
		if v == nil || n.ref != nil || keyword != "$ref" && n.resource.draft <= 7 {
			continue
		}
		target, err := c.follow(n.resource, v.Text)
		c.fail(err)
		_, name, _ := strings.Cut(v.Text, "#")
		switch n.ref = target; {
		case target == nil:
		case keyword == "$dynamicRef" && target.resource.dynamicAnchors[name] == target:
			n.dynamicName = name
		case keyword == "$recursiveRef" && target.resource.recursiveAnchor == target:
			n.dynamicName = "#"
		}
	}
}

func (c *compiler) values() {
	n := c.node
	if single := n.source.Get("type"); single.Is(jsontree.String) {
		n.types = []string{single.Text}
	} else {
		n.types = slices.Compact(slices.Sorted(slices.Values(c.strings("type", c.itemsOf("type", jsontree.Array)))))
	}
	for _, name := range n.types {
		if !slices.Contains([]string{"null", "boolean", "integer", "number", "string", "array", "object"}, name) {
			c.fail(fmt.Errorf("unknown type %.40q: use string, integer, number, boolean, object, array or null", name))
		}
	}
	if v := c.get("enum", jsontree.Array); v != nil {
		n.enum = map[string]*jsontree.Value{}
		for i := range v.Items {
			n.enum[canonical(&v.Items[i])] = &v.Items[i]
		}
	}
	if v := n.source.Get("const"); v != nil && n.resource.draft > 4 {
		n.constant = map[string]*jsontree.Value{canonical(v): v}
	}
	if v := c.get("pattern", jsontree.String); v != nil {
		n.pattern = c.pattern(v.Text)
	}
}

func (c *compiler) limits() {
	n := c.node
	for kind, keywords := range [...][]string{
		jsontree.Number: {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
		jsontree.String: {"minLength", "maxLength"},
		jsontree.Array:  {"minItems", "maxItems", "minContains", "maxContains"},
		jsontree.Object: {"minProperties", "maxProperties"},
	} {
		for _, keyword := range keywords {
			bound, exclusive := strings.CutPrefix(keyword, "exclusive")
			if !exclusive || n.resource.draft > 4 {
				c.addLimit(keyword, jsontree.Kind(kind), exclusive)
			} else if flag, modified := c.get(keyword, jsontree.Bool), n.limit(strings.ToLower(bound)); flag != nil && modified != nil {
				modified.exclusive = flag.Text == "true"
			}
		}
	}
}

func (c *compiler) addLimit(keyword string, appliesTo jsontree.Kind, exclusive bool) {
	v := c.get(keyword, jsontree.Number)
	if v == nil {
		return
	}
	number, ok := decimal.Parse(v.Text)
	if !ok || keyword == "multipleOf" && number.Sign() <= 0 || appliesTo != jsontree.Number && !number.IsInt() {
		c.fail(fmt.Errorf("%q cannot be %s", keyword, v.Brief()))
		return
	}
	c.node.limits = append(c.node.limits, limit{keyword, appliesTo, number, v.Brief(), exclusive})
}

func (c *compiler) objectKeywords() {
	n := c.node
	if members := c.itemsOf("properties", jsontree.Object); len(members) > 0 {
		n.properties = map[string]*subschema{}
		for i := range members {
			n.properties[members[i].Key] = c.subschema(&members[i], "properties/"+members[i].Key)
		}
	}
	members := c.itemsOf("patternProperties", jsontree.Object)
	for i := range members {
		n.patternProperties = append(n.patternProperties, patternProperty{c.pattern(members[i].Key), c.subschema(&members[i], "patternProperties/"+members[i].Key)})
	}
	n.additionalProperties, n.propertyNames = c.child("additionalProperties"), c.child("propertyNames")
	n.required = c.strings("required", c.itemsOf("required", jsontree.Array))
	keywords := []string{"dependencies"}
	if n.resource.draft > 7 {
		keywords = append(keywords, "dependentRequired", "dependentSchemas")
	}
	for _, keyword := range keywords {
		members := c.itemsOf(keyword, jsontree.Object)
		for i := range members {
			d := dependency{property: members[i].Key}
			if members[i].Kind == jsontree.Array {
				d.required = c.strings(keyword, members[i].Items)
			} else {
				d.node = c.subschema(&members[i], keyword+"/"+d.property)
			}
			n.dependencies = append(n.dependencies, d)
		}
	}
}

func (c *compiler) arrayKeywords() {
	n := c.node
	switch {
	case n.source.Get("items").Is(jsontree.Array):
		n.tuple, n.items = c.list("items"), c.child("additionalItems")
	case n.resource.draft == 2020:
		n.tuple, n.items = c.list("prefixItems"), c.child("items")
	default:
		n.items = c.child("items")
	}
	n.contains = c.child("contains")
	unique := c.get("uniqueItems", jsontree.Bool)
	n.uniqueItems = unique != nil && unique.Text == "true"
}
