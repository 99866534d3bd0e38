package txn

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord/coordtest"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A transcript is commands, each followed by what came of it, indented. A
// producer is written ID/EPOCH, a partition TOPIC-NUMBER, and "" is the empty string.
//
//	init VERSION ID|null TIMEOUT [PRODUCER]       describe ID...
//	add|verify VERSION ID PRODUCER PARTITION...   list [state|producer|age|pattern=VALUE]...
//	offsets VERSION ID PRODUCER GROUP             wait DURATION
//	commit|abort VERSION ID PRODUCER              restart
//
// The commands of script.change alter the coordinator's environment.
func TestTranscripts(t *testing.T) {
	coordtest.Transcripts(t, func(t *testing.T, transcript string) (played string) {
		synctest.Test(t, func(t *testing.T) { played = play(t, transcript) })
		return played
	})
}

type script struct {
	*world
	t       *testing.T
	service *Service
	epoch   int32
	start   time.Time
	// pending holds the requests that have not been answered, oldest first.
	pending []pendingRequest
}

type pendingRequest struct {
	line  string
	reply chan string
}

func play(t *testing.T, transcript string) string {
	s := &script{world: newWorld(), t: t, start: time.Now()}
	s.restart()
	defer func() { s.service.Close() }()
	var out strings.Builder
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			for _, event := range s.run(line) {
				out.WriteString("  " + event + "\n")
			}
		}
	}
	return out.String()
}

func (s *script) restart() {
	if s.service != nil {
		s.service.Close()
		s.epoch++
	}
	s.service = s.newService()
	s.service.Shards().Lead(0, s.epoch, s.world)
}

func (s *script) run(line string) []string {
	words := strings.Fields(line)
	for i := range words {
		words[i] = strings.Trim(words[i], `"`)
	}
	if send := s.request(words[0], words[1:]); send != nil {
		reply := make(chan string, 1)
		s.pending = append(s.pending, pendingRequest{line, reply})
		go func() { reply <- send() }()
	} else {
		s.change(words[0], words[1:])
	}
	synctest.Wait()

	defer s.lock()()
	events := s.events
	s.events = nil
	s.pending = slices.DeleteFunc(s.pending, func(request pendingRequest) bool {
		if len(request.reply) == 0 {
			return false
		}
		event := <-request.reply
		if request.line != line {
			event += " (to " + request.line + ")"
		}
		events = append(events, event)
		return true
	})
	return events
}

func (s *script) change(command string, args []string) {
	switch command {
	case "wait":
		<-time.After(s.duration(args[0]))
		return
	case "restart":
		s.restart()
		return
	case "resign":
		s.service.Shards().Resign(0)
		return
	case "unstall":
		s.mu.Lock()
		awaiting := s.awaiting
		s.stalled, s.awaiting = false, nil
		s.mu.Unlock()
		for _, done := range awaiting {
			done(nil)
		}
		return
	}
	defer s.lock()()
	switch command {
	case "stall":
		s.stalled = true
	case "journal":
		s.refusal = s.code(args[0])
	case "partition":
		s.markerCodes[s.partition(args[0])] = s.code(args[1])
	case "topic":
		s.topics[args[0]] = s.number(args[1])
	case "controller":
		s.controllerDown = args[0] == "down"
	case "feature":
		s.protocol = int16(s.number(args[0]))
	case "skew":
		s.clockSkew += s.duration(args[0])
	case "stored":
		held := s.producer(args[1])
		s.records = append(s.records, encodeRecord(args[0], transaction{
			producer: held, previousID: held.id, nextID: noProducerID, previousEpoch: noEpoch,
			timeoutMillis: 5000, startedMillis: noTimestamp, updatedMillis: time.Now().UnixMilli(),
		}))
	default:
		s.t.Fatalf("unknown command %q", command)
	}
}

// request returns a function that sends a request and describes its response, or nil.
func (s *script) request(command string, args []string) func() string {
	ctx, service := s.t.Context(), s.service
	switch command {
	case "init":
		request := kmsg.NewPtrInitProducerIDRequest()
		request.Version, request.TransactionTimeoutMillis = int16(s.number(args[0])), int32(s.duration(args[2]).Milliseconds())
		if args[1] != "null" {
			request.TransactionalID = &args[1]
		}
		if len(args) > 3 {
			held := s.producer(args[3])
			request.ProducerID, request.ProducerEpoch = held.id, held.epoch
		}
		return func() string {
			response := service.InitProducerID(ctx, request)
			return formatOutcome(response.ErrorCode, response.ProducerID, response.ProducerEpoch)
		}
	case "add", "verify":
		request := s.addRequest(command == "verify", args)
		return func() string { return formatAdded(service.AddPartitionsToTxn(ctx, request)) }
	case "offsets":
		held := s.producer(args[2])
		request := &kmsg.AddOffsetsToTxnRequest{Version: int16(s.number(args[0])), TransactionalID: args[1], ProducerID: held.id, ProducerEpoch: held.epoch, Group: args[3]}
		return func() string { return errcode.Name(service.AddOffsetsToTxn(ctx, request).ErrorCode) }
	case "commit", "abort":
		held := s.producer(args[2])
		request := &kmsg.EndTxnRequest{Version: int16(s.number(args[0])), TransactionalID: args[1], ProducerID: held.id, ProducerEpoch: held.epoch, Commit: command == "commit"}
		return func() string {
			response := service.EndTxn(ctx, request)
			if request.Version < endEpochBumpVersion {
				return errcode.Name(response.ErrorCode)
			}
			return formatOutcome(response.ErrorCode, response.ProducerID, response.ProducerEpoch)
		}
	case "describe":
		request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: args}
		return func() string { return s.formatDescribed(service.DescribeTransactions(ctx, request)) }
	case "list":
		request := s.listRequest(args)
		return func() string { return formatListed(service.ListTransactions(ctx, request)) }
	}
	return nil
}

// addRequest fills in both of the request's shapes, and the version picks one.
func (s *script) addRequest(verifyOnly bool, args []string) *kmsg.AddPartitionsToTxnRequest {
	held := s.producer(args[2])
	request := &kmsg.AddPartitionsToTxnRequest{Version: int16(s.number(args[0])), TransactionalID: args[1], ProducerID: held.id, ProducerEpoch: held.epoch}
	entry := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: args[1], ProducerID: held.id, ProducerEpoch: held.epoch, VerifyOnly: verifyOnly}
	for _, word := range args[3:] {
		p := s.partition(word)
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: p.Topic, Partitions: []int32{p.Partition}})
		entry.Topics = append(entry.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: p.Topic, Partitions: []int32{p.Partition}})
	}
	request.Transactions = append(request.Transactions, entry)
	return request
}

func (s *script) listRequest(args []string) *kmsg.ListTransactionsRequest {
	request := kmsg.NewPtrListTransactionsRequest()
	for _, arg := range args {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "state":
			request.StateFilters = append(request.StateFilters, value)
		case "producer":
			request.ProducerIDFilters = append(request.ProducerIDFilters, int64(s.number(value)))
		case "age":
			request.DurationFilterMillis = s.duration(value).Milliseconds()
		default:
			request.TransactionalIDPattern = &value
		}
	}
	return request
}

func formatOutcome(code int16, id int64, epoch int16) string {
	if (producer{id, epoch}) == noProducer() {
		return errcode.Name(code)
	}
	return fmt.Sprintf("%s %d/%d", errcode.Name(code), id, epoch)
}

func formatAdded(response *kmsg.AddPartitionsToTxnResponse) string {
	var parts []string
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			parts = append(parts, fmt.Sprintf("%s-%d %s", topic.Topic, p.Partition, errcode.Name(p.ErrorCode)))
		}
	}
	for _, result := range response.Transactions {
		for _, topic := range result.Topics {
			for _, p := range topic.Partitions {
				parts = append(parts, fmt.Sprintf("%s-%d %s", topic.Topic, p.Partition, errcode.Name(p.ErrorCode)))
			}
		}
	}
	return strings.Join(parts, ", ")
}

func (s *script) formatDescribed(response *kmsg.DescribeTransactionsResponse) string {
	var parts []string
	for _, d := range response.TransactionStates {
		if d.ErrorCode != errcode.None {
			parts = append(parts, fmt.Sprintf("%q %s", d.TransactionalID, errcode.Name(d.ErrorCode)))
			continue
		}
		started := "never"
		if d.StartTimestamp != noTimestamp {
			started = time.UnixMilli(d.StartTimestamp).Sub(s.start).String()
		}
		var partitions []protocol.TopicPartition
		for _, topic := range d.Topics {
			partitions = appendPartitions(partitions, topic.Topic, topic.Partitions)
		}
		parts = append(parts, fmt.Sprintf("%s %s %d/%d timeout=%dms started=%s%s",
			d.TransactionalID, d.State, d.ProducerID, d.ProducerEpoch, d.TimeoutMillis, started, formatPartitions(partitions)))
	}
	return strings.Join(parts, ", ")
}

func formatListed(response *kmsg.ListTransactionsResponse) string {
	parts := []string{errcode.Name(response.ErrorCode)}
	for _, l := range response.TransactionStates {
		parts = append(parts, fmt.Sprintf("%s %s %d", l.TransactionalID, l.TransactionState, l.ProducerID))
	}
	for _, name := range response.UnknownStateFilters {
		parts = append(parts, "unknown state "+name)
	}
	return strings.Join(parts, ", ")
}

func (s *script) number(word string) int {
	number, err := strconv.Atoi(word)
	if err != nil {
		s.t.Fatal(err)
	}
	return number
}

func (s *script) duration(word string) time.Duration {
	duration, err := time.ParseDuration(word)
	if err != nil {
		s.t.Fatal(err)
	}
	return duration
}

func (s *script) producer(word string) producer {
	id, epoch, _ := strings.Cut(word, "/")
	return producer{int64(s.number(id)), int16(s.number(epoch))}
}

func (s *script) partition(word string) protocol.TopicPartition {
	topic, number, _ := strings.Cut(word, "-")
	return protocol.TopicPartition{Topic: topic, Partition: int32(s.number(number))}
}

func (s *script) code(name string) int16 {
	for code := range int16(200) {
		if errcode.Name(code) == name {
			return code
		}
	}
	s.t.Fatalf("unknown error %q", name)
	return 0
}
