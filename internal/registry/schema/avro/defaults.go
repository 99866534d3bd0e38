package avro

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// maxSteps bounds the work of anything that tries the branches of unions in turn.
const maxSteps = 5_000_000

// checkDefaults checks that each field's default has the right JSON type. Like Avro's Java library,
// it does not check an enum's symbol or the length of a fixed value.
func checkDefaults(definitions []*typeNode) error {
	var c defaultChecker
	for _, n := range definitions {
		for _, f := range n.fields {
			if f.defaultValue == nil || c.fits(f.node, f.defaultValue) {
				continue
			}
			if c.steps > maxSteps {
				return fmt.Errorf("field %s.%s: the default takes more than %d steps to check", n.name, f.name, maxSteps)
			}
			return fmt.Errorf("field %s.%s: the default, %s, is not a value of %s", n.name, f.name, f.defaultValue.Brief(), f.node)
		}
	}
	return nil
}

type defaultChecker struct{ steps int }

func (c *defaultChecker) fits(n *typeNode, v *jsontree.Value) bool {
	c.steps += 1 + len(n.fields) + len(v.Items)
	if c.steps > maxSteps {
		return false
	}
	allItemsFit := func() bool {
		return !slices.ContainsFunc(v.Items, func(item jsontree.Value) bool { return !c.fits(n.element, &item) })
	}
	switch n.kind {
	case "null":
		return v.Kind == jsontree.Null
	case "boolean":
		return v.Kind == jsontree.Bool
	case "int", "long":
		_, err := strconv.ParseInt(v.Text, 10, n.bits())
		return v.Kind == jsontree.Number && err == nil
	case "float", "double":
		_, err := strconv.ParseFloat(v.Text, 64)
		return v.Kind == jsontree.Number || v.Kind == jsontree.String && err == nil
	case "array":
		return v.Kind == jsontree.Array && allItemsFit()
	case "map":
		return v.Kind == jsontree.Object && allItemsFit()
	case "union":
		return slices.ContainsFunc(n.branches, func(branch *typeNode) bool { return c.fits(branch, v) })
	case "record":
		return v.Kind == jsontree.Object && c.fitsRecord(n, v.Members())
	}
	return v.Kind == jsontree.String
}

func (c *defaultChecker) fitsRecord(n *typeNode, members map[string]*jsontree.Value) bool {
	for _, f := range n.fields {
		member := members[f.name]
		if member == nil && f.defaultValue == nil || member != nil && !c.fits(f.node, member) {
			return false
		}
	}
	return true
}

// bits returns the width of a numeric type.
func (n *typeNode) bits() int {
	if n.kind == "int" || n.kind == "float" {
		return 32
	}
	return 64
}

// normalizeDefault writes each number that stands for a float or a double as one, so 1 becomes 1.0.
func normalizeDefault(n *typeNode, v jsontree.Value) jsontree.Value {
	switch {
	case n.kind == "union" && len(n.branches) > 0:
		first := n.branches[0]
		if first.kind == "null" && len(n.branches) == 2 {
			first = n.branches[1]
		}
		return normalizeDefault(first, v)
	case (n.kind == "float" || n.kind == "double") && v.Kind == jsontree.Number:
		if number, err := strconv.ParseFloat(v.Text, n.bits()); err == nil {
			v.Text = javaFloat(number, n.bits())
		}
	}
	v.Items = slices.Clone(v.Items)
	for i, item := range v.Items {
		if position, known := n.positions[item.Key]; known && n.kind == "record" {
			v.Items[i] = normalizeDefault(n.fields[position].node, item)
		} else if n.element != nil {
			v.Items[i] = normalizeDefault(n.element, item)
		}
	}
	return v
}
