package quota

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

type component = kmsg.DescribeClientQuotasRequestComponent

// Describe returns the quotas that a request's filter matches.
func (t Table) Describe(request *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	filter, err := parseFilter(request.Components)
	if err != nil {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	response := &kmsg.DescribeClientQuotasResponse{ErrorMessage: new(""), Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
	for entity, rates := range t.All() {
		if filter[ipType] == nil && entity.User.matches(filter[userType], request.Strict) && entity.Client.matches(filter[clientType], request.Strict) {
			response.Entries = append(response.Entries, describeEntry(entity, rates))
		}
	}
	return response
}

func parseFilter(components []component) (map[string]*component, error) {
	filter := make(map[string]*component)
	for _, c := range components {
		switch {
		case c.EntityType == "" || filter[c.EntityType] != nil:
			return nil, invalid("each part of a filter needs an entity type of its own")
		case c.EntityType != userType && c.EntityType != clientType && c.EntityType != ipType:
			return nil, errcode.New(errcode.UnsupportedVersion, "there is no entity type %q", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return nil, invalid("there is no match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return nil, invalid("an exact match needs a name, and no other may have one")
		}
		filter[c.EntityType] = &c
	}
	if filter[ipType] != nil && len(filter) > 1 {
		return nil, invalid("a filter cannot have an ip together with a user or a client-id")
	}
	return filter, nil
}

func (p Part) matches(wanted *component, strict bool) bool {
	switch {
	case wanted == nil:
		return !strict || p.Scope == Unspecified
	case wanted.MatchType == kmsg.QuotasMatchTypeExact:
		return p == Part{Named, *wanted.Match}
	case wanted.MatchType == kmsg.QuotasMatchTypeDefault:
		return p.Scope == Default
	}
	return p.Scope != Unspecified
}

func describeEntry(entity Entity, rates Rates) (described kmsg.DescribeClientQuotasResponseEntry) {
	addPart := func(kind string, part Part) {
		switch part.Scope {
		case Named:
			described.Entity = append(described.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind, Name: &part.Name})
		case Default:
			described.Entity = append(described.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind})
		}
	}
	addPart(clientType, entity.Client)
	addPart(userType, entity.User)
	for direction, key := range [...]string{Fetch: fetchKey, Produce: produceKey} {
		if rate := rates[direction]; rate > 0 {
			described.Values = append(described.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: float64(rate)})
		}
	}
	return described
}
