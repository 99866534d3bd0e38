// Package registry tests the schema registry of the real binary.
package registry

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// send makes a request, and returns its status and body. The headers are names and values in turn.
func send(ctx context.Context, client *http.Client, method, url, body string, headers ...string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, string(reply), err
}

// expect makes a request whose reply must have a status and some text.
func expect(t *testing.T, method, url, body string, wantStatus int, want string, headers ...string) {
	t.Helper()
	status, reply, err := send(harness.Context(t), http.DefaultClient, method, url, body, headers...)
	if err != nil || status != wantStatus || !strings.Contains(reply, want) {
		t.Fatalf("%s %s gives %d %.500s, %v; want %d with %s", method, url, status, reply, err, wantStatus, want)
	}
}

// registration returns the body that registers an Avro record with a name.
func registration(name string) string {
	return fmt.Sprintf(`{"schema":%q}`, fmt.Sprintf(`{"type":"record","name":%q,"fields":[]}`, name))
}

// startLone starts a broker, and returns it with the URL of its HTTP port.
func startLone(t *testing.T, flags ...string) (*harness.Broker, string) {
	t.Helper()
	address := harness.FreeAddress(t)
	properties := harness.Properties{"node.id": "1", "listeners": "PLAINTEXT://" + harness.FreeAddress(t), "log.dirs": t.TempDir()}
	return harness.StartMinnow(t, properties, append(flags, "--http", address)...), "http://" + address
}

// runMinnow runs a command against a broker, with some standard input.
func runMinnow(t *testing.T, bootstrap, input string, arguments ...string) harness.Result {
	t.Helper()
	command := exec.Command(harness.MinnowBinary(t), append(arguments, "--bootstrap", bootstrap)...)
	command.Stdin = strings.NewReader(input)
	return harness.Run(t, command)
}
