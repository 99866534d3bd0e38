package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/recordfile"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
)

func codecs() map[string]kgo.CompressionCodec {
	return map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
}

// recordOptions says how input is turned into records.
type recordOptions struct {
	format recordfile.Format
	// key overrides each record's key unless it is nil, and partition overrides each record's partition
	// unless it is AnyPartition.
	key        []byte
	partition  int32
	headers    []kgo.RecordHeader
	tombstones bool
	encoder    *admin.Encoder
}

func (r recordOptions) applyTo(record *kgo.Record) {
	if r.key != nil {
		record.Key = r.key
	}
	if r.partition != admin.AnyPartition {
		record.Partition = r.partition
	}
	if r.tombstones && len(record.Value) == 0 {
		record.Value = nil
	}
	record.Headers = append(record.Headers, r.headers...)
}

// Produce returns the command that writes records.
func Produce(p cli.Process) *cobra.Command {
	c := newCommand(p, "produce TOPIC [FILE...]", "write lines, JSON Lines or files to a topic")
	c.Long = `Writes each line of the files, or of standard input, as a record, and waits until all are
acknowledged. Blank lines are left out. Files are checked to their end before anything is written.

With --json each line is an object with a value, and optionally a key, headers, a partition
and a timestamp, as "minnow consume --json" prints them.

With --encode each value is JSON, which is encoded with an Avro, Protobuf or JSON schema from
the schema registry.`
	c.Example = `echo hello | minnow produce greetings --create
echo 'alice:{"total":12}' | minnow produce orders --key-separator :
echo '{"key":"bob","value":{"total":7},"headers":{"source":"web"}}' | minnow produce orders --json
echo '{"customer":"alice","total":12}' | minnow produce invoices --encode`
	c.completeArguments((*admin.Client).TopicNames)
	flags, r := c.Flags(), recordOptions{}
	flags.Lookup("json").Usage = "read JSON Lines, and print the result as JSON"
	flags.StringVarP(&r.format.KeySeparator, "key-separator", "K", "", "each line is a key, `TEXT` and a value; \\t is a tab")
	flags.BoolVar(&r.format.Whole, "whole", false, "write each file as one record, byte for byte")
	key := flags.StringP("key", "k", "", "give every record this `KEY`")
	headers := flags.StringArrayP("header", "H", nil, "add a header to every record, as `KEY=VALUE`; repeatable")
	flags.Int32VarP(&r.partition, "partition", "p", 0, "write to partition `N` (default: by the key, as the Java client)")
	flags.BoolVar(&r.tombstones, "tombstones", false, "write an empty value as null, which deletes its key")
	codec := flags.StringP("compression", "z", "none", "compress with `CODEC`: gzip, snappy, lz4 or zstd")
	create := flags.Bool("create", false, "create the topic if it does not exist")
	allowExpired := flags.Bool("allow-expired", false, "write records whose timestamps are already past the topic's retention")
	encoding := c.encodeFlags()
	c.completeFlag("compression", oneOf(slices.Sorted(maps.Keys(codecs()))...))

	var inputs []input
	c.check(func(args []string) (err error) {
		if _, known := codecs()[*codec]; !known {
			return fmt.Errorf("--compression is %q, but must be none, gzip, snappy, lz4 or zstd", *codec)
		}
		if err := c.completeRecordOptions(&r, *key, *headers); err != nil {
			return err
		}
		if err := encoding.check(); err != nil {
			return err
		}
		inputs, err = findInputs(p, args[1:])
		return err
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) (err error) {
		if r.encoder, err = encoding.encoder(ctx, client, args[0]); err != nil {
			return err
		}
		producer, err := openProducer(ctx, client, args[0], *create, kgo.ProducerBatchCompression(codecs()[*codec]))
		if err != nil {
			return err
		}
		defer producer.Close()
		producer.AllowsExpired = *allowExpired
		if len(args) == 1 && cli.IsTerminal(p.Stdin) {
			c.note("Each line that you type becomes a record of %s. End with Ctrl-D.", args[0])
		}
		result, err := newUpload(p, producer, r).run(ctx, inputs)
		if err != nil {
			return err
		}
		result.Topic = args[0]
		return c.output.Print(result, func(w io.Writer) {
			printLine(w, "Wrote %s (%s) to %s.", wording.Count(result.Records, "record"), cli.Bytes(result.Bytes), result.Topic)
		})
	})
}

func (c command) completeRecordOptions(r *recordOptions, key string, headers []string) error {
	flags := c.Flags()
	r.format.JSON, r.format.KeySeparator = c.output.JSON, unescape(r.format.KeySeparator)
	if flags.Changed("key-separator") && (r.format.KeySeparator == "" || strings.ContainsAny(r.format.KeySeparator, "\r\n")) {
		return errors.New("--key-separator can be neither empty nor a line end")
	}
	if flags.Changed("key") {
		r.key = append([]byte{}, key...)
	}
	if !flags.Changed("partition") {
		r.partition = admin.AnyPartition
	} else if r.partition < 0 {
		return fmt.Errorf("--partition is %d, but cannot be negative", r.partition)
	}
	for _, header := range headers {
		name, value, found := strings.Cut(header, "=")
		if !found {
			return fmt.Errorf("--header takes KEY=VALUE, not %q", header)
		}
		r.headers = append(r.headers, kgo.RecordHeader{Key: name, Value: append([]byte{}, value...)})
	}
	if err := c.exclusive("json", "key-separator", "whole"); err != nil {
		return err
	}
	return c.exclusive("key", "key-separator")
}

// openProducer creates a missing topic only if create is set. It never relies on automatic topic
// creation, which would turn a typo into a topic that nobody reads.
func openProducer(ctx context.Context, client *admin.Client, topic string, create bool, options ...kgo.Opt) (*admin.Producer, error) {
	producer, err := client.NewProducer(ctx, topic, options...)
	switch {
	case admin.KindOf(err) != admin.NotFound:
		return producer, err
	case !create:
		return nil, fmt.Errorf("%w (--create makes it)", err)
	}
	if _, err := client.CreateTopic(ctx, admin.NewTopic{Name: topic}); err != nil && admin.KindOf(err) != admin.Conflict {
		return nil, err
	}
	return client.NewProducer(ctx, topic, options...)
}

// input is a file or a stream.
type input struct {
	name string
	// bytes is the size of a file that can be read twice, and -1 for a stream.
	bytes int64
	open  func() (io.ReadCloser, error)
}

func findInputs(p cli.Process, paths []string) (inputs []input, err error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	for _, path := range paths {
		if path == "-" {
			inputs = append(inputs, standardInput(p))
			continue
		}
		info, err := os.Stat(path)
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("cannot read the file %q: %w", path, pathError.Err)
		} else if err != nil {
			return nil, err
		} else if info.IsDir() {
			return nil, fmt.Errorf("%q is a directory: name the files in it", path)
		}
		found := input{name: path, bytes: -1, open: func() (io.ReadCloser, error) { return os.Open(path) }}
		if info.Mode().IsRegular() {
			found.bytes = info.Size()
		}
		inputs = append(inputs, found)
	}
	return inputs, nil
}

// standardInput returns the input for standard input. If the shell has redirected it from a file,
// it can be read twice like any other file.
func standardInput(p cli.Process) input {
	found := input{name: "standard input", bytes: -1, open: func() (io.ReadCloser, error) { return io.NopCloser(p.Stdin), nil }}
	file, isFile := p.Stdin.(*os.File)
	if !isFile {
		return found
	}
	info, statErr := file.Stat()
	start, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr == nil && seekErr == nil && info.Mode().IsRegular() {
		found.bytes = info.Size() - start
		found.open = func() (io.ReadCloser, error) {
			_, err := file.Seek(start, io.SeekStart)
			return io.NopCloser(file), err
		}
	}
	return found
}
