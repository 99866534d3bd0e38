package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/link/uplink"
	"github.com/minnow/minnow/internal/testcluster/control"
)

var update = flag.Bool("update", false, "rewrite the schemas in openapi.json")

const module = "github.com/minnow/minnow/"

// documentedTypes lists the types that paths refer to. Those within them follow.
func documentedTypes() []any {
	return []any{
		failure{}, liveness{}, session{}, topicList{}, offsetChanges{}, receiptList{}, tailEvent{}, groupList{}, transactionList{},
		aclList{}, userList{}, answerList{}, subjectList{}, admin.SubjectDetail{},
		admin.Cluster{}, admin.Health{}, admin.Plan{}, admin.CreatedTopic{}, admin.TopicDetail{}, admin.Page{}, admin.GroupDetail{},
		report.Findings{}, report.Losses{}, report.Timeline{}, report.Clients{}, report.Counters{}, node.DiskReport{}, uplink.Report{},
		login{}, rebalancing{}, draining{}, acknowledgement{}, newRecords{}, newPassword{},
		admin.NewTopic{}, admin.TopicChange{}, admin.Truncation{}, admin.Reset{},
		admin.ExpectedTopic{}, admin.ExpectedGroup{}, admin.ExpectedTransaction{},
		control.Settling{}, control.Injections{}, control.HitCount{}, control.BrokerStates{}, control.LeaderMove{}, control.CoordinatorMove{},
		control.Moved{}, control.Rebalancing{}, control.Advancing{}, control.Done{},
	}
}

// The paths of openapi.json are written by hand. Its schemas are made from the Go
// types and their comments, so that `--json` and the API cannot drift from them.
func TestSchemasAreCurrent(t *testing.T) {
	var document struct {
		OpenAPI    string          `json:"openapi"`
		Info       json.RawMessage `json:"info"`
		Security   json.RawMessage `json:"security"`
		Paths      json.RawMessage `json:"paths"`
		Components object          `json:"components"`
	}
	if err := json.Unmarshal([]byte(openAPI), &document); err != nil {
		t.Fatal(err)
	}
	maker := schemaMaker{t: t, schemas: object{}, types: map[string]reflect.Type{}, comments: map[string]string{}}
	for _, value := range documentedTypes() {
		maker.schemaOf(reflect.TypeOf(value))
	}
	document.Components["schemas"] = maker.schemas

	var current bytes.Buffer
	encoder := json.NewEncoder(&current)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile("openapi.json", current.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if current.String() != strings.ReplaceAll(openAPI, "\r\n", "\n") {
		t.Error("openapi.json is out of date: run go test ./cmd/minnow/internal/web/httpapi -run TestSchemasAreCurrent -update")
	}
}

type object = map[string]any

type schemaMaker struct {
	t       *testing.T
	schemas object
	types   map[string]reflect.Type
	// comments is by "PACKAGE.Type" and "PACKAGE.Type.Field".
	comments map[string]string
}

func (m *schemaMaker) schemaOf(t reflect.Type) object {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[json.RawMessage](), t.Kind() == reflect.Interface:
		return object{}
	case t.Kind() == reflect.Pointer:
		return object{"anyOf": []any{m.schemaOf(t.Elem()), object{"type": "null"}}}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		m.t.Fatalf("%v encodes itself, so it needs a case here", t)
	}
	switch t.Kind() {
	case reflect.Struct:
		return m.define(t)
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return object{"type": "string", "contentEncoding": "base64"}
		}
		return object{"type": "array", "items": m.schemaOf(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": m.schemaOf(t.Elem())}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number"}
	case reflect.Int8, reflect.Int16, reflect.Int32:
		return object{"type": "integer", "format": "int32"}
	default:
		return object{"type": "integer", "format": "int64"}
	}
}

// define adds a struct's schema under its name, after that of its package unless it is admin or this one.
func (m *schemaMaker) define(t reflect.Type) object {
	capital := func(name string) string { return strings.ToUpper(name[:1]) + name[1:] }
	name := strings.Replace(capital(t.Name()), "Acl", "ACL", 1)
	if owner := path.Base(t.PkgPath()); owner != "admin" && owner != "httpapi" {
		name = capital(owner) + name
	}
	if known := m.types[name]; known == nil {
		m.types[name] = t
		properties, required := object{}, []string{}
		m.addFields(t, properties, &required)
		schema := m.described(object{"type": "object", "properties": properties}, t, "")
		if m.schemas[name] = schema; len(required) > 0 {
			schema["required"] = required
		}
	} else if known != t {
		m.t.Fatalf("both %v and %v would be the schema %s", known, t, name)
	}
	return object{"$ref": "#/components/schemas/" + name}
}

func (m *schemaMaker) addFields(t reflect.Type, properties object, required *[]string) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			m.addFields(field.Type, properties, required)
			continue
		}
		if name = cmp.Or(name, field.Name); !field.IsExported() || name == "-" {
			continue
		}
		mayBeLeftOut := strings.Contains(options, "omit")
		if mayBeLeftOut && field.Type.Kind() == reflect.Pointer {
			field.Type = field.Type.Elem()
		}
		if properties[name] = m.described(m.schemaOf(field.Type), t, "."+field.Name); !mayBeLeftOut && !slices.Contains(*required, name) {
			*required = append(*required, name)
		}
	}
}

func (m *schemaMaker) described(schema object, t reflect.Type, field string) object {
	if _, isRead := m.comments[t.PkgPath()]; !isRead {
		m.readComments(t.PkgPath())
	}
	if comment := m.comments[t.PkgPath()+"."+t.Name()+field]; comment != "" {
		schema["description"] = strings.ToUpper(comment[:1]) + comment[1:]
	}
	return schema
}

func (m *schemaMaker) readComments(importPath string) {
	m.comments[importPath] = ""
	note := func(name string, comment *ast.CommentGroup) {
		m.comments[importPath+"."+name] = strings.Join(strings.Fields(comment.Text()), " ")
	}
	files, _ := filepath.Glob(filepath.Join("../../../../..", strings.TrimPrefix(importPath, module), "*.go"))
	if len(files) == 0 {
		m.t.Fatalf("found no source of %s to take descriptions from", importPath)
	}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			m.t.Fatal(err)
		}
		var above *ast.CommentGroup
		for part := range ast.Preorder(file) {
			if declaration, ok := part.(*ast.GenDecl); ok {
				above = declaration.Doc
			}
			spec, ok := part.(*ast.TypeSpec)
			if !ok {
				continue
			}
			note(spec.Name.Name, cmp.Or(spec.Doc, above))
			if structure, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					for _, fieldName := range field.Names {
						note(spec.Name.Name+"."+fieldName.Name, cmp.Or(field.Doc, field.Comment))
					}
				}
			}
		}
	}
}
