package witness

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Shape is where one type of response keeps error codes. Finding that out from the
// type spares each of 80 APIs a function of its own.
type Shape struct {
	// code is the index of the field ErrorCode, or -1.
	code  int
	lists []list
}

// list is a field that is a slice of structs with error codes in them.
type list struct {
	field int
	shape Shape
}

// ShapeOf returns the Shape of a struct type of package kmsg.
func ShapeOf(kind reflect.Type) Shape {
	shape := Shape{code: -1}
	for i := range kind.NumField() {
		switch field := kind.Field(i); {
		case field.Name == "ErrorCode":
			shape.code = i
		case field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			if inner := ShapeOf(field.Type.Elem()); inner.code >= 0 || len(inner.lists) > 0 {
				shape.lists = append(shape.lists, list{i, inner})
			}
		}
	}
	return shape
}

// FirstError returns the first error code in a response of this shape, or zero.
func (s Shape) FirstError(response kmsg.Response) int16 {
	return s.firstError(reflect.ValueOf(response).Elem())
}

func (s Shape) firstError(value reflect.Value) int16 {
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
