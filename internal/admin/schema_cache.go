package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
)

const (
	// lookUpTimeout is the longest that a Decoder waits for the registry.
	lookUpTimeout = 3 * time.Second
	// cacheLifetime is how long the outcome of a look-up is kept. A long read then asks again, and so
	// notices a new schema or a changed ACL.
	cacheLifetime = 15 * time.Second
	// maxFailures bounds the failed look-ups for keys, and those for values, within cacheLifetime.
	// Binary data that begins with a zero byte can seem to name another schema in each record.
	maxFailures = 16
	// parsedSchemaFactor is about how many times as much memory a parsed schema takes as its text.
	parsedSchemaFactor = 16
)

// cachedSchema is the result of a look-up. If it failed, parsed is nil and Decoded.Error says why.
type cachedSchema struct {
	Decoded
	parsed *schema.Schema
	bytes  int
}

// schemaUse is a schema in keys or in values. The two can have different subjects and contexts.
type schemaUse struct {
	id    schema.ID
	isKey bool
}

// schemaCache finds the schemas of one topic's records, and bounds the work that this takes.
type schemaCache struct {
	registry Registry
	// prefix returns the start of the names of the topic's subjects.
	prefix func() string
	// maxBytes bounds the text of the schemas in found.
	maxBytes int

	// The fields below are reset when the time expires has passed.
	expires time.Time
	// found holds the successful look-ups. stale holds those from before the last reset, which are used
	// while the registry is unavailable.
	found, stale map[schemaUse]cachedSchema
	foundBytes   int
	failed       map[schemaUse]cachedSchema
	// failures counts the entries of failed, by isKey.
	failures map[bool]int
	// outage is set to the error if the registry is unavailable. No look-ups are made until the next reset.
	outage error
	// ownIDs has the ids in the subjects that are named after the topic. It is nil until it is needed.
	ownIDs map[schema.ID]bool
}

func (c *schemaCache) find(ctx context.Context, id schema.ID, isKey bool) cachedSchema {
	if now := time.Now(); now.After(c.expires) {
		c.expires, c.outage, c.ownIDs = now.Add(cacheLifetime), nil, nil
		c.stale, c.found, c.foundBytes = c.found, make(map[schemaUse]cachedSchema), 0
		c.failed, c.failures = make(map[schemaUse]cachedSchema), make(map[bool]int)
	}
	use := schemaUse{id, isKey}
	if known, isKnown := c.found[use]; isKnown {
		return known
	}
	if known, isKnown := c.failed[use]; isKnown {
		return known
	}
	result := cachedSchema{Decoded: Decoded{SchemaID: id.Number, External: c.registry.IsExternal}}
	if id.HasGUID() {
		result.SchemaGUID = id.String()
	}
	switch {
	case c.outage != nil:
		result.Error = fmt.Sprintf("%.300v", c.outage)
	case c.failures[isKey] >= maxFailures && !c.belongsToTopic(ctx, id):
		result.Error = fmt.Sprintf("the schema %v was not looked up, since %d other look-ups for this topic have failed", id, maxFailures)
	default:
		if err := c.lookUp(ctx, use, &result); err != nil {
			c.recordFailure(use, &result, err)
		} else {
			c.keep(use, result)
		}
	}
	if old, isKnown := c.stale[use]; isKnown && c.outage != nil {
		result = old
		c.keep(use, old)
	}
	delete(c.stale, use)
	return result
}

func (c *schemaCache) lookUp(ctx context.Context, use schemaUse, result *cachedSchema) error {
	subject := c.prefix() + partName(use.isKey)
	if err := c.registry.checkReadable(subject); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	version, err := c.registry.Client.Schema(ctx, use.id, subject)
	if err != nil {
		return err
	}
	result.SchemaID, result.SchemaGUID, result.SchemaType = version.ID, version.GUID, string(cmp.Or(version.Type, schema.Avro))
	result.Subject = version.Subject
	if !version.IsDeleted() {
		result.Version = version.Version
	}
	result.parsed, result.bytes, err = c.registry.Client.ParseWithSize(ctx, version)
	return err
}

func (c *schemaCache) recordFailure(use schemaUse, result *cachedSchema, err error) {
	result.Error = fmt.Sprintf("%.300v", err)
	switch code := registry.CodeOf(err); {
	case code == registry.SchemaNotFound:
		result.Error = fmt.Sprintf("the schema registry has no schema with the id %v", use.id)
	case code.Status() >= http.StatusInternalServerError, code.Status() == http.StatusUnauthorized, code.Status() == http.StatusTooManyRequests:
		c.outage = err
	}
	c.failed[use] = *result
	c.failures[use.isKey]++
}

// keep adds a schema. It drops others at random to make room, but leaves one, so that a key's
// schema and a value's never displace each other.
func (c *schemaCache) keep(use schemaUse, added cachedSchema) {
	for other, old := range c.found {
		if c.foundBytes+added.bytes <= c.maxBytes || len(c.found) == 1 {
			break
		}
		c.foundBytes -= old.bytes
		delete(c.found, other)
	}
	c.found[use] = added
	c.foundBytes += added.bytes
}

// belongsToTopic reports whether an id belongs to a subject that is named after the topic. Such a schema is
// looked up however many others have failed, so that bad records cannot hide good ones.
func (c *schemaCache) belongsToTopic(ctx context.Context, id schema.ID) bool {
	if c.ownIDs == nil {
		ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
		defer cancel()
		var versions []struct {
			ID   int32  `json:"id"`
			GUID string `json:"guid"`
		}
		query := url.Values{"subjectPrefix": {c.prefix()}, "deleted": {"true"}, "limit": {"1000"}}
		_ = c.registry.Client.Call(ctx, http.MethodGet, "/schemas", query, nil, &versions) // After a failure the set stays empty.
		c.ownIDs = make(map[schema.ID]bool)
		for _, version := range versions {
			guid, _ := schema.ParseGUID(version.GUID) // An older registry gives none.
			c.ownIDs[schema.ID{Number: version.ID}], c.ownIDs[schema.ID{GUID: guid}] = true, true
		}
	}
	return c.ownIDs[id]
}
