//go:build linux

package edge

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/protocol/batch"
)

// denseSchemas returns a body for each type with the most fields that fit a size. The name tells it from others.
func denseSchemas(name string, sizeBytes int) (bodies []string) {
	fill := func(kind schema.Type, around, separator string, field func(number int) string) {
		var fields []string
		// Protobuf is stored with a line for each field, which must fit too.
		for size := len(around) + 100; size < sizeBytes; size += len(fields[len(fields)-1]) + 3 {
			fields = append(fields, field(len(fields)+1))
		}
		body, _ := json.Marshal(registry.Definition{Type: kind, Text: fmt.Sprintf(around, name, strings.Join(fields, separator))})
		bodies = append(bodies, string(body))
	}
	fill(schema.Avro, `{"type":"record","name":%q,"fields":[%s]}`, ",", func(n int) string { return fmt.Sprintf(`{"name":"f%x","type":"int"}`, n) })
	fill(schema.Protobuf, `syntax = "proto3"; message %s { %s }`, "", func(n int) string { return fmt.Sprintf(`bool f%x = %d;`, n, n) })
	fill(schema.JSON, `{"title":%q,"properties":{%s}}`, ",", func(n int) string { return fmt.Sprintf(`"%x":{}`, n) })
	return bodies
}

// askRegistry returns the status of a request's reply.
func (g *target) askRegistry(method, path, body string) int {
	request, _ := http.NewRequestWithContext(g.t.Context(), method, "http://"+g.httpAddress+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	harness.Must(g.t, err)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// The registry is filled to its limit. Every route then gets requests, and those with a body get the costliest ones.
func TestAFullSchemaRegistryStaysWithinTheMemoryLimit(t *testing.T) {
	limits := registry.LimitsFor(64 * mebibyte)
	g := startTarget(t, 64*mebibyte, 0, "--memory-limit", "64MiB")
	g.CreateTopic(t, "validated", 1, harness.Properties{"minnow.schema.payload.validation": "true"})
	bodies := append([]string{`{"schemaType":"JSON","schema":"{\"items\":{\"type\":\"array\"},\"uniqueItems\":true}"}`}, denseSchemas("R", limits.SchemaBytes)...)
	for i, subject := range []string{"validated-value", "0", "1", "2"} {
		if status := g.askRegistry("POST", "/subjects/"+subject+"/versions", bodies[i]); status != http.StatusOK {
			t.Fatalf("registering %s gives %d", subject, status)
		}
	}
	for i := 0; g.askRegistry("POST", fmt.Sprintf("/subjects/fill%d/versions", i), denseSchemas(fmt.Sprint("R", i), 1000)[0]) == http.StatusOK; i++ {
		if i > int(limits.StoredBytes)/1000 {
			t.Fatal("the registry has no limit")
		}
	}

	var reads, writes [][]byte
	message := func(method, path, body string) []byte {
		return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, path, g.httpAddress, len(body), body)
	}
	lists := func(around, item string) string {
		return fmt.Sprintf(around, strings.Repeat(item+",", (limits.ExtraBytes-100)/(len(item)+1))+item)
	}
	for i, route := range registry.Routes() {
		method, path, _ := strings.Cut(route, " ")
		if method != http.MethodPost && method != http.MethodPut {
			reads = append(reads, message(method, strings.ReplaceAll(path, "*", "3")+"?format=serialized&limit=900", ""))
			continue
		}
		for kind, body := range denseSchemas(fmt.Sprint("R", i), limits.SchemaBytes) {
			if method == http.MethodPost {
				writes = append(writes, message(method, strings.Replace(strings.Replace(path, "*", fmt.Sprint(kind), 1), "*", "1", 1)+"?normalize=true&verbose=true", body))
			}
		}
		path = strings.ReplaceAll(path, "*", "1")
		writes = append(writes, message(method, path, lists(`{"schema":"1","references":[%s]}`, "{}")),
			message(method, path, `{"references":[`+strings.Repeat("{},", limits.BodyBytes()/3-10)+"{}]}"),
			message(method, path, lists(`{"ruleSet":{"a":[%s]}}`, "{}")), message(method, path, lists(`{"defaultRuleSet":{"a":[%s]}}`, "{}")))
	}
	reads = append(reads, slices.Repeat([][]byte{message("GET", "/schemas", ""), message("GET", "/schemas?limit=700", "")}, 10)...)
	for i, messages := range [][][]byte{reads, writes} {
		name := []string{"the registry's reads", "the registry's writes"}[i]
		g.awaitHTTPConnectionsClosed()
		g.flood(name+", stalled", g.httpAddress, 300*time.Millisecond, func(index int, socket net.Conn) { stall(socket, messages[index%len(messages)], index%2 == 0) })
		g.awaitHTTPConnectionsClosed()
		g.flood(name, g.httpAddress, 0, func(index int, socket net.Conn) {
			for replies := bufio.NewReader(socket); index < max(len(messages), floodConnections); index += floodConnections {
				_, _ = socket.Write(messages[index%len(messages)]) // A failure shows in the read.
				if response, err := http.ReadResponse(replies, nil); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			}
		})
	}

	var frames [][]byte
	for _, values := range []int{limits.PayloadValues / 16, limits.PayloadValues} {
		payload := fmt.Sprintf("%*s", limits.PayloadBytes/limits.PayloadValues*values, "["+strings.Repeat("0,", values-2)+"0]")
		frames = append(frames, frameOf(produceTo("validated", batchOf(batch.Zstd, 1, batch.Record{Value: schema.WithPrefix(1, []byte(payload))}))))
	}
	g.flood("validation of payloads", g.Address, 0, func(index int, socket net.Conn) { _ = roundTrip(socket, frames[index%len(frames)], io.Discard) })
}
