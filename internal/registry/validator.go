package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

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
	// maxRecordErrors ends the check of a batch, since each further record could cost a look-up.
	maxRecordErrors = 100
	// smallPayloadBytes is the size up to which checking a payload takes too little memory to count.
	smallPayloadBytes = 256
	// approvalBytes is added to the size of a parsed schema when an approval is counted against the cache's limit.
	approvalBytes = 16
)

// Validator checks that produced records have registered schemas.
type Validator struct {
	client *Client
	// payloads counts the bytes that are being checked.
	payloads *semaphore.Weighted

	mu sync.RWMutex
	// approvals has only the schemas that passed, so a new schema can be used as soon as it is registered.
	approvals  map[schemaUse]approval
	cacheBytes int
}

// schemaUse is a schema in the keys or the values of a topic.
type schemaUse struct {
	topic string
	// part is "key" or "value".
	part              string
	strategy, context string
	checksPayload     bool
	id                schema.ID
}

type approval struct {
	// parsedSchema is empty unless payloads are checked.
	parsedSchema
	expires time.Time
}

// NewValidator returns a Validator that asks the registry through a client.
func NewValidator(client *Client) *Validator {
	return &Validator{client: client, payloads: semaphore.NewWeighted(int64(client.limits.PayloadBytes)), approvals: make(map[schemaUse]approval)}
}

// Expire makes the Validator ask the registry again, after a deletion.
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
	schemaUse
	header string
	// These are the outcome for schemaUse.id, which the next record most likely shares.
	isKnown  bool
	approval approval
	err      error
}

// CheckRecords refuses a valid batch with a *batch.Rejection if some of its records break a topic's
// rules, and with a retriable *errcode.Error if the registry does not answer.
func (v *Validator) CheckRecords(ctx context.Context, topic string, rules *config.SchemaValidation, records batch.Batch) error {
	use := schemaUse{topic: topic, context: rules.Context, checksPayload: rules.Payload}
	key, value := partCheck{schemaUse: use, header: schema.KeyHeader}, partCheck{schemaUse: use, header: schema.ValueHeader}
	key.part, key.strategy, value.part, value.strategy = "key", rules.KeyStrategy, "value", rules.ValueStrategy

	var faults []batch.RecordError
	var failure error
	scanErr := batch.Scan(records, func(record *batch.Record) bool {
		var err error
		if rules.Key {
			err = v.checkPart(ctx, &key, record, record.Key)
		}
		if rules.Value && err == nil {
			err = v.checkPart(ctx, &value, record, record.Value)
		}
		if err == nil {
			return true
		}
		if CodeOf(err) != InvalidSchema {
			failure = errcode.New(errcode.RequestTimedOut, "the records' schemas cannot be checked now: %v", err)
			return false
		}
		faults = append(faults, batch.RecordError{Index: int32(record.Offset - records.BaseOffset()), Message: err.Error()})
		return len(faults) < maxRecordErrors
	})
	if len(faults) > 0 {
		refusal := &errcode.Error{Code: errcode.InvalidRecord, Message: fmt.Sprintf("record %d of the batch fails schema validation: %s", faults[0].Index, faults[0].Message)}
		return &batch.Rejection{Refusal: refusal, Records: faults}
	}
	return errors.Join(failure, scanErr)
}

// invalid returns the refusal of a record. An error with any other code means that the registry did not answer.
func (u *schemaUse) invalid(format string, arguments ...any) error {
	return Errorf(InvalidSchema, "its %s %.350s", u.part, fmt.Sprintf(format, arguments...))
}

// checkPart checks a record's key or value. A null one has no schema, and passes.
func (v *Validator) checkPart(ctx context.Context, check *partCheck, record *batch.Record, data []byte) error {
	if data == nil {
		return nil
	}
	id, payload, hasID := schema.Split(data, record.LastHeader(check.header))
	if !hasID {
		return check.invalid("names no schema: it needs a zero byte and a schema id in front, or the header %s", check.header)
	}
	if !check.isKnown || id != check.id {
		check.id, check.isKnown = id, true
		check.approval, check.err = v.approve(ctx, check.schemaUse)
	}
	if check.err != nil || !check.checksPayload {
		return check.err
	}
	if limit := v.client.limits.PayloadBytes; len(payload) > limit {
		return check.invalid("has %d bytes, and at most %d can be checked against a schema", len(payload), limit)
	}
	if size := int64(len(payload)); size > smallPayloadBytes {
		if err := v.payloads.Acquire(ctx, size); err != nil {
			return err
		}
		defer v.payloads.Release(size)
	}
	if err := check.approval.schema.Validate(payload); err != nil {
		return check.invalid("does not match the schema %v: %v", id, err)
	}
	return nil
}

// approve is lookUp with a cache.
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
		if v.cacheBytes+approvalBytes+fresh.bytes <= v.client.limits.ResolvedBytes {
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

// lookUp asks the registry whether a schema is a live version of the subject that the strategy gives.
func (v *Validator) lookUp(ctx context.Context, use schemaUse) (parsed parsedSchema, err error) {
	wanted := subjectName{parseContext(use.context), use.topic + "-" + use.part}
	found, err := v.client.Schema(ctx, use.id, wanted.qualified())
	if CodeOf(err) == SchemaNotFound {
		return parsed, use.invalid("names the schema %v, which the schema registry does not have", use.id)
	} else if err != nil {
		return parsed, err
	}
	byTopic := use.strategy == config.TopicNameStrategy
	if byTopic && (found.Subject != wanted.String() || found.IsDeleted()) {
		return parsed, use.invalid("has the schema %v, which is not registered under the subject %q", use.id, wanted)
	}
	if byTopic && !use.checksPayload {
		return parsed, nil
	}
	if parsed, err = v.client.parse(ctx, found); err != nil && CodeOf(err).Status() < http.StatusInternalServerError {
		return parsed, use.invalid("has the schema %v, which cannot be used: %v", use.id, err)
	}
	if err == nil && !byTopic {
		err = v.checkRecordName(ctx, use, found, parsed.schema)
	}
	if !use.checksPayload {
		return parsedSchema{}, err
	}
	return parsed, err
}

// checkRecordName is for the strategies that name a subject after the record's type. A Protobuf
// schema may be registered under any of its messages.
func (v *Validator) checkRecordName(ctx context.Context, use schemaUse, found *Version, parsed *schema.Schema) error {
	wanted := mapSlice(append([]string{parsed.Name()}, parsed.Messages()...), func(name string) string {
		if use.strategy == config.TopicRecordNameStrategy {
			name = use.topic + "-" + name
		}
		return Qualify(use.context, name)
	})
	var subjects []string
	query := url.Values{"subject": {parseName(found.Subject, defaultContext).qualified()}}
	if err := v.client.Call(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d/subjects", found.ID), query, nil, &subjects); err != nil {
		return err
	}
	if !slices.ContainsFunc(wanted, func(subject string) bool { return slices.Contains(subjects, subject) }) {
		return use.invalid("has the schema %v, which is not registered under the subject %q", use.id, wanted[0])
	}
	return nil
}
