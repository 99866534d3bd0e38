package quota

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// The entity types and quota keys of the protocol.
const (
	userType   = "user"
	clientType = "client-id"
	ipType     = "ip"
	fetchKey   = "consumer_byte_rate"
	produceKey = "producer_byte_rate"
)

const (
	maxEntities  = 100_000
	maxNameBytes = 1024
)

// Change gives an entity new rates.
type Change struct {
	Entity Entity
	Rates  Rates
}

// Alter handles AlterClientQuotas (KIP-546). Each entry succeeds or fails independently. It
// returns the changes to commit, and does not modify t.
func (t Table) Alter(request *kmsg.AlterClientQuotasRequest) (*kmsg.AlterClientQuotasResponse, []Change) {
	entities := make([][]kmsg.AlterClientQuotasResponseEntryEntity, len(request.Entries))
	mentions := make(map[string]int)
	for position, requested := range request.Entries {
		entities[position] = EntityOf(requested)
		mentions[entityKey(entities[position])]++
	}
	response := kmsg.NewPtrAlterClientQuotasResponse()
	var changes []Change
	for position, requested := range request.Entries {
		key := entityKey(entities[position])
		if mentions[key] == 0 {
			continue
		}
		change, err := t.applyOps(entities[position], requested.Ops)
		if mentions[key] > 1 {
			err = invalid("the request has this entity more than once")
		}
		// An entity that the request repeats gets only one result.
		delete(mentions, key)
		if err == nil && change.Rates != t.Get(change.Entity) {
			t, changes = t.With(change.Entity, change.Rates), append(changes, change)
		}
		response.Entries = append(response.Entries, kmsg.AlterClientQuotasResponseEntry{
			Entity: entities[position], ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	if request.ValidateOnly {
		changes = nil
	}
	return response, changes
}

// EntityOf converts an entry's entity to the form used in responses. If an entity type is
// repeated, the last one counts.
func EntityOf(requested kmsg.AlterClientQuotasRequestEntry) (entity []kmsg.AlterClientQuotasResponseEntryEntity) {
	names := make(map[string]*string)
	for _, part := range requested.Entity {
		names[part.Type] = part.Name
	}
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		entity = append(entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: kind, Name: names[kind]})
	}
	return entity
}

func entityKey(entity []kmsg.AlterClientQuotasResponseEntryEntity) string {
	var text []byte
	for _, part := range entity {
		text = fmt.Appendf(text, "%q", part.Type)
		if part.Name != nil {
			text = fmt.Appendf(text, "=%q", *part.Name)
		}
	}
	return string(text)
}

func (t Table) applyOps(parts []kmsg.AlterClientQuotasResponseEntryEntity, ops []kmsg.AlterClientQuotasRequestEntryOp) (Change, error) {
	entity, err := parseEntity(parts)
	if err != nil {
		return Change{}, err
	}
	change, seen := Change{Entity: entity, Rates: t.Get(entity)}, make(map[string]bool)
	isNew := change.Rates == Rates{}
	for _, op := range ops {
		if seen[op.Key] {
			return Change{}, invalid("the entry has %q more than once", op.Key)
		}
		seen[op.Key] = true
		direction, isEnforced := directionOf(op.Key)
		switch isAddress := entity == (Entity{}); {
		case op.Remove && isEnforced:
			change.Rates[direction] = 0
		case op.Remove:
		case isAddress || !isEnforced:
			return Change{}, invalid("Minnow enforces %s and %s for users and client ids, and takes no other quota, such as %q here",
				produceKey, fetchKey, op.Key)
		case !(op.Value >= 1 && op.Value <= math.MaxInt64) || op.Value-math.Floor(op.Value) > 1e-6:
			return Change{}, invalid("%s is %v, and must be a whole number of bytes from 1 up", op.Key, op.Value)
		case op.Value == math.MaxInt64:
			change.Rates[direction] = math.MaxInt64
		default:
			change.Rates[direction] = int64(op.Value)
		}
	}
	if isNew && change.Rates != (Rates{}) && t.Len() >= maxEntities {
		return Change{}, errcode.New(errcode.PolicyViolation, "at most %d entities can have a quota: use a default for the rest", maxEntities)
	}
	return change, nil
}

// parseEntity validates an entity. For an IP address it returns the zero Entity, because Minnow has no
// quotas for addresses.
func parseEntity(parts []kmsg.AlterClientQuotasResponseEntryEntity) (entity Entity, err error) {
	if len(parts) == 0 {
		return entity, invalid("the entity is empty")
	}
	for _, requested := range parts {
		part := Part{Scope: Default}
		if requested.Name != nil {
			part = Part{Scope: Named, Name: *requested.Name}
		}
		switch {
		case part.Scope == Named && (part.Name == "" || len(part.Name) > maxNameBytes):
			return entity, invalid("a name has 1 to %d bytes, or is null for the default", maxNameBytes)
		case requested.Type == userType:
			entity.User = part
		case requested.Type == clientType:
			entity.Client = part
		case requested.Type != ipType || len(parts) > 1:
			return entity, invalid("an entity is a user, a client-id, both, or an ip, and %q does not fit", requested.Type)
		}
	}
	return entity, nil
}

func directionOf(key string) (direction Direction, found bool) {
	if key == produceKey {
		return Produce, true
	}
	return Fetch, key == fetchKey
}

func invalid(format string, args ...any) error {
	return errcode.New(errcode.InvalidRequest, format, args...)
}
