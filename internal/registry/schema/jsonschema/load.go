package jsonschema

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const (
	maxNodes     = 20_000
	maxURILength = 512
	defaultDraft = 7
)

// resource is a document, or a subschema with an $id of its own.
type resource struct {
	base            *url.URL
	draft           int // 4, 6, 7, 2019 or 2020.
	root            *jsontree.Value
	anchors         map[string]*jsontree.Value
	dynamicAnchors  map[string]*subschema
	recursiveAnchor *subschema
}

// loader builds the graph of a schema. It reads a definition only if something refers to it.
type loader struct {
	resources       map[string]*resource // By URI, and a reference by its name too.
	resourceOf      map[*jsontree.Value]*resource
	members         map[*jsontree.Value]map[string]*jsontree.Value
	nodes           map[*jsontree.Value]*subschema
	queue           []*subschema
	values          int
	patterns        map[string]*pattern // By text.
	patternSize     int
	usesUnevaluated bool
}

func newLoader() *loader {
	return &loader{
		patterns:   map[string]*pattern{},
		resources:  map[string]*resource{},
		resourceOf: map[*jsontree.Value]*resource{},
		members:    map[*jsontree.Value]map[string]*jsontree.Value{},
		nodes:      map[*jsontree.Value]*subschema{},
	}
}

func (l *loader) load(text string, references map[string]string) (*jsontree.Value, *subschema, error) {
	main, err := l.document(text, &resource{base: &url.URL{Scheme: "schema", Path: "/"}, draft: defaultDraft})
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(references)) {
		base, err := resolveURI(main.base, name)
		if err != nil {
			base = main.base
		}
		if l.resources[name], err = l.document(references[name], &resource{base: base, draft: main.draft}); err != nil {
			return nil, nil, fmt.Errorf("reference %.200q: %w", name, err)
		}
	}
	root := l.nodeFor(main.root, main, nil, "#")
	for i := 0; i < len(l.queue); i++ { //nolint:intrange // The queue grows during the loop.
		if len(l.queue) > maxNodes {
			return nil, nil, fmt.Errorf("the schema has more than %d subschemas", maxNodes)
		}
		if err := l.compile(l.queue[i]); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", l.queue[i].location(), err)
		}
	}
	finished := map[*subschema]bool{}
	for _, n := range l.queue {
		if err := checkCycles(n, finished, 0); err != nil {
			return nil, nil, err
		}
	}
	return main.root, root, nil
}

func countValues(v *jsontree.Value) int {
	count := 1
	for i := range v.Items {
		count += countValues(&v.Items[i])
	}
	return count
}

func (l *loader) document(text string, r *resource) (*resource, error) {
	tree, err := jsontree.Parse(text, jsontree.MaxSchemaValues)
	if err != nil {
		return nil, err
	}
	l.values += countValues(tree)
	if l.values > jsontree.MaxSchemaValues {
		return nil, fmt.Errorf("the schema and its references have more than %d JSON values", jsontree.MaxSchemaValues)
	}
	if declared := tree.Get("$schema"); declared != nil {
		for draft, name := range map[int]string{4: "draft-04", 6: "draft-06", 7: "draft-07", 2019: "draft/2019-09", 2020: "draft/2020-12"} {
			if _, address, _ := strings.Cut(declared.Text, "://"); strings.HasPrefix(address, "json-schema.org/"+name) {
				r.draft = draft
			}
		}
	}
	l.register(r, tree)
	l.index(tree, r)
	return r, nil
}

func (l *loader) register(r *resource, root *jsontree.Value) {
	r.root, r.anchors = root, map[string]*jsontree.Value{}
	if uri := r.base.String(); l.resources[uri] == nil {
		l.resources[uri] = r
	}
}

func resolveURI(base *url.URL, reference string) (*url.URL, error) {
	if reference == "" {
		return base, nil
	}
	resolved, err := base.Parse(reference)
	if err != nil || len(resolved.String()) > maxURILength {
		return nil, fmt.Errorf("%.200q is not a URI of at most %d characters", reference, maxURILength)
	}
	return resolved, nil
}

// index notes the ids and anchors in a subschema and below it.
func (l *loader) index(v *jsontree.Value, r *resource) {
	if v.Kind == jsontree.Object {
		r = l.indexNames(v, r)
	}
	for i := range v.Items {
		switch member := &v.Items[i]; member.Key {
		case "enum", "const", "default", "examples":
		case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas":
			for j := range member.Items {
				l.index(&member.Items[j], r)
			}
		default:
			l.index(member, r)
		}
	}
}

func (l *loader) indexNames(v *jsontree.Value, r *resource) *resource {
	id := v.Get("$id")
	if r.draft == 4 {
		id = v.Get("id")
	}
	if id.Is(jsontree.String) && len(l.resources) < maxNodes && (r.draft > 7 || v.Get("$ref") == nil || v == r.root) {
		address, anchor, _ := strings.Cut(id.Text, "#")
		if base, err := resolveURI(r.base, address); err == nil && address != "" {
			if v != r.root {
				r = &resource{draft: r.draft}
			}
			r.base = base
			l.register(r, v)
		}
		r.anchors[anchor] = v
	}
	l.resourceOf[v] = r
	if anchor := v.Get("$anchor"); anchor.Is(jsontree.String) {
		r.anchors[anchor.Text] = v
	}
	if anchor := v.Get("$dynamicAnchor"); anchor.Is(jsontree.String) && len(l.queue) <= maxNodes {
		r.anchors[anchor.Text] = v
		if r.dynamicAnchors == nil {
			r.dynamicAnchors = map[string]*subschema{}
		}
		r.dynamicAnchors[anchor.Text] = l.nodeFor(v, r, nil, "#"+anchor.Text)
	}
	if anchor := v.Get("$recursiveAnchor"); anchor.Is(jsontree.Bool) && anchor.Text == "true" && v == r.root {
		r.recursiveAnchor = l.nodeFor(v, r, nil, "#")
	}
	return r
}

// nodeFor returns the node of a subschema, and queues it to be compiled if it is new.
func (l *loader) nodeFor(v *jsontree.Value, enclosing *resource, parent *subschema, step string) *subschema {
	if n := l.nodes[v]; n != nil {
		return n
	}
	if len(l.queue) > maxNodes {
		return l.queue[0] // load is about to refuse the schema.
	}
	n := &subschema{source: v, resource: enclosing, parent: parent, step: step}
	if own := l.resourceOf[v]; own != nil {
		n.resource = own
	}
	l.nodes[v] = n
	l.queue = append(l.queue, n)
	return n
}

// follow returns the target of a $ref.
func (l *loader) follow(from *resource, reference string) (*subschema, error) {
	address, fragment, _ := strings.Cut(reference, "#")
	r := from
	if address != "" {
		uri, err := resolveURI(from.base, address)
		r = l.resources[address]
		if err == nil && l.resources[uri.String()] != nil {
			r = l.resources[uri.String()]
		}
		if r == nil && err == nil && uri.Host == "json-schema.org" { // A meta-schema, which is not checked.
			return l.nodeFor(&jsontree.Value{Kind: jsontree.Object}, from, nil, reference), nil
		}
	}
	if r == nil {
		return nil, fmt.Errorf("$ref %.200q is not among the references, and nothing is fetched: register that schema and add a reference with this name", reference)
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	target := r.anchors[fragment]
	if fragment == "" || fragment[0] == '/' {
		target = l.followPointer(r.root, fragment)
	}
	if target == nil {
		return nil, fmt.Errorf("$ref %.200q leads to nothing", reference)
	}
	return l.nodeFor(target, r, nil, reference), nil
}

func (l *loader) followPointer(v *jsontree.Value, pointer string) *jsontree.Value {
	for _, token := range strings.Split(pointer, "/")[1:] {
		index, err := strconv.Atoi(token)
		switch {
		case v.Is(jsontree.Object):
			if l.members[v] == nil {
				l.members[v] = v.Members()
			}
			v = l.members[v][strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")]
		case v.Is(jsontree.Array) && err == nil && index >= 0 && index < len(v.Items):
			v = &v.Items[index]
		default:
			return nil
		}
	}
	return v
}

// checkCycles rejects a schema whose references would loop forever on one value. Recursion into a
// property or an item is fine, since a record is finite.
func checkCycles(n *subschema, finished map[*subschema]bool, depth int) error {
	done, seen := finished[n]
	switch {
	case n == nil || done:
		return nil
	case seen:
		return errors.New(n.location() + ": the schema is circular: it refers to itself without going into a property or an item")
	case depth > jsontree.MaxDepth:
		return fmt.Errorf("%s: more than %d references lead from one to the next", n.location(), jsontree.MaxDepth)
	}
	finished[n] = false
	applied := slices.Concat(n.allOf, n.anyOf, n.oneOf, []*subschema{n.ref, n.not, n.condition, n.then, n.otherwise})
	for _, d := range n.dependencies {
		applied = append(applied, d.node)
	}
	for _, next := range applied {
		if err := checkCycles(next, finished, depth+1); err != nil {
			return err
		}
	}
	finished[n] = true
	return nil
}
