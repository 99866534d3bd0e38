package registry

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/minnow/minnow/internal/registry/schema"
)

// resolver collects the texts of a schema's direct and indirect references, in dependency order.
type resolver struct {
	// find returns the definition of a version.
	find func(versionID) (*Definition, error)
	// remainingBytes is how much more text is allowed.
	remainingBytes int
	limitBytes     int
	seen           map[resolvedReference]bool
	resolved       []schema.Reference
}

type resolvedReference struct {
	name   string
	target versionID
}

// resolveReferences returns a definition's references in the form that package schema needs to parse it.
func resolveReferences(definition *Definition, context string, limits Limits, find func(versionID) (*Definition, error)) ([]schema.Reference, error) {
	r := resolver{find: find, remainingBytes: limits.ResolvedBytes - len(definition.Text), limitBytes: limits.ResolvedBytes, seen: make(map[resolvedReference]bool)}
	err := r.add(definition, context, 1)
	return r.resolved, err
}

func (r *resolver) add(from *Definition, context string, depth int) error {
	for _, reference := range from.References {
		target := reference.target(context)
		if r.seen[resolvedReference{reference.Name, target}] {
			continue
		}
		r.seen[resolvedReference{reference.Name, target}] = true
		if depth > MaxReferenceDepth {
			return Errorf(InvalidSchema, "the references are nested more than %d deep", MaxReferenceDepth)
		}
		if len(r.seen) > MaxReferences {
			return Errorf(InvalidSchema, "the schema uses more than %d other schemas", MaxReferences)
		}
		definition, err := r.find(target)
		if err != nil {
			return err
		}
		if definition.Type != from.Type {
			return Errorf(InvalidSchema, "the reference %q is to a schema of type %s, not %s", reference.Name, definition.Type, from.Type)
		}
		r.remainingBytes -= len(definition.Text)
		if r.remainingBytes < 0 {
			return Errorf(SchemaTooLarge, "the schema and its references have more than %d bytes together", r.limitBytes)
		}
		if err := r.add(definition, target.name.context, depth+1); err != nil {
			return err
		}
		r.resolved = append(r.resolved, schema.Reference{Name: reference.Name, Text: definition.Text})
	}
	return nil
}

// parsedOverheadBytes is added to the size of a schema's text when it is counted against a cache's limit.
const parsedOverheadBytes = 512

// parser parses one schema at a time, which bounds the memory that parsing takes, and caches the results.
type parser struct {
	mu         sync.Mutex
	cache      map[digest]parsedSchema
	cacheBytes int
}

type parsedSchema struct {
	schema *schema.Schema
	// bytes is the size that is counted against a cache's limit.
	bytes int
}

// parse parses a schema. Names and defaults are validated only in a new schema.
func (p *parser) parse(definition *Definition, references []schema.Reference, isNew bool, limits Limits) (parsedSchema, error) {
	key := digest(sha256.Sum256(encodeJSON([]any{isNew, definition.Type, definition.Text, references})))
	p.mu.Lock()
	defer p.mu.Unlock()
	if cached, found := p.cache[key]; found {
		return cached, nil
	}
	parse := schema.ParseStored
	if isNew {
		parse = schema.Parse
	}
	parsed, err := parse(definition.Type, definition.Text, references)
	if errors.Is(err, schema.ErrTooLarge) {
		return parsedSchema{}, Errorf(SchemaTooLarge, "%v", err)
	} else if err != nil {
		return parsedSchema{}, Errorf(InvalidSchema, "Invalid schema of type %s: %v", cmp.Or(definition.Type, schema.Avro), err)
	}

	added := parsedSchema{parsed, parsedOverheadBytes + len(definition.Text)}
	for _, reference := range references {
		added.bytes += len(reference.Text)
	}
	// Go iterates over a map in random order, so this drops random schemas.
	for other, cached := range p.cache {
		if p.cacheBytes+added.bytes <= limits.CacheBytes {
			break
		}
		p.cacheBytes -= cached.bytes
		delete(p.cache, other)
	}
	if p.cache == nil {
		p.cache = make(map[digest]parsedSchema)
	}
	p.cache[key] = added
	p.cacheBytes += added.bytes
	return added, nil
}
