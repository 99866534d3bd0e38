package jsonschema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

const maxRecursion = 4 * jsontree.MaxDepth

var errTooComplex = errors.New("checking the record against this schema takes too many steps")

type validator struct {
	tracksEvaluated bool // Set if the schema uses unevaluatedProperties or unevaluatedItems.
	stepsLeft       int64
	// unchecked counts the patterns that were skipped because Go cannot compile them. A skipped pattern
	// never causes a record to be rejected.
	unchecked int
	scope     []*resource // The resource of each node that is being checked, outermost first.
}

// violation is a validation error. Its text is formatted lazily, since most violations come from
// branches that were only tried.
type violation struct {
	format    string
	value     *jsontree.Value
	arguments []any
}

func (v *violation) Error() string {
	return v.value.Brief() + " " + fmt.Sprintf(v.format, v.arguments...)
}

func violates(v *jsontree.Value, format string, arguments ...any) error {
	return &violation{format, v, arguments}
}

func (c *validator) spend(steps int) bool {
	c.stepsLeft -= int64(steps)
	return c.stepsLeft >= 0
}

// check validates a value. On success it marks, in the caller's slice, the items or members that it evaluated.
func (c *validator) check(n *subschema, v *jsontree.Value, callerEvaluated []bool) error {
	if n == nil {
		return nil
	}
	if len(c.scope) > maxRecursion {
		c.stepsLeft = -1
	}
	if !c.spend(2 + len(v.Items) + len(v.Text)/64) {
		return errTooComplex
	}
	if n.is("false") {
		return violates(v, "is not allowed here")
	}
	c.scope = append(c.scope, n.resource)
	defer func() { c.scope = c.scope[:len(c.scope)-1] }()
	var evaluated []bool
	if c.tracksEvaluated {
		c.spend(3 * len(v.Items)) // Each level of the recursion allocates its own slice.
		evaluated = make([]bool, len(v.Items))
	}
	err := c.checkValue(n, v)
	if err == nil {
		err = c.checkCombinations(n, v, evaluated)
	}
	if err == nil && v.Kind == jsontree.Object {
		err = c.checkObject(n, v, evaluated)
	}
	if err == nil && v.Kind == jsontree.Array {
		err = c.checkArray(n, v, evaluated)
	}
	for i := 0; err == nil && i < len(callerEvaluated); i++ {
		callerEvaluated[i] = callerEvaluated[i] || evaluated[i]
	}
	return err
}

func (c *validator) canonical(v *jsontree.Value) string {
	text := canonical(v)
	c.spend(len(text) / 2)
	return text
}

func (c *validator) matches(p *pattern, text string) bool {
	if p.compiled == nil {
		c.unchecked++
		return true
	}
	return c.spend(1+int(min(int64(len(text))*int64(min(p.size, len(text)))/128, 1<<30))) && p.compiled.MatchString(text)
}

func (c *validator) checkValue(n *subschema, v *jsontree.Value) error {
	switch {
	case n.types != nil && !slices.Contains(n.types, v.Kind.String()) && (!slices.Contains(n.types, "integer") || !isInteger(v)):
		return violates(v, "is not of type %s", strings.Join(n.types, " or "))
	case n.enum != nil && n.enum[c.canonical(v)] == nil:
		return violates(v, "is not one of the values of the enum")
	case n.constant != nil && n.constant[c.canonical(v)] == nil:
		return violates(v, "is not the constant %s", n.source.Get("const").Brief())
	case v.Kind == jsontree.String && n.pattern != nil && !c.matches(n.pattern, v.Text):
		return violates(v, "does not match the pattern %.100s", n.pattern.text)
	}
	for i := range n.limits {
		l := &n.limits[i]
		if l.appliesTo != v.Kind || strings.HasSuffix(l.keyword, "Contains") {
			continue
		}
		measure, ok := measureOf(v)
		if !ok || !c.spend(5+(measure.Num().BitLen()+measure.Denom().BitLen())/16) || !l.allows(measure) {
			return violates(v, "is outside %q: %s", l.keyword, l.text)
		}
	}
	return nil
}

// measureOf returns the quantity that a limit applies to: a number's value, or the length of a string,
// array or object.
func measureOf(v *jsontree.Value) (*big.Rat, bool) {
	if v.Kind == jsontree.Number {
		return decimal.Parse(v.Text)
	}
	return new(big.Rat).SetInt64(int64(len(v.Items) + utf8.RuneCountInString(v.Text))), true
}

func (l *limit) allows(measure *big.Rat) bool {
	if l.keyword == "multipleOf" {
		return new(big.Rat).Quo(measure, l.number).IsInt()
	}
	order := measure.Cmp(l.number)
	if order == 0 {
		return !l.exclusive
	}
	return order < 0 == (strings.HasPrefix(l.keyword, "max") || l.keyword == "exclusiveMaximum")
}

// target returns where a reference leads. A dynamic one leads to the outermost anchor of its name.
func (c *validator) target(n *subschema) *subschema {
	for i := 0; n.dynamicName != "" && i < len(c.scope) && c.spend(1); i++ {
		if r := c.scope[i]; n.dynamicName == "#" && r.recursiveAnchor != nil {
			return r.recursiveAnchor
		} else if anchor := r.dynamicAnchors[n.dynamicName]; anchor != nil {
			return anchor
		}
	}
	return n.ref
}

func (c *validator) checkCombinations(n *subschema, v *jsontree.Value, evaluated []bool) error {
	if err := c.check(c.target(n), v, evaluated); err != nil {
		return err
	}
	for _, branch := range n.allOf {
		if err := c.check(branch, v, evaluated); err != nil {
			return err
		}
	}
	if _, err := c.countMatches("anyOf", n.anyOf, v, evaluated); err != nil {
		return err
	}
	before := c.unchecked
	count, err := c.countMatches("oneOf", n.oneOf, v, evaluated)
	if err != nil {
		return err
	}
	if count > 1 && c.unchecked == before {
		return violates(v, "matches %d branches of oneOf, and may match only one", count)
	}
	before = c.unchecked
	if n.not != nil && c.check(n.not, v, nil) == nil && c.unchecked == before {
		return violates(v, `matches the schema under "not"`)
	}
	switch before = c.unchecked; {
	case n.condition == nil:
		return nil
	case c.check(n.condition, v, evaluated) != nil:
		return c.check(n.otherwise, v, evaluated)
	case c.unchecked > before && c.check(n.otherwise, v, evaluated) == nil:
		return nil
	}
	return c.check(n.then, v, evaluated)
}

// countMatches fails if there are branches and none matches. It prefers an error that names a field.
func (c *validator) countMatches(keyword string, branches []*subschema, v *jsontree.Value, evaluated []bool) (int, error) {
	count := 0
	var reason error
	for _, branch := range branches {
		err := c.check(branch, v, evaluated)
		switch _, namesField := errors.AsType[*jsontree.FieldError](err); {
		case c.stepsLeft < 0:
			return 0, errTooComplex
		case err == nil:
			count++
		case namesField && reason == nil:
			reason = err
		}
	}
	switch {
	case count > 0 || len(branches) == 0:
		return count, nil
	case reason != nil:
		return 0, reason
	}
	return 0, violates(v, "matches no branch of %s", keyword)
}

func (c *validator) checkObject(n *subschema, v *jsontree.Value, evaluated []bool) error {
	dependents, err := c.checkPresence(n, v)
	for i := 0; err == nil && i < len(dependents); i++ {
		err = c.check(dependents[i], v, evaluated)
	}
	if err != nil {
		return err
	}
	for i := range v.Items {
		member := &v.Items[i]
		covered, err := c.checkMember(n, member)
		if err == nil && c.tracksEvaluated && !evaluated[i] {
			evaluated[i] = covered || n.unevaluatedProperties != nil
			if !covered {
				err = c.check(n.unevaluatedProperties, member, nil)
			}
		}
		if err != nil {
			return jsontree.InField(member.Key, err)
		}
	}
	return nil
}

// checkPresence checks the properties that the object must have, and returns the dependent schemas
// that it must also match.
func (c *validator) checkPresence(n *subschema, v *jsontree.Value) (dependents []*subschema, err error) {
	if n.required == nil && n.dependencies == nil || !c.spend(4*len(v.Items)) {
		return nil, nil
	}
	members := v.Members()
	missing := func(names []string) int {
		c.spend(len(names))
		return slices.IndexFunc(names, func(name string) bool { return members[name] == nil })
	}
	if i := missing(n.required); i >= 0 {
		return nil, jsontree.InField(n.required[i], errors.New("it is required, and missing"))
	}
	for _, d := range n.dependencies {
		if !c.spend(1) || members[d.property] == nil {
			continue
		}
		if i := missing(d.required); i >= 0 {
			return nil, jsontree.InField(d.required[i], fmt.Errorf("it is missing, and %.100q depends on it", d.property))
		}
		dependents = append(dependents, d.node)
	}
	return dependents, nil
}

// checkMember also reports whether a keyword of the node covers the member.
func (c *validator) checkMember(n *subschema, member *jsontree.Value) (bool, error) {
	if n.propertyNames != nil {
		if err := c.check(n.propertyNames, &jsontree.Value{Kind: jsontree.String, Text: member.Key}, nil); err != nil {
			return false, err
		}
	}
	declared := n.properties[member.Key]
	covered, err := declared != nil, c.check(declared, member, nil)
	for _, p := range n.patternProperties {
		if err != nil || !c.spend(1) {
			break
		}
		if p.pattern.compiled == nil {
			c.unchecked++
			covered = true
		} else if c.matches(p.pattern, member.Key) {
			covered, err = true, c.check(p.node, member, nil)
		}
	}
	switch {
	case covered || n.additionalProperties == nil:
		return covered, err
	case n.additionalProperties.is("false"):
		return true, errors.New("the schema has no such property")
	}
	return true, c.check(n.additionalProperties, member, nil)
}

func (c *validator) checkArray(n *subschema, v *jsontree.Value, evaluated []bool) error {
	if err := c.checkContains(n, v, evaluated); err != nil {
		return err
	}
	seen := map[string]bool{}
	for i := range v.Items {
		item, schema := &v.Items[i], n.items
		if i < len(n.tuple) {
			schema = n.tuple[i]
		}
		if c.tracksEvaluated && schema == nil && !evaluated[i] {
			schema = n.unevaluatedItems
		}
		if err := c.check(schema, item, nil); err != nil {
			return jsontree.InItem(i, err)
		}
		if c.tracksEvaluated && schema != nil {
			evaluated[i] = true
		}
		if n.uniqueItems {
			seen[c.canonical(item)] = true
			if len(seen) <= i {
				return jsontree.InItem(i, violates(item, "repeats an earlier item"))
			}
		}
	}
	return nil
}

func (c *validator) checkContains(n *subschema, v *jsontree.Value, evaluated []bool) error {
	if n.contains == nil {
		return nil
	}
	var count int64
	for i := range v.Items {
		if c.check(n.contains, &v.Items[i], nil) == nil {
			count++
			if c.tracksEvaluated && n.resource.draft == 2020 {
				evaluated[i] = true
			}
		}
	}
	fewest, most, measure := n.limit("minContains"), n.limit("maxContains"), big.NewRat(count, 1)
	if fewest == nil && count == 0 || fewest != nil && !fewest.allows(measure) || most != nil && !most.allows(measure) {
		return violates(v, `has %d items that match "contains", which is too few or too many`, count)
	}
	return nil
}
