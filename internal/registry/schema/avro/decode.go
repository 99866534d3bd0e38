package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/twmb/avro"

	"github.com/minnow/minnow/internal/registry/schema/decimal"
	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

var (
	errTruncated = errors.New("the record ends too early")
	errNotUTF8   = errors.New("a string is not UTF-8")
	errTooDeep   = fmt.Errorf("the record is nested more than %d levels deep", jsontree.MaxDepth)
)

// Decode returns a record as JSON. A union's value is printed without the name of its branch, unless
// Encode would need that name.
func (s *Schema) Decode(payload []byte) ([]byte, error) {
	return s.DecodeWithin(payload, math.MaxInt64)
}

// DecodeWithin is Decode with a lower limit on the size of the JSON.
func (s *Schema) DecodeWithin(payload []byte, maxBytes int64) ([]byte, error) {
	d := decoder{limit: maxBytes, out: make([]byte, 0, 64+2*len(payload))}
	if err := d.run(s.root, payload); err != nil {
		return nil, err
	}
	return d.out, nil
}

// Validate checks that the payload is exactly one value of the schema.
func (s *Schema) Validate(payload []byte) error {
	d := decoder{validating: true, limit: math.MaxInt64, out: make([]byte, 0, 64)}
	return d.run(s.root, payload)
}

// decoder prints JSON while it reads, so it holds no more in memory than its output.
type decoder struct {
	validating bool // If set, the JSON is only counted and then discarded.
	rest       []byte
	out        []byte
	decoded    any // The last scalar value. It is a field to avoid one allocation for each value.
	// limit bounds the size of the JSON. Values such as null take no bytes, so a short payload
	// can claim any number of them.
	limit, dropped int64
	depth          int
}

// run decodes a payload. The JSON may be 256 times as large as the payload up to 16 MiB, and 8 times
// as large beyond that.
func (d *decoder) run(root *typeNode, payload []byte) error {
	size := int64(len(payload))
	d.rest, d.limit = payload, min(d.limit, 64<<10+256*size, max(16<<20, 8*size))
	if err := d.value(root); err != nil {
		return err
	}
	if len(d.rest) > 0 {
		return fmt.Errorf("%d bytes are left after the end of the record", len(d.rest))
	}
	return nil
}

func (d *decoder) long() (int64, error) {
	number, size := binary.Varint(d.rest)
	if size == 0 {
		return 0, errTruncated
	}
	if size < 0 {
		return 0, errors.New("a number has more than 64 bits")
	}
	d.rest = d.rest[size:]
	return number, nil
}

func (d *decoder) index(n *typeNode, count int) (int64, error) {
	index, err := d.long()
	if err == nil && (index < 0 || index >= int64(count)) {
		err = fmt.Errorf("%s has no index %d", n, index)
	}
	return index, err
}

func (d *decoder) value(n *typeNode) error {
	if d.dropped+int64(len(d.out)) > d.limit {
		return fmt.Errorf("the record would be more than %d bytes of JSON", d.limit)
	}
	if d.validating {
		d.dropped += int64(len(d.out))
		d.out = d.out[:0]
	}
	if n.codec != nil {
		return d.scalar(n)
	}
	if n.kind == "enum" {
		index, err := d.index(n, len(n.symbols))
		if err == nil {
			d.out = jsontree.AppendString(d.out, n.symbols[index])
		}
		return err
	}
	d.depth++
	if d.depth >= jsontree.MaxDepth {
		return errTooDeep
	}
	defer func() { d.depth-- }()
	switch n.kind {
	case "record":
		return d.record(n)
	case "union":
		return d.union(n)
	case "array":
		return d.blocks(n, '[', ']')
	}
	return d.blocks(n, '{', '}')
}

func (d *decoder) scalar(n *typeNode) (err error) {
	before := d.rest
	d.decoded = nil
	if d.rest, err = n.codec.Decode(before, &d.decoded, avro.AliasInput()); err != nil {
		return codecError(err)
	}
	// The codec accepts these three invalid values, which other Avro readers refuse.
	switch value := d.decoded.(type) {
	case bool:
		if before[0] > 1 {
			return fmt.Errorf("the byte %d is not a boolean", before[0])
		}
	case string:
		if !utf8.ValidString(value) {
			return errNotUTF8
		}
	case *big.Rat:
		if len(before)-len(d.rest) > decimal.MaxBytes {
			return fmt.Errorf("a decimal has more than %d digits", decimal.MaxDigits)
		}
		if d.validating {
			d.dropped += int64(n.scale)
			_, err = n.codec.AppendEncode(d.out, value) // It checks the precision.
		}
	}
	if d.validating {
		d.dropped += int64(len("null"))
	} else {
		d.out, err = n.appendJSON(d.out, d.decoded)
	}
	if err != nil {
		return codecError(err)
	}
	return nil
}

func (d *decoder) record(n *typeNode) error {
	d.out = append(d.out, '{')
	for i, f := range n.fields {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		d.out = append(jsontree.AppendString(d.out, f.name), ':')
		if err := d.value(f.node); err != nil {
			return jsontree.InField(f.name, err)
		}
	}
	d.out = append(d.out, '}')
	return nil
}

// blocks reads an array or a map: blocks of items, each after its count, until a count of zero.
func (d *decoder) blocks(n *typeNode, opening, closing byte) error {
	d.out = append(d.out, opening)
	for index := 0; ; {
		count, err := d.long()
		if count < 0 { // The block's size in bytes follows.
			count = -max(count, -math.MaxInt64)
			_, err = d.long()
		}
		if err != nil || count == 0 {
			d.out = append(d.out, closing)
			return err
		}
		for range count {
			if err := d.item(n, index); err != nil {
				return jsontree.InItem(index, err)
			}
			index++
		}
	}
}

func (d *decoder) item(n *typeNode, index int) error {
	if index > 0 {
		d.out = append(d.out, ',')
	}
	if n.kind == "map" {
		size, err := d.long()
		if err != nil || size < 0 || size > int64(len(d.rest)) {
			return errTruncated
		}
		if !utf8.Valid(d.rest[:size]) {
			return errNotUTF8
		}
		d.out, d.rest = append(jsontree.AppendString(d.out, d.rest[:size]), ':'), d.rest[size:]
	}
	return d.value(n.element)
}

func (d *decoder) union(n *typeNode) error {
	index, err := d.index(n, len(n.branches))
	if err != nil {
		return err
	}
	branch, start := n.branches[index], len(d.out)
	if err := d.value(branch); err != nil || d.validating {
		return err
	}
	if n.needsTag(branch, d.out[start:]) {
		tag := append(jsontree.AppendString([]byte{'{'}, branch.name.String()), ':')
		d.out = append(slices.Insert(d.out, start, tag...), '}')
	}
	return nil
}

// needsTag reports whether the printed value of a union's branch could be mistaken for a value of another branch.
func (n *typeNode) needsTag(branch *typeNode, printed []byte) bool {
	kind := branch.jsonKind()
	switch {
	case n.printedAs[kind] > 1:
		return true
	case (kind == jsontree.String) != (printed[0] == '"'): // NaN, or a date beyond the year 9999.
		return len(n.branches)-n.printedAs[jsontree.Null] > 1
	case bytes.HasPrefix(printed, []byte(`{"`)): // The first key could be read as a tag.
		firstKey, _, _ := bytes.Cut(printed[2:], []byte(`"`))
		_, isTag := n.positions[string(firstKey)]
		return isTag
	}
	return false
}
