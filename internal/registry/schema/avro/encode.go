package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

var errTooComplex = errors.New("the record is too large or too ambiguous to encode: name the branches of its unions")

// Encode turns JSON into a record. It takes what Decode prints, and Avro's JSON encoding.
// A missing field gets its default, or else null if its type allows that.
func (s *Schema) Encode(text []byte) ([]byte, error) {
	tree, err := jsontree.Parse(string(text), jsontree.MaxRecordValues)
	if err != nil {
		return nil, err
	}
	// Defaults can make a record larger than its JSON.
	e := encoder{out: []byte{}, limit: 8<<20 + 4*len(text)}
	if err := e.value(s.root, tree); err != nil {
		return nil, err
	}
	return e.out, nil
}

type encoder struct {
	out                 []byte
	limit, steps, depth int
	inDefault           bool // A default is always in Avro's JSON encoding, but without the names of branches.
}

func (e *encoder) exhausted() bool { return e.steps > maxSteps || len(e.out) > e.limit }

func (e *encoder) long(number int) { e.out = binary.AppendVarint(e.out, int64(number)) }

func (e *encoder) value(n *typeNode, v *jsontree.Value) (err error) {
	e.steps += 1 + len(v.Text)/64 + n.scale
	if e.exhausted() {
		return errTooComplex
	}
	e.depth++
	defer func() { e.depth-- }()
	if e.depth > jsontree.MaxDepth {
		return errTooDeep
	}
	switch {
	case n.codec != nil:
		e.out, err = n.appendScalar(e.out, v, e.inDefault)
		return err
	case n.kind == "union":
		return e.union(n, v)
	case v.Kind != n.jsonKind():
		return mismatch(n, v)
	case n.kind == "record":
		return e.record(n, v)
	case n.kind != "enum":
		return e.block(n, v)
	}
	position, known := n.positions[v.Text]
	if !known {
		return fmt.Errorf("%s is not a symbol of %s", v.Brief(), n)
	}
	e.long(position)
	return nil
}

func (e *encoder) block(n *typeNode, v *jsontree.Value) error {
	if len(v.Items) > 0 {
		e.long(len(v.Items))
	}
	for i := range v.Items {
		item := &v.Items[i]
		if n.kind == "map" {
			e.long(len(item.Key))
			e.out = append(e.out, item.Key...)
		}
		if err := e.value(n.element, item); err != nil {
			if n.kind == "map" {
				return jsontree.InField(item.Key, err)
			}
			return jsontree.InItem(i, err)
		}
	}
	e.long(0)
	return nil
}

func (e *encoder) record(n *typeNode, v *jsontree.Value) error {
	e.steps += len(n.fields)
	given := make([]*jsontree.Value, len(n.fields))
	for i := range v.Items {
		member := &v.Items[i]
		if position, known := n.positions[member.Key]; known {
			given[position] = member
		} else if !e.inDefault {
			return jsontree.InField(member.Key, fmt.Errorf("%s has no such field", n))
		}
	}
	for i, f := range n.fields {
		if err := e.field(f, given[i]); err != nil {
			return jsontree.InField(f.name, err)
		}
	}
	return nil
}

func (e *encoder) field(f *field, v *jsontree.Value) error {
	switch {
	case v != nil:
		return e.value(f.node, v)
	case f.defaultValue != nil:
		defer func(before bool) { e.inDefault = before }(e.inDefault)
		e.inDefault = true
		return e.value(f.node, f.defaultValue)
	case f.node.printedAs[jsontree.Null] > 0:
		return e.value(f.node, &jsontree.Value{Kind: jsontree.Null, Text: "null"})
	}
	return errors.New("it is missing, and has no default")
}

// union encodes the value with the first branch that accepts it. It tries the branch that the value
// names, then the preferred branches (see prefers), and then the rest.
func (e *encoder) union(n *typeNode, v *jsontree.Value) error {
	start := len(e.out)
	var failures []error
	try := func(index int, value *jsontree.Value, likely bool) bool {
		e.out = e.out[:start]
		e.long(index)
		err := e.value(n.branches[index], value)
		if err != nil {
			e.steps += 10 // An error costs more than a value.
			if likely {
				failures = append(failures, err)
			}
		}
		return err == nil
	}
	if v.Kind == jsontree.Object && len(v.Items) == 1 && !e.inDefault {
		if index, isTag := n.positions[v.Items[0].Key]; isTag {
			if try(index, &v.Items[0], true) {
				return nil
			}
			if n.printedAs[jsontree.Object] != 1 {
				return failures[0]
			}
		}
	}
	namedBranch := len(failures) == 1
	for _, likely := range []bool{true, false} {
		for index, branch := range n.branches {
			e.steps++
			if e.exhausted() {
				return errTooComplex
			}
			if n.prefers(branch, v) == likely && try(index, v, likely) {
				return nil
			}
		}
	}
	if namedBranch || len(failures) == 1 {
		return failures[0]
	}
	if len(failures) > 1 {
		return fmt.Errorf(`%s fits no branch of %s: write {"branch name": value} to see why`, v.Brief(), n)
	}
	return mismatch(n, v)
}

// prefers reports whether a branch of a union is a good fit for a value. The branch must print as the
// same kind of JSON. It must not round a number, or treat text as bytes, if another branch could keep
// the value exactly.
func (n *typeNode) prefers(branch *typeNode, v *jsontree.Value) bool {
	if branch.jsonKind() != v.Kind || n.printedAs[v.Kind] == 1 {
		return branch.jsonKind() == v.Kind
	}
	switch branch.kind {
	case "float":
		short, _ := strconv.ParseFloat(v.Text, 32)
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(short, 'g', -1, 32), 64)
		exact, _ := strconv.ParseFloat(v.Text, 64)
		return rounded == exact
	case "double":
		integer, err := strconv.ParseInt(v.Text, 10, 64)
		_, hasLong := n.positions["long"]
		return err != nil || !hasLong || -1<<53 <= integer && integer <= 1<<53
	case "bytes":
		_, hasString := n.positions["string"]
		return !hasString || branch.logicalType != ""
	}
	return true
}
