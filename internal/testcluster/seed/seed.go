// Package seed reads a file of topics, configs and records, and writes the records
// into the partitions that a broker leads. docs/seeding.md has the format.
//
// Invariants:
//   - All that a topic's configuration could refuse is checked when the file is
//     read, so a bad file touches no data and its error names a line.
//   - Only a partition that has never had a record, or whose seeding was cut short,
//     is written to, so a broker can be started again with the same file.
//
// A Seed does not change once it is read, so any goroutine may use it.
package seed

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	maxFileBytes = 32 << 20
	// YAML's aliases may make a file maxExpansion times as large, and expansionAllowanceBytes more.
	maxExpansion            = 16
	expansionAllowanceBytes = 16 << 20
	// maxDepth bounds the nesting of a value, and with it an alias of itself.
	maxDepth = 200
)

// Seed is the content of a seed file.
type Seed struct {
	Topics []Topic
}

// Topic is a topic to create, with its first records.
type Topic struct {
	Name       string
	Partitions int32
	// Replicas is -1 for default.replication.factor.
	Replicas int16
	Configs  map[string]string
	// Line is where the file describes the topic.
	Line int

	records map[int32][]record
	// allowsExpired lets records be written that are already past the retention.
	allowsExpired bool
}

type record struct {
	batch.Record
	// isStamped says that the file gave the timestamp.
	isStamped bool
	line      int
}

// Load reads the file that the settings name. Without one the Seed is empty.
func Load(settings *config.Settings) (*Seed, error) {
	path := config.Seed.Get(settings)
	if path == "" {
		return &Seed{}, nil
	}
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the seed file %q: %w", path, err)
	}
	seed, err := parse(data, settings, time.Now())
	if err != nil {
		return nil, fmt.Errorf("the seed file %q, %w", path, err)
	}
	return seed, nil
}

func readFile(path string) ([]byte, error) {
	// Each broker reads the file for itself, and again after a reset.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return textfile.Read(path, maxFileBytes)
}
