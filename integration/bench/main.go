//go:build linux

// Bench measures Minnow beside Apache Kafka and kfake, on one machine and with the same clients, and prints the table
// of docs/performance.md, which also describes the method. Run it with `make bench`, on a machine that does nothing else.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/minnow/minnow/integration/harness"
)

// A scenario measures some rows, for each of the products that can take part.
type scenario struct {
	name string
	run  func(*session)
}

func scenarios() []scenario {
	return []scenario{
		{"start", measureStart}, {"defaults", measureDefaults}, {"cached", measureCached}, {"fsynced", measureFsynced},
		{"partitions", measurePartitions}, {"old", measureOld}, {"cluster", measureCluster}, {"tools", measureTools},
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
	chosen, err := parseOptions(os.Args[1:])
	if err == nil {
		err = checkDisk(os.TempDir())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	s := &session{rounds: chosen.rounds, scale: chosen.scale, results: make(results)}
	harness.Scope(func(t harness.T) {
		for _, name := range chosen.brokers {
			if name == "bare" {
				s.bare = build(t, filepath.Join(harness.Root(t), "integration"), "./bench/bare")
			} else {
				s.products = append(s.products, newProduct(t, name, chosen.minnow))
			}
		}
		for _, known := range scenarios() {
			if slices.Contains(chosen.scenarios, known.name) {
				fmt.Fprintln(os.Stderr, "==", known.name)
				known.run(s)
			}
		}
		fmt.Printf("%s\n\n%s", describeMachine(t), s.results.table())
		if s.scale != 1 {
			fmt.Printf("\nThese rows did %g times the work that their labels and the method describe.\n", s.scale)
		}
		if chosen.chart != "" {
			harness.Must(t, os.WriteFile(chosen.chart, []byte(s.results.chart()), 0o600))
		}
	})
}
