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

// Limits on the frames of each API, within socket.request.max.bytes.
const (
	// small has room for a few strings of the greatest length.
	small = 256 << 10
	// large has room for 200,000 partitions.
	large = 8 << 20
	// unlimited leaves the limit to the setting. Only Produce has it, since only its frame is not copied.
	unlimited = 1<<31 - 1
)

const (
	// maxEntries bounds the items in all the lists of a request.
	maxEntries = 500_000
	// bodyCopies is how often a body is in memory: as it came, decoded, and as a record or a forwarded request.
	bodyCopies = 3
	// textCopies is how often a name is repeated for an entry: in a key or a message, and where that is encoded.
	textCopies = 2
	// requestBytes is what a request without entries takes.
	requestBytes = 512
	// leastListingBytes stands for a listing, whose size is known only once it has been made.
	leastListingBytes = 512 << 10
)

// maxRequestBytes returns the most that one request may cost.
func maxRequestBytes(settings *config.Settings) int64 {
	return min(512<<20, 3*settings.MemoryShare(64))
}

// cost is the column of the table that says how much memory an API's requests take. Every
// response is also charged its encoded size, which is measured.
type cost struct {
	maxFrameBytes int
	// entryBytes is what one item of a request's lists takes until it has been answered: decoded,
	// in the handler, and as an item of the response.
	entryBytes int64
	// isListing marks an API whose response is made from the broker's state, so that a short request
	// can get a long one. Its handler must change nothing, because it is run again if its response
	// has to wait for memory. listedBytes is what one entry can add to a listing.
	isListing   bool
	listedBytes int64
	// mentions, if set, returns how often a request names its most frequent group, transaction or
	// partition. Each mention copies all that the broker knows of it.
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

// describes returns the cost of an API that lists the state of each thing that its request names.
func describes[Request kmsg.Request](mentions func(Request) int) cost {
	described := lists(large, 512)
	described.mentions = func(request kmsg.Request) int { return mentions(request.(Request)) } // A row gets only its own requests.
	return described
}

// each returns the cost of a listing to which each entry can add so many bytes.
func (c cost) each(listedBytes int64) cost {
	c.listedBytes = listedBytes
	return c
}

func (c cost) listingBytes(contents protocol.Contents) int64 {
	if !c.isListing {
		return 0
	}
	return max(leastListingBytes, c.listedBytes*contents.Entries)
}

// measure sets a request's version, and returns its body, its contents and their cost. It refuses
// a request that costs more than the broker could ever spare.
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

// decode waits until lease holds the memory for a request, and then fills the request in from a
// copy of its body, which it returns. After an error the lease is empty.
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
	if body = bytes.Clone(body); request.ReadFrom(body) != nil {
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
		for i := range value.NumField() { //nolint:modernize // Value.Fields builds a StructField for each, on every response.
			size += sizeOf(value.Field(i))
		}
		return size
	case reflect.Map: // of tagged fields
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

// checkMentions refuses a request that names one thing so often that its response would be many
// times the broker's state. Kafka answers each mention, but no client sends more than one.
func checkMentions(request kmsg.Request, mentions int, settings *config.Settings) error {
	const least, most, memoryPerMention = 2, 16, 32 << 20
	if allowed := min(max(settings.MemoryShare(memoryPerMention), least), most); int64(mentions) > allowed {
		return protocol.Malformed("a %s request names the same group, transaction or partition more than %d times", kmsg.NameForKey(request.Key()), allowed)
	}
	return nil
}

// tally counts how often each key is named.
type tally[Key comparable] struct {
	counts map[Key]int
	most   int
}

func (t *tally[Key]) add(key Key) {
	if t.counts == nil {
		t.counts = make(map[Key]int)
	}
	t.counts[key]++
	t.most = max(t.most, t.counts[key])
}

func mostFrequent(names []string) int {
	var named tally[string]
	for _, name := range names {
		named.add(name)
	}
	return named.most
}
