package observer

import (
	"reflect"
)

// errorShape lists the fields in which one type of response holds error codes. It is derived from the
// type once, so that no API needs a function of its own to find its first error.
type errorShape struct {
	// code is the index of the field ErrorCode, or -1.
	code  int
	lists []list
}

// list is a field that is a slice of structs with error codes in them.
type list struct {
	field int
	shape errorShape
}

// shapeOf returns the errorShape of a struct type of package kmsg.
func shapeOf(kind reflect.Type) errorShape {
	shape := errorShape{code: -1}
	for i := range kind.NumField() {
		switch field := kind.Field(i); {
		case field.Name == "ErrorCode":
			shape.code = i
		case field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			if inner := shapeOf(field.Type.Elem()); inner.code >= 0 || len(inner.lists) > 0 {
				shape.lists = append(shape.lists, list{i, inner})
			}
		}
	}
	return shape
}

// firstError returns the first error code in a struct of this shape, or zero.
func (s errorShape) firstError(value reflect.Value) int16 {
	if s.code >= 0 {
		if code := value.Field(s.code).Int(); code != 0 {
			return int16(code)
		}
	}
	for _, inner := range s.lists {
		items := value.Field(inner.field)
		for i := range items.Len() {
			if code := inner.shape.firstError(items.Index(i)); code != 0 {
				return code
			}
		}
	}
	return 0
}
