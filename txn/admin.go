package txn

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

type (
	description = kmsg.DescribeTransactionsResponseTransactionState
	listing     = kmsg.ListTransactionsResponseTransactionState
)

// listFilter selects the transactions that ListTransactions returns.
type listFilter struct {
	// A nil filter matches everything.
	states      map[kmsg.TransactionState]bool
	producerIDs map[int64]bool
	pattern     *regexp.Regexp
	// A negative minAgeMillis matches everything.
	minAgeMillis int64
}

// DescribeTransactions returns the state of each transactional id (KIP-664).
func (s *Service) DescribeTransactions(ctx context.Context, request *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	response := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range request.TransactionalIDs {
		described, err := call(ctx, s, id, func(m *machine, _ coord.Time, ticket coord.Ticket[description]) output {
			return output{Replies: []coord.Reply{ticket.With(m.describe(id))}}
		})
		if err != nil {
			described = description{TransactionalID: id, ErrorCode: coord.CodeFor(err)}
		}
		response.TransactionStates = append(response.TransactionStates, described)
	}
	return response
}

func (m *machine) describe(id string) description {
	t, known := m.transactions[id]
	if !known {
		return description{TransactionalID: id, ErrorCode: errcode.TransactionalIDNotFound}
	}
	described := description{
		TransactionalID: id,
		State:           t.state.String(),
		TimeoutMillis:   t.timeoutMillis,
		StartTimestamp:  t.startedMillis,
		ProducerID:      t.producer.id,
		ProducerEpoch:   t.producer.epoch,
	}
	for topic, partitions := range t.partitions.byTopic {
		described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: partitions})
	}
	return described
}

// ListTransactions lists the transactional ids that this broker coordinates (KIP-664).
func (s *Service) ListTransactions(ctx context.Context, request *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	response := kmsg.NewPtrListTransactionsResponse()
	filter, unknownStates, err := parseFilter(request)
	if err != nil {
		response.ErrorCode = errcode.InvalidRegularExpression
		return response
	}
	var found []listing
	for _, partition := range s.shards.Led() {
		listed, err := coord.Call(ctx, s.shards.Runtime(partition), filter.list)
		if err != nil {
			// Fail the request, because the client could not tell that the list is incomplete.
			response.ErrorCode = errcode.CoordinatorLoadInProgress
			return response
		}
		found = append(found, listed...)
	}
	response.TransactionStates, response.UnknownStateFilters = found, unknownStates
	return response
}

func parseFilter(request *kmsg.ListTransactionsRequest) (filter listFilter, unknownStates []string, err error) {
	filter.minAgeMillis = request.DurationFilterMillis
	if len(request.StateFilters) > 0 {
		filter.states = map[kmsg.TransactionState]bool{}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(request.StateFilters))) {
		// kmsg's parser ignores case and punctuation, but Kafka requires the exact name.
		if state, err := kmsg.ParseTransactionState(name); err == nil && state.String() == name {
			filter.states[state] = true
		} else {
			unknownStates = append(unknownStates, name)
		}
	}
	if len(request.ProducerIDFilters) > 0 {
		filter.producerIDs = map[int64]bool{}
	}
	for _, id := range request.ProducerIDFilters {
		filter.producerIDs[id] = true
	}
	if pattern := request.TransactionalIDPattern; pattern != nil && *pattern != "" {
		if filter.pattern, err = regexp.Compile(*pattern); err == nil {
			filter.pattern.Longest()
		}
	}
	return filter, unknownStates, err
}

func (f listFilter) list(m *machine, now coord.Time, ticket coord.Ticket[[]listing]) output {
	var found []listing
	for id, t := range m.transactions {
		if f.passes(id, t, now) {
			found = append(found, listing{TransactionalID: id, ProducerID: t.producer.id, TransactionState: t.state.String()})
		}
	}
	slices.SortFunc(found, func(a, b listing) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return output{Replies: []coord.Reply{ticket.With(found)}}
}

func (f listFilter) passes(id string, t transaction, now coord.Time) bool {
	return (f.states == nil || f.states[t.state]) &&
		(f.producerIDs == nil || f.producerIDs[t.producer.id]) &&
		(f.minAgeMillis < 0 || now.Data.UnixMilli()-t.startedMillis > f.minAgeMillis) &&
		(f.pattern == nil || f.pattern.FindString(id) == id)
}
