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

// describe asks about one id. Its reply is a description, or an outcome that refuses.
type describe struct{ id string }

// list asks for the ids that pass every filter. Its reply is a []listing.
type list struct {
	// A nil filter lets everything pass.
	states      map[kmsg.TransactionState]bool
	producerIDs map[int64]bool
	pattern     *regexp.Regexp
	// minAgeMillis is negative to let everything pass.
	minAgeMillis int64
}

// DescribeTransactions answers the request of that name.
func (s *Service) DescribeTransactions(ctx context.Context, request *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	response := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range request.TransactionalIDs {
		reply := s.call(ctx, id, describe{id})
		described, found := reply.(description)
		if !found {
			described = description{TransactionalID: id, ErrorCode: reply.(outcome).code}
		}
		response.TransactionStates = append(response.TransactionStates, described)
	}
	return response
}

func (s *step) describe(id string) {
	t, known := s.transactions[id]
	if !known {
		s.refuse(errcode.TransactionalIDNotFound)
		return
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
	s.reply(described)
}

// ListTransactions answers the request of that name, for the ids that this broker coordinates.
func (s *Service) ListTransactions(ctx context.Context, request *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	response := kmsg.NewPtrListTransactionsResponse()
	filter, unknownStates, err := parseFilter(request)
	if err != nil {
		response.ErrorCode = errcode.InvalidRegularExpression
		return response
	}
	var found []listing
	for _, partition := range s.shards.Led() {
		reply, err := s.shards.Call(ctx, partition, coord.Client{}, filter)
		if err != nil {
			// A partial list would pass for a whole one.
			response.ErrorCode = errcode.CoordinatorLoadInProgress
			return response
		}
		found = append(found, reply.([]listing)...)
	}
	response.TransactionStates, response.UnknownStateFilters = found, unknownStates
	return response
}

func parseFilter(request *kmsg.ListTransactionsRequest) (filter list, unknownStates []string, err error) {
	filter.minAgeMillis = request.DurationFilterMillis
	if len(request.StateFilters) > 0 {
		filter.states = map[kmsg.TransactionState]bool{}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(request.StateFilters))) {
		// The parser forgives case and punctuation, and Kafka does not.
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

func (s *step) list(filter list) {
	var found []listing
	for id, t := range s.transactions {
		if filter.passes(id, t, s.now) {
			found = append(found, listing{TransactionalID: id, ProducerID: t.producer.id, TransactionState: t.state.String()})
		}
	}
	slices.SortFunc(found, func(a, b listing) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	s.reply(found)
}

func (f list) passes(id string, t transaction, now coord.Time) bool {
	return (f.states == nil || f.states[t.state]) &&
		(f.producerIDs == nil || f.producerIDs[t.producer.id]) &&
		(f.minAgeMillis < 0 || now.Data.UnixMilli()-t.startedMillis > f.minAgeMillis) &&
		(f.pattern == nil || f.pattern.FindString(id) == id)
}
