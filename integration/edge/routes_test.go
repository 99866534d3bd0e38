//go:build linux

package edge

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// routeCase says how to make a route's costliest requests. Each route also gets the largest headers and query.
type routeCase struct {
	// paths, if set, replaces the route's own path with filled wildcards.
	paths []string
	// bodies has the JSON texts. Each %s is replaced by a list of its item.
	bodies []listBody
}

type listBody struct{ around, item string }

func withBodies(pairs ...string) (c routeCase) {
	for pair := range slices.Chunk(pairs, 2) {
		c.bodies = append(c.bodies, listBody{pair[0], pair[1]})
	}
	return c
}

// routeCases must have a case for each route of openapi.json, which tests hold to the routes that are served.
func routeCases() map[string]routeCase {
	reading := func(suffix string) (c routeCase) {
		for _, topic := range []string{"compressed", "large", "tiny", "escaped", "headers"} {
			c.paths = append(c.paths, "/api/v1/topics/"+topic+"/records"+suffix)
		}
		return c
	}
	pages := reading("?from=earliest&limit=1000")
	pages.paths = append(pages.paths, "/api/v1/topics/escaped/records?backward&limit=2", "/api/v1/topics/large/records?search=x&limit=1")
	writing := withBodies(`{"records":[%s]}`, `{}`, `{"records":[{"headers":[%s]}]}`, `{}`,
		`{"records":[%s]}`, `{"value":"`+strings.Repeat("v", 150)+`"}`, `{"records":[%s]}`, `{"value":"`+strings.Repeat("v", 800_000)+`"}`)
	writing.paths = []string{"/api/v1/topics/sink/records"}
	cases := map[string]routeCase{
		"GET /api/v1/topics/{topic}/records":      pages,
		"GET /api/v1/topics/{topic}/records/tail": reading("/tail?from=earliest&limit=2"),
		"POST /api/v1/topics/{topic}/records":     writing,
		"POST /api/v1/topics":                     withBodies(`{"name":"new","dryRun":true,"configs":{%s}}`, `"#":""`),
		"PATCH /api/v1/topics/{topic}":            withBodies(`{"dryRun":true,"configs":{%s}}`, `"#":""`),
		"DELETE /api/v1/topics/{topic}":           {paths: []string{"/api/v1/topics/gone"}},
		"POST /api/v1/topics/{topic}/truncate":    withBodies(`{"dryRun":true,"before":"latest","partitions":[%s]}`, `0`),
		"DELETE /api/v1/groups/{group}":           {paths: []string{"/api/v1/groups/gone"}},
		"POST /api/v1/groups/{group}/reset":       withBodies(`{"dryRun":true,"to":"earliest","topics":[%s]}`, `"t"`, `{"dryRun":true,"offsets":[%s]}`, `{}`),
		"POST /api/v1/cluster/rebalance":          withBodies(`{"dryRun":true,"exclude":[%s]}`, `2`),
		"POST /api/v1/cluster/drain":              withBodies(`{"dryRun":true,"brokers":[%s]}`, `1`),
		"POST /api/v1/acls":                       withBodies(`{"acls":[%s]}`, `{}`),
		"PUT /api/v1/users/{user}":                withBodies(`{"password":"p","mechanisms":[%s]}`, `"SCRAM-SHA-512"`),
		"POST /api/v1/session":                    withBodies(`{"user":"%s"}`, `u`),
		"POST /api/v1/losses/acknowledge":         withBodies(`{"ids":[%s]}`, `"#"`),
		"GET /api/v1/backup":                      {paths: []string{"/api/v1/backup?metadataOnly"}},
	}
	for _, route := range []string{
		"GET /healthz", "GET /readyz", "GET /metrics", "GET /api/v1/openapi.json", "GET /api/v1/session", "DELETE /api/v1/session",
		"GET /api/v1/cluster", "GET /api/v1/cluster/health", "GET /api/v1/doctor", "GET /api/v1/losses", "GET /api/v1/reports/{name}",
		"GET /api/v1/topics", "GET /api/v1/topics/{topic}", "GET /api/v1/groups", "GET /api/v1/groups/{group}",
		"GET /api/v1/transactions", "GET /api/v1/transactions/{transaction}", "POST /api/v1/transactions/{transaction}/abort",
		"GET /api/v1/acls", "DELETE /api/v1/acls", "GET /api/v1/users", "GET /api/v1/users/{user}", "DELETE /api/v1/users/{user}",
		"GET /api/v1/subjects", "GET /api/v1/subjects/{subject}",
	} {
		cases[route] = routeCase{}
	}
	// The controls for tests are off, as they are wherever memory is short, and refuse at once.
	for _, route := range []string{
		"POST /settle", "GET /faults", "POST /faults", "DELETE /faults", "GET /faults/{fault}", "DELETE /faults/{fault}", "POST /faults/{fault}/wait",
		"GET /brokers", "POST /brokers/{broker}/stop", "POST /brokers/{broker}/kill", "POST /brokers/{broker}/restart", "POST /brokers/{broker}/isolate",
		"POST /brokers/{broker}/heal", "POST /move-leader", "POST /move-coordinator", "POST /rebalance", "POST /advance", "POST /reset",
	} {
		cases[strings.Replace(route, " ", " /api/v1/test", 1)] = routeCase{}
	}
	return cases
}

// texts returns the body with a list just within each limit that 64 MiB sets, and with one far beyond.
func (b listBody) texts() (texts []string) {
	for _, count := range []int{min(5000, 1_000_000/len(b.item)), min(8000, 1_650_000/(len(b.item)+6)), 7_800_000 / (len(b.item) + 1)} {
		items := slices.Repeat([]string{b.item}, count)
		for index := range min(count, 8000) {
			items[index] = strings.Replace(b.item, "#", fmt.Sprint(index), 1)
		}
		texts = append(texts, fmt.Sprintf(b.around, strings.Join(items, ",")))
	}
	return texts
}

// messages returns a route's own requests as they are sent, and then those with large headers.
func (c routeCase) messages(route, host string) (own, padded [][]byte) {
	method, path, _ := strings.Cut(route, " ")
	if c.paths == nil {
		c.paths = []string{strings.NewReplacer(
			"{topic}", "t", "{group}", "g", "{transaction}", "x", "{user}", "u", "{subject}", "s", "{name}", "clients", "{fault}", "1", "{broker}", "1").Replace(path)}
	}
	message := func(path, headers, body string) []byte {
		return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\n%sContent-Length: %d\r\n\r\n%s", method, path, host, headers, len(body), body)
	}
	for _, path := range c.paths {
		own = append(own, message(path, "", ""))
	}
	for _, body := range c.bodies {
		for _, text := range body.texts() {
			own = append(own, message(c.paths[0], "", text))
		}
	}
	var lines strings.Builder
	for index := range 30_000 {
		fmt.Fprintf(&lines, "%x:\r\n", index)
	}
	path, _, _ = strings.Cut(c.paths[0], "?")
	return own, [][]byte{message(c.paths[0], lines.String(), ""), message(path+"?limit=1&from=earliest&partitions="+strings.Repeat("0,", 120_000), "", "")}
}

// floodRoutes sends each route's costliest requests, from clients that stall and then from clients
// that behave.
func (g *target) floodRoutes(isWanted func(route string) bool) {
	cases := routeCases()
	for _, route := range g.routes() {
		costly, hasCase := cases[route]
		if !hasCase {
			g.t.Errorf("%s has no case in routeCases: think of the requests that cost most for their size, and add one", route)
		}
		if !hasCase || !isWanted(route) {
			continue
		}
		own, padded := costly.messages(route, g.httpAddress)
		stallTime := time.Millisecond
		if strings.Contains(route, "/records") {
			stallTime = 300 * time.Millisecond
		}
		pick := func(index int) []byte {
			if index >= floodConnections-2*len(padded) {
				return padded[index/2%len(padded)]
			}
			return own[index/2%len(own)]
		}
		g.awaitHTTPConnectionsClosed()
		g.flood(route+", stalled", g.httpAddress, stallTime, func(index int, socket net.Conn) { stall(socket, pick(index), index%2 == 0) })
		g.awaitHTTPConnectionsClosed()
		g.flood(route, g.httpAddress, 0, func(index int, socket net.Conn) {
			go func() { _, _ = socket.Write(pick(index)) }() // A body that is too large is refused before it has been sent.
			if response, err := http.ReadResponse(bufio.NewReader(socket), nil); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		})
	}
}

// awaitHTTPConnectionsClosed waits until the broker has let go of the last flood, since one host may have only 64 connections.
func (g *target) awaitHTTPConnectionsClosed() {
	g.Await(func() error {
		if sockets := openSockets(g.t, g.Broker); sockets > 16 {
			return fmt.Errorf("the broker has %d sockets", sockets)
		}
		return nil
	})
}

func (g *target) routes() (routes []string) {
	request, _ := http.NewRequestWithContext(g.t.Context(), http.MethodGet, "http://"+g.httpAddress+"/api/v1/openapi.json", nil)
	response, err := http.DefaultClient.Do(request)
	harness.Must(g.t, err)
	defer response.Body.Close()
	var document struct{ Paths map[string]map[string]any }
	harness.Must(g.t, json.NewDecoder(response.Body).Decode(&document))
	for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
		for _, method := range slices.Sorted(maps.Keys(document.Paths[path])) {
			if method != "parameters" {
				routes = append(routes, strings.ToUpper(method)+" "+path)
			}
		}
	}
	return routes
}
