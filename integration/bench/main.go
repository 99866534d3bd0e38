//go:build linux

// Bench measures Minnow beside Apache Kafka and kfake, on one machine and with the same clients, and prints the table
// of docs/performance.md, which also describes the method. Run it with `make bench`, on a machine that does nothing else.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minnow/minnow/integration/harness"
)

// A scenario measures some rows, for each of the products that can take part.
type scenario struct {
	name string
	run  func(*session)
}

func scenarios() []scenario {
	return []scenario{
		{"start", measureStart}, {"cached", measureCached}, {"fsynced", measureFsynced}, {"partitions", measurePartitions},
		{"cluster", measureCluster}, {"tools", measureTools},
	}
}

// session is one run of the benchmark.
type session struct {
	products []product
	// bare is the path of the program whose figures are the machine's limit, or empty.
	bare   string
	rounds int
	// scale multiplies the amount of work, for a quick look.
	scale   float64
	results results
}

func (s *session) scaled(amount int) int { return max(1, int(float64(amount)*s.scale)) }

// inTurn calls measure for each round and entrant. The order rotates, so that none always follows the same one.
func inTurn[Entrant any](rounds int, entrants []Entrant, measure func(Entrant)) {
	for round := range rounds {
		for i := range entrants {
			measure(entrants[(i+round)%len(entrants)])
		}
	}
}

func main() {
	var names []string
	for _, known := range scenarios() {
		names = append(names, known.name)
	}
	s := &session{results: make(results)}
	only := flag.String("only", strings.Join(names, ","), "the scenarios to run")
	brokers := flag.String("brokers", "minnow,kafka,kfake,bare", "the brokers to measure")
	binary := flag.String("minnow", "", "a minnow binary, in place of one built from this checkout")
	chart := flag.String("chart", "", "write the ratios to this SVG `file`")
	flag.IntVar(&s.rounds, "rounds", 5, "how often each row is measured")
	flag.Float64Var(&s.scale, "scale", 1, "the share of the full amount of work")
	flag.Parse()

	harness.Scope(func(t harness.T) {
		for name := range strings.SplitSeq(*only, ",") {
			if !slices.Contains(names, name) {
				t.Fatalf("-only takes any of %s, and not %q", strings.Join(names, ","), name)
			}
		}
		for name := range strings.SplitSeq(*brokers, ",") {
			if name == "bare" {
				s.bare = build(t, filepath.Join(harness.Root(t), "integration"), "./bench/bare")
			} else {
				s.products = append(s.products, newProduct(t, name, *binary))
			}
		}
		for _, known := range scenarios() {
			if slices.Contains(strings.Split(*only, ","), known.name) {
				fmt.Fprintln(os.Stderr, "==", known.name)
				known.run(s)
			}
		}
		fmt.Printf("%s\n\n%s", describeMachine(t), s.results.table())
		if *chart != "" {
			harness.Must(t, os.WriteFile(*chart, []byte(s.results.chart()), 0o600))
		}
	})
}
