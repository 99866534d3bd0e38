package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// approvalLifetime is how long a broker keeps accepting a schema without asking the registry again.
	approvalLifetime = time.Second
	// lookUpTimeout is how long a produce waits for the registry, and refreshTimeout how long it waits for
	// a schema that was approved before. After that the old approval is used.
	lookUpTimeout, refreshTimeout = 5 * time.Second, 100 * time.Millisecond
	// maxRecordErrors is the number of invalid records after which the check of a batch stops, since each
	// further record could cost a look-up.
	maxRecordErrors = 100
	// smallPayloadBytes is the size up to which a payload is checked without reserving memory.
	smallPayloadBytes = 256
	// approvalBytes is added to the size of a parsed schema when an approval is counted against the cache's limit.
	approvalBytes = 16
)

// Validator checks that produced records have registered schemas.
type Validator struct {
	client *Client

	mu sync.RWMutex
	// approvals caches the schemas that passed. Failures are not cached, so a schema can be used as soon
	// as it is registered.
	approvals  map[schemaUse]approval
	cacheBytes int
}

// schemaUse is a schema id together with the subject under which it must be registered. It is the key
// of the cache.
type schemaUse struct {
	id      schema.ID
	subject subjectName
	// isAnySubject accepts the schema under any subject, so subject gives only the context.
	isAnySubject bool
	needsParsing bool
}

type approval struct {
	// parsedSchema is empty unless the use needs parsing.
	parsedSchema
	expires time.Time
}

// NewValidator returns a Validator that asks the registry through a client.
func NewValidator(client *Client) *Validator {
	return &Validator{client: client, approvals: make(map[schemaUse]approval)}
}

// Expire marks all cached approvals as expired. Call it after a schema was deleted.
func (v *Validator) Expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for use, known := range v.approvals {
		known.expires = time.Time{}
		v.approvals[use] = known
	}
}

// partCheck checks the keys or the values of one batch.
type partCheck struct {
	*Validator
	topic string
	// part is "key" or "value".
	part, header, strategy string
	// topicSubject is TOPIC-key or TOPIC-value, in the context of the topic's subjects.
	topicSubject  subjectName
	checksPayload bool
	// These keep the latest look-ups, because the next record most likely has the same schema.
	byID, byRecordName lookUpResult
}

// lookUpResult is the result of the latest look-up that a partCheck made.
type lookUpResult struct {
	use schemaUse
	approval
	err error
}

func (v *Validator) partChecks(topic string, rules *config.SchemaValidation) (checks []partCheck) {
	add := func(part, header, strategy string) {
		checks = append(checks, partCheck{
			Validator: v, topic: topic, part: part, header: header, strategy: strategy,
			topicSubject: subjectName{parseContext(rules.Context), topic + "-" + part}, checksPayload: rules.Payload,
		})
	}
	if rules.Key {
		add("key", schema.KeyHeader, rules.KeyStrategy)
	}
	if rules.Value {
		add("value", schema.ValueHeader, rules.ValueStrategy)
	}
	return checks
}

// CheckRecord checks one record, for a producer. lastHeader returns the value of the record's last
// header with a name. The error has the code InvalidSchema if the record breaks the rules. Any other
// code means that the registry did not answer, or that ACLs hide the subject from the Client's sender.
func (v *Validator) CheckRecord(ctx context.Context, topic string, rules *config.SchemaValidation, key, value []byte, lastHeader func(string) []byte) error {
	return checkRecord(ctx, v.partChecks(topic, rules), key, value, lastHeader)
}

func checkRecord(ctx context.Context, checks []partCheck, key, value []byte, lastHeader func(string) []byte) error {
	for i := range checks {
		check, data := &checks[i], value
		if check.header == schema.KeyHeader {
			data = key
		}
		if data == nil {
			continue
		}
		if err := check.run(ctx, data, lastHeader(check.header)); CodeOf(err) == InvalidSchema {
			return Errorf(InvalidSchema, "its %s %.350v", check.part, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// CheckRecords refuses a valid batch with a *batch.Rejection if some of its records break a topic's
// rules, and with a retriable *errcode.Error if the registry does not answer.
func (v *Validator) CheckRecords(ctx context.Context, topic string, rules *config.SchemaValidation, records batch.Batch) error {
	checks := v.partChecks(topic, rules)
	var recordErrors []batch.RecordError
	var failure error
	scanErr := batch.Scan(records, func(record *batch.Record) bool {
		err := checkRecord(ctx, checks, record.Key, record.Value, record.LastHeader)
		if err == nil {
			return true
		}
		if CodeOf(err) != InvalidSchema {
			failure = errcode.New(errcode.RequestTimedOut, "the records' schemas cannot be checked now: %v", err)
			return false
		}
		recordErrors = append(recordErrors, batch.RecordError{Index: int32(record.Offset - records.BaseOffset()), Message: err.Error()})
		return len(recordErrors) < maxRecordErrors
	})
	if len(recordErrors) > 0 {
		refusal := &errcode.Error{Code: errcode.InvalidRecord, Message: fmt.Sprintf("record %d of the batch fails schema validation: %s", recordErrors[0].Index, recordErrors[0].Message)}
		return &batch.Rejection{Refusal: refusal, Records: recordErrors}
	}
	return errors.Join(failure, scanErr)
}

// invalid returns the error for a key or value that breaks the rules. Its text must complete a
// sentence that starts with "its value".
func invalid(format string, arguments ...any) error {
	return Errorf(InvalidSchema, format, arguments...)
}

// run checks a key or value that is not null.
func (c *partCheck) run(ctx context.Context, data, header []byte) error {
	id, payload, hasID := schema.Split(data, header)
	if !hasID {
		return invalid("names no schema: it needs a zero byte and a schema id in front, or the header %s", c.header)
	}
	// Under these strategies the subject is known only once the schema has been read.
	isByName := c.strategy == config.RecordNameStrategy || c.strategy == config.TopicRecordNameStrategy
	err := c.approveUnlessRepeated(ctx, &c.byID, schemaUse{id: id, subject: c.topicSubject, isAnySubject: isByName, needsParsing: isByName || c.checksPayload})
	if err == nil && isByName {
		err = c.checkRecordName(ctx, id, payload)
	}
	if err == nil && c.checksPayload {
		err = c.checkPayload(ctx, id, payload)
	}
	return err
}

// approveUnlessRepeated calls approve and stores the result in latest, unless latest already holds the
// result for the same use.
func (c *partCheck) approveUnlessRepeated(ctx context.Context, latest *lookUpResult, use schemaUse) error {
	if latest.use != use {
		latest.use = use
		latest.approval, latest.err = c.approve(ctx, use)
	}
	return latest.err
}

// checkRecordName checks that the schema is registered under the name of the record's type.
func (c *partCheck) checkRecordName(ctx context.Context, id schema.ID, payload []byte) error {
	name := c.byID.schema.Name()
	if c.byID.schema.Type() == schema.Protobuf {
		name = c.byID.schema.MessageOf(payload)
	}
	if name == "" {
		return invalid("has no record name in the schema %v, which %s needs", id, c.strategy)
	}
	if c.strategy == config.TopicRecordNameStrategy {
		name = c.topic + "-" + name
	}
	return c.approveUnlessRepeated(ctx, &c.byRecordName, schemaUse{id: id, subject: subjectName{c.topicSubject.context, name}})
}

func (c *partCheck) checkPayload(ctx context.Context, id schema.ID, payload []byte) error {
	limits := c.client.limits
	if len(payload) > limits.PayloadBytes {
		return invalid("has %d bytes, and at most %d can be checked against a schema", len(payload), limits.PayloadBytes)
	}
	// A payload has at most one JSON value for each byte. A payload above the limit reserves all of it,
	// and so is checked alone.
	if values := int64(min(len(payload), limits.PayloadValues)); values > smallPayloadBytes {
		if err := c.client.payloads.Acquire(ctx, values); err != nil {
			return err
		}
		defer c.client.payloads.Release(values)
	}
	if err := c.byID.schema.ValidateWithin(payload, limits.PayloadValues); err != nil {
		return invalid("does not match the schema %v: %v", id, err)
	}
	return nil
}

// approve returns the cached approval of a schema, or calls lookUp if there is none or it has expired.
func (v *Validator) approve(ctx context.Context, use schemaUse) (approval, error) {
	v.mu.RLock()
	known, isKnown := v.approvals[use]
	v.mu.RUnlock()
	if isKnown && time.Now().Before(known.expires) {
		return known, nil
	}
	timeout := lookUpTimeout
	if isKnown {
		timeout = refreshTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	parsed, err := v.lookUp(ctx, use)
	if isKnown && err != nil && CodeOf(err) != InvalidSchema {
		parsed, err = known.parsedSchema, nil
	}
	fresh := approval{parsed, time.Now().Add(approvalLifetime)}

	v.mu.Lock()
	defer v.mu.Unlock()
	v.forget(use)
	if err != nil {
		return approval{}, err
	}
	// Go iterates over a map in random order, so this drops random approvals.
	for other := range v.approvals {
		if v.cacheBytes+approvalBytes+fresh.bytes <= v.client.limits.CacheBytes {
			break
		}
		v.forget(other)
	}
	v.approvals[use] = fresh
	v.cacheBytes += approvalBytes + fresh.bytes
	return fresh, nil
}

func (v *Validator) forget(use schemaUse) {
	if known, found := v.approvals[use]; found {
		v.cacheBytes -= approvalBytes + known.bytes
		delete(v.approvals, use)
	}
}

// lookUp asks the registry whether a schema is a live version of a subject.
func (v *Validator) lookUp(ctx context.Context, use schemaUse) (parsed parsedSchema, err error) {
	found, err := v.client.Schema(ctx, use.id, use.subject.qualified())
	switch {
	case CodeOf(err) == SchemaNotFound:
		return parsed, v.unlessDenied(ctx, use, invalid("names the schema %v, which the schema registry does not have", use.id))
	case err != nil:
		return parsed, err
	case !use.isAnySubject && (found.Subject != use.subject.String() || found.IsDeleted()):
		return parsed, v.unlessDenied(ctx, use, invalid("has the schema %v, which is not registered under the subject %q", use.id, use.subject))
	case !use.needsParsing:
		return parsed, nil
	}
	parsed, err = v.client.parse(ctx, found)
	if code := CodeOf(err); err != nil && code != Denied && code.Status() < http.StatusInternalServerError {
		return parsed, invalid("has the schema %v, which cannot be used: %v", use.id, err)
	}
	return parsed, err
}

// unlessDenied returns the ACL error if the sender may not read the subject, and otherwise refusal.
// Without this, a hidden schema would be reported as missing.
func (v *Validator) unlessDenied(ctx context.Context, use schemaUse, refusal error) error {
	if _, err := v.client.Version(ctx, use.subject.qualified(), Latest); CodeOf(err) == Denied {
		return err
	}
	return refusal
}
