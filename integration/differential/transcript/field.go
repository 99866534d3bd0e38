package transcript

import (
	"fmt"
	"strings"
)

// Field is a field of a reply: a value, or a structure or list with children.
type Field struct {
	Label    string // ".Field" or "[entry]"; for a root, the API's name
	Value    string
	Children []Field
}

// Values that stand for something other than a field's content.
const (
	Absent   = "absent"            // the other side has this entry, and this side has not
	Closed   = "connection closed" // in place of a reply
	Answered = "answered"          // the root of a decoded reply
	Present  = "present"           // a structure or a list that is not null
	Printed  = "printed"           // a line of a tool's output

	null      = "null"
	emptyText = `""`
	freeText  = "<text>"
	orderOf   = ".order"
)

// String renders the field on one line.
func (n Field) String() string {
	if len(n.Children) == 0 {
		if n.Value == Present {
			return "{}"
		}
		return n.Value
	}
	var parts []string
	for _, child := range n.Children {
		switch {
		case child.Label == orderOf:
		case child.Value == Printed:
			parts = append(parts, child.Label)
		case strings.HasPrefix(child.Label, "["):
			parts = append(parts, child.String())
		default:
			parts = append(parts, child.Label[1:]+":"+child.String())
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// Walk calls visit for the field and everything below it.
func (n Field) Walk(visit func(Field)) {
	visit(n)
	for _, child := range n.Children {
		child.Walk(visit)
	}
}

func (n Field) child(label string) (Field, bool) {
	for _, child := range n.Children {
		if child.Label == label {
			return child, true
		}
	}
	return Field{Label: label, Value: Absent}, false
}

// Difference is one field on which two replies disagree.
type Difference struct {
	Path             string // such as Produce.Topics[orders].Partitions[0].ErrorCode
	Kafka, Candidate string
}

func (d Difference) String() string {
	return fmt.Sprintf("%s: Kafka %s, Minnow %s", d.Path, d.Kafka, d.Candidate)
}

// Compare lists the fields on which the candidate's reply departs from Kafka's.
func Compare(kafka, candidate Field) []Difference {
	return compare(kafka.Label, kafka, candidate)
}

func compare(path string, kafka, candidate Field) []Difference {
	if kafka.Value != candidate.Value {
		return []Difference{{path, kafka.Value, candidate.Value}}
	}
	var found []Difference
	for _, theirs := range kafka.Children {
		ours, _ := candidate.child(theirs.Label)
		if theirs.Label == orderOf && !sameLabels(kafka, candidate) {
			continue // the missing entry is the difference
		}
		if theirs.Label == ".ErrorMessage" && ours.Value == freeText && failed(kafka) {
			continue
		}
		found = append(found, compare(path+theirs.Label, theirs, ours)...)
	}
	for _, ours := range candidate.Children {
		if _, both := kafka.child(ours.Label); !both && ours.Label != orderOf {
			found = append(found, Difference{path + ours.Label, Absent, ours.Value})
		}
	}
	return found
}

func sameLabels(a, b Field) bool {
	for _, child := range a.Children {
		if _, both := b.child(child.Label); !both {
			return false
		}
	}
	return len(a.Children) == len(b.Children)
}

func failed(parent Field) bool {
	code, has := parent.child(".ErrorCode")
	return has && code.Value != errorName(0)
}
