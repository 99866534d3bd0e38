package clientcmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/internal/testcluster/seed"
)

// registryFlags holds the flags that select a schema registry by its URL.
type registryFlags struct {
	command         command
	name            string
	url, configPath string
}

// registryFlags adds the flags --NAME and --NAME-config.
func (c command) registryFlags(name, usage string) *registryFlags {
	r := &registryFlags{command: c, name: name}
	c.Flags().StringVar(&r.url, name, "", usage)
	c.Flags().StringVar(&r.configPath, name+"-config", "", "read that registry's URL, login and TLS from the properties in `FILE`")
	return r
}

// otherRegistryFlags adds the flags that replace the broker's own registry.
func (c command) otherRegistryFlags() *registryFlags {
	return c.registryFlags("registry", "use the schema registry at `URL`, and not the broker's")
}

func (r *registryFlags) isGiven() bool { return r.command.anyGiven(r.name, r.name+"-config") }

// open returns the registry, which the caller must close.
func (r *registryFlags) open() (admin.Registry, error) {
	if err := r.command.notEmpty(r.name, r.name+"-config"); err != nil {
		return admin.Registry{}, cli.WithExitCode(cli.ExitUsage, err)
	}
	return admin.OpenRegistry(r.url, r.configPath, r.command.connection.Timeout(), registry.LimitsFor(0))
}

// use switches a client to the registry in the flags, if one was given. done closes that registry.
func (r *registryFlags) use(client *admin.Client) (done func(), err error) {
	if !r.isGiven() {
		return func() {}, nil
	}
	other, err := r.open()
	if err != nil {
		return nil, err
	}
	client.UseRegistry(other)
	return other.Close, nil
}

// run is like command.run, but does not contact a broker if the flags name a registry.
func (r *registryFlags) run(work func(ctx context.Context, client *admin.Client, args []string) error) *cobra.Command {
	c := r.command
	c.RunE = func(inner *cobra.Command, args []string) error {
		if !r.isGiven() {
			return c.connection.Run(work)(inner, args)
		}
		client, err := c.connection.Open(inner.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		done, err := r.use(client)
		if err != nil {
			return cli.Advise(err)
		}
		defer done()
		return cli.Advise(work(inner.Context(), client, args))
	}
	return c.Command
}

func (c command) anyGiven(names ...string) bool {
	return slices.ContainsFunc(names, c.Flags().Changed)
}

// notEmpty refuses an empty flag, which an unset shell variable would cause.
func (c command) notEmpty(names ...string) error {
	for _, name := range names {
		if flag := c.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// versionValue is the number of a subject's version, or 0 for the latest.
type versionValue int32

func (v *versionValue) String() string { return strconv.Itoa(int(*v)) }
func (v *versionValue) Type() string   { return "version" }

func (v *versionValue) Set(text string) error {
	number, err := strconv.ParseUint(text, 10, 31)
	if text != "latest" && (err != nil || number == 0) {
		return errors.New("a version is a number from 1, or latest")
	}
	*v = versionValue(number)
	return nil
}

// definitionFlags holds the flags that give a schema file's type and references.
type definitionFlags struct {
	process    cli.Process
	schemaType string
	references []string
}

func (c command) definitionFlags() *definitionFlags {
	d := &definitionFlags{process: c.process}
	c.Flags().StringVar(&d.schemaType, "type", "", "the file's `TYPE`: avro, protobuf or json (default: by its extension, .avsc, .proto or .json)")
	c.Flags().StringArrayVar(&d.references, "reference", nil, "the schema uses another, given as `NAME=SUBJECT[:VERSION]`; repeatable")
	c.completeFlag("type", oneOf("avro", "protobuf", "json"))
	return d
}

// read reads a schema from a file, or from standard input for "-".
func (d *definitionFlags) read(path string) (definition registry.Definition, err error) {
	definition.Type = schema.Type(cmp.Or(strings.ToUpper(d.schemaType), seed.SchemaTypeOf(path)))
	if t := definition.Type; t != schema.Avro && t != schema.Protobuf && t != schema.JSON {
		return definition, fmt.Errorf("the type of %q is not known: pass --type avro, protobuf or json", path)
	}
	for _, given := range d.references {
		name, subject, _ := strings.Cut(given, "=")
		var version versionValue
		// A subject in a context has colons of its own.
		if colon := strings.LastIndexByte(subject, ':'); colon > 0 && version.Set(subject[colon+1:]) == nil {
			subject = subject[:colon]
		}
		if name == "" || subject == "" {
			return definition, fmt.Errorf("--reference takes NAME=SUBJECT or NAME=SUBJECT:VERSION, not %q", given)
		}
		definition.References = append(definition.References, registry.Reference{Name: name, Subject: subject, Version: cmp.Or(int32(version), registry.Latest)})
	}
	if path != "-" {
		definition.Text, err = readSchemaFile(path)
	} else {
		var text []byte
		text, err = io.ReadAll(io.LimitReader(textfile.Decode(d.process.Stdin), schema.MaxTextSize+1))
		definition.Text = string(text)
	}
	if err == nil && len(definition.Text) > schema.MaxTextSize {
		err = schema.ErrTooLarge
	} else if err == nil && !utf8.ValidString(definition.Text) {
		err = fmt.Errorf("the schema in %q is not UTF-8: save the file as UTF-8", path)
	} else if err == nil && d.schemaType == "" && definition.Type == schema.JSON && looksLikeAvro(definition.Text) {
		err = fmt.Errorf("%q looks like an Avro schema, but .json stands for JSON Schema: pass --type avro", path)
	}
	return definition, err
}

func looksLikeAvro(text string) bool {
	var top struct{ Type string }
	return json.Unmarshal([]byte(text), &top) == nil && (top.Type == "record" || top.Type == "enum")
}

func readSchemaFile(path string) (string, error) {
	text, err := textfile.Read(path, schema.MaxTextSize)
	if err != nil {
		return "", fmt.Errorf("cannot read the schema file %q: %w", path, err)
	}
	return string(text), nil
}

// loadLocalSchema parses a schema file, with the files that a .proto file imports. It returns nil for no path.
func loadLocalSchema(path, message string) (*admin.LocalSchema, error) {
	if path == "" {
		return nil, nil
	}
	schemaType := schema.Type(seed.SchemaTypeOf(path))
	if schemaType == "" {
		return nil, fmt.Errorf("the name of the schema file %q must end in .avsc, .proto or .json", path)
	}
	text, err := readSchemaFile(path)
	if err != nil {
		return nil, err
	}
	imports := protoImports{isVisited: make(map[string]bool)}
	if schemaType == schema.Protobuf {
		if err := imports.add(path, text); err != nil {
			return nil, err
		}
	}
	parsed, err := schema.ParseStored(schemaType, text, imports.found)
	if err == nil && message != "" {
		err = parsed.CheckMessage(message)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema file %q: %w", path, err)
	}
	return &admin.LocalSchema{Schema: parsed, Message: message}, nil
}

// protoImports collects the files that a .proto file imports, in dependency order.
type protoImports struct {
	isVisited map[string]bool
	found     []schema.Reference
}

// add finds a file's imports. An import path is relative to the root of a source tree, so it searches
// the file's directory and all its parents. An import that is not found is left to the parser, since
// it may be a built-in file.
func (p *protoImports) add(path, text string) error {
	directory, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return err
	}
	for _, match := range regexp.MustCompile(`\bimport\s+(?:public\s+|weak\s+)?["']([^"'\n]+\.proto)["']`).FindAllStringSubmatch(text, registry.MaxReferences) {
		name := match[1]
		importedPath := findUpward(directory, name)
		if p.isVisited[name] || importedPath == "" || len(p.isVisited) >= registry.MaxReferences {
			continue
		}
		p.isVisited[name] = true
		imported, err := readSchemaFile(importedPath)
		if err == nil {
			err = p.add(importedPath, imported)
		}
		if err != nil {
			return err
		}
		p.found = append(p.found, schema.Reference{Name: name, Text: imported})
	}
	return nil
}

func findUpward(directory, name string) string {
	for ; ; directory = filepath.Dir(directory) {
		if info, err := os.Stat(filepath.Join(directory, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(directory, name)
		} else if directory == filepath.Dir(directory) {
			return ""
		}
	}
}
