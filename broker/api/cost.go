package api

import (
	"bytes"
	"context"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// The limits on the size of an API's frames. socket.request.max.bytes applies as well.
const (
	// small has room for a few strings of the greatest length.
	small = 256 << 10
	// large has room for 200,000 partitions.
	large = 8 << 20
	// unlimited leaves only socket.request.max.bytes. It is for Produce, whose frame is not copied.
	unlimited = 1<<31 - 1
)

const (
	// maxEntries limits the entries of a request, which are the items of all its lists together.
	maxEntries = 500_000
	// bodyCopies is how many copies of a body can be in memory: the frame, the decoded request, and
	// the records or the forwarded request that are made from it.
	bodyCopies = 3
	// textCopies is how many copies of an entry's name can be in memory: one in a map key or an error
	// message, and one where that is encoded.
	textCopies = 2
	// requestBytes is the memory that a request without entries takes.
	requestBytes = 512
	// minListingBytes is reserved for a listing, whose real size is known only once it has been built.
	minListingBytes = 512 << 10
)

// maxRequestBytes returns the most that one request may cost.
func maxRequestBytes(settings *config.Settings) int64 {
	return min(512<<20, 3*settings.MemoryShare(64))
}

// cost is the column of the table that says how much memory an API's requests take. A request's
// entries are counted before it is decoded, and it waits until the broker's memory budget has room for
// them. Its response is charged separately, by its encoded size.
type cost struct {
	maxFrameBytes int
	// entryBytes is the memory that one entry takes until the request has been answered: in the
	// decoded request, in the handler, and in the response.
	entryBytes int64
	// isListing marks an API whose response lists the broker's state, so that a short request can get
	// a long response. Its handler must change nothing, because it runs again if the response has to
	// wait for memory. listedBytes is how much one entry can add to the listing.
	isListing   bool
	listedBytes int64
	// mentions, if set, returns how often a request repeats its most frequent group, transaction or
	// partition. The response describes that thing in full for each repetition.
	mentions func(kmsg.Request) int
}

// costs returns the cost of an API whose response has about as many items as its request.
func costs(maxFrameBytes int, entryBytes int64) cost {
	return cost{maxFrameBytes: maxFrameBytes, entryBytes: entryBytes}
}

// lists returns the cost of an API that lists the broker's state.
func lists(maxFrameBytes int, entryBytes int64) cost {
	return cost{maxFrameBytes: maxFrameBytes, entryBytes: entryBytes, isListing: true}
}

// describes returns the cost of an API that describes each group, transaction or partition that its
// request names.
func describes[Request kmsg.Request](mentions func(Request) int) cost {
	described := lists(large, 512)
	described.mentions = func(request kmsg.Request) int { return mentions(request.(Request)) }
	return described
}

// perEntry returns the cost of a listing to which each entry can add listedBytes.
func (c cost) perEntry(listedBytes int64) cost {
	c.listedBytes = listedBytes
	return c
}

func (c cost) listingBytes(contents protocol.Contents) int64 {
	if !c.isListing {
		return 0
	}
	return max(minListingBytes, c.listedBytes*contents.Entries)
}

// measure sets the request's version, and returns its body, the count of its entries and the memory
// that it needs. It returns an error for a request that needs more than the broker could ever grant.
func (s *Server) measure(row *row, request kmsg.Request, version int16, rest []byte) (body []byte, contents protocol.Contents, memoryBytes int64, err error) {
	if body, err = protocol.BodyOf(request, version, rest); err != nil {
		return nil, contents, 0, err
	}
	contents, isWhole := row.layouts[version]().Count(body)
	memoryBytes = requestBytes + contents.Entries*row.cost.entryBytes + textCopies*contents.TextBytes
	if row.cost.maxFrameBytes != unlimited {
		memoryBytes += bodyCopies * int64(len(body))
	}
	switch {
	case !isWhole:
		err = protocol.MalformedBody(request)
	case contents.Entries > maxEntries:
		err = protocol.Malformed("a %s request has more than %d entries: split it", kmsg.NameForKey(row.key), maxEntries)
	case memoryBytes > budget.FreeBytes && memoryBytes > maxRequestBytes(s.Settings()):
		err = protocol.Malformed("a %s request with %d entries needs %d bytes of memory, and the broker allows %d: split it, or raise --memory-limit",
			kmsg.NameForKey(row.key), contents.Entries, memoryBytes, maxRequestBytes(s.Settings()))
	}
	return body, contents, memoryBytes, err
}

// decode waits until lease holds the memory for a request, and then decodes the request from a copy of
// its body. It returns that copy. After an error the lease is empty.
func (s *Server) decode(
	ctx context.Context, row *row, client *Client, lease *budget.Lease, request kmsg.Request, version int16, rest []byte,
) ([]byte, protocol.Contents, error) {
	body, contents, memoryBytes, err := s.measure(row, request, version, rest)
	if err == nil {
		err = client.Memory.Take(ctx, lease, budget.Request, memoryBytes)
	}
	if err != nil {
		return nil, contents, err
	}
	body = bytes.Clone(body)
	if request.ReadFrom(body) != nil {
		err = protocol.MalformedBody(request)
	} else if row.cost.mentions != nil {
		err = checkMentions(request, row.cost.mentions(request), s.Settings())
	}
	if err != nil {
		lease.Release()
	}
	return body, contents, err
}

// encodedSize returns an upper bound on the length of a response, in any version.
func encodedSize(response kmsg.Response) int { return sizeOf(reflect.ValueOf(response)) }

func sizeOf(value reflect.Value) (size int) {
	const lengthBytes = 4
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return 2
		}
		return 1 + sizeOf(value.Elem())
	case reflect.String:
		return lengthBytes + value.Len()
	case reflect.Struct:
		for i := range value.NumField() { //nolint:modernize // The iterator Value.Fields is avoided, because it would build a StructField for each field of every response.
			size += sizeOf(value.Field(i))
		}
		return size
	case reflect.Map: // a map of tagged fields
		if value.Len() > 0 {
			for _, tagged := range value.Seq2() {
				size += 2*lengthBytes + tagged.Len()
			}
		}
		return 1 + size
	case reflect.Slice:
		if item := value.Type().Elem(); item.Kind() < reflect.Array { // numbers
			return lengthBytes + value.Len()*int(item.Size())
		}
		for i := range value.Len() {
			size += sizeOf(value.Index(i))
		}
		return lengthBytes + size
	default:
		return int(value.Type().Size())
	}
}

// checkMentions rejects a request that repeats one name so often that its response would be many times
// the size of the broker's state. Kafka answers every repetition, but no client sends any.
func checkMentions(request kmsg.Request, mentions int, settings *config.Settings) error {
	const minAllowed, maxAllowed, memoryPerMention = 2, 16, 32 << 20
	if allowed := min(max(settings.MemoryShare(memoryPerMention), minAllowed), maxAllowed); int64(mentions) > allowed {
		return protocol.Malformed("a %s request names the same group, transaction or partition more than %d times", kmsg.NameForKey(request.Key()), allowed)
	}
	return nil
}

// tally counts how often each key occurs, and keeps the highest count.
type tally[Key comparable] struct {
	counts  map[Key]int
	highest int
}

func (t *tally[Key]) add(key Key) {
	if t.counts == nil {
		t.counts = make(map[Key]int)
	}
	t.counts[key]++
	t.highest = max(t.highest, t.counts[key])
}

func mostFrequent(names []string) int {
	var named tally[string]
	for _, name := range names {
		named.add(name)
	}
	return named.highest
}
