// Package seed reads a file of schemas, topics, configs and records, and writes the records to
// the partitions that a broker leads. docs/seeding.md describes the format.
//
// Invariants:
//   - Records are validated against their topic's configs when the file is read, so a bad
//     file touches no data, and its error names a line. Those that need a schema are validated
//     by Encode, which the schema registry first calls on a trial run.
//   - A partition is written to only if it has never had a record, or if its seeding was
//     interrupted. So a broker can be restarted with the same file.
//
// A Seed is immutable once loaded, so any goroutine may use it.
package seed

import (
	"errors"
	"fmt"
	"os"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	maxFileBytes = 32 << 20
	// YAML's aliases may make a file maxExpansion times as large, and expansionAllowanceBytes more.
	maxExpansion            = 16
	expansionAllowanceBytes = 16 << 20
	// maxDepth limits the nesting of a value, which also stops an alias that refers to itself.
	maxDepth = 200
)

// Seed is the content of a seed file.
type Seed struct {
	// Path is the path of the seed file.
	Path    string
	Schemas []Schema
	Topics  []Topic

	// The records are validated against settings, and their timestamps against the time loaded.
	settings *config.Settings
	loaded   time.Time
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
	// If the topic has either schema, its records are in unencoded until Seed.Encode moves them.
	keySchema, valueSchema *Encoding
	unencoded              []listedRecord
}

type record struct {
	batch.Record
	// hasTimestamp says that the file gave the timestamp.
	hasTimestamp bool
	line         int
}

// listedRecord is a record as the file lists it, before it has been given to a partition.
type listedRecord struct {
	record
	// partition is -1 unless the file chose one.
	partition int32
	// These say that the file gave the key or the value as bytes, which no schema encodes.
	isKeyRaw, isValueRaw bool
}

// at returns a node with the record's line number, for an error message.
func (r *record) at() *yaml.Node { return &yaml.Node{Line: r.line} }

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
	// A pipe would not work, because each broker reads the file, and reads it again after a reset.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return textfile.Read(path, maxFileBytes)
}
