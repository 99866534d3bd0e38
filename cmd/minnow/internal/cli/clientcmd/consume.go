package clientcmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/internal/registry/schema"
)

// Consume returns the command that reads records.
func Consume(p cli.Process) *cobra.Command {
	c := newCommand(p, "consume TOPIC", "print a topic's records")
	c.Long = `Prints the value of each record on a line, one partition after another, and stops at the
end that the topic had when the command began. A pipe or a file gets the exact bytes, and
a terminal gets escapes for whatever is not plain text.

At a terminal, or with --decode, a key or value that names an Avro, Protobuf or JSON schema is
printed as JSON. One that cannot be decoded is printed as bytes, with the reason on standard error.

` + positionHelp
	c.Example = `minnow consume orders --from -10 --long
minnow consume orders --from 15m --search alice --json
minnow consume orders --from latest --follow
minnow consume invoices --decode | jq .total`
	c.completeArguments((*admin.Client).TopicNames)
	var stream admin.ConsumeOptions
	flags, printer := c.Flags(), recordPrinter{out: bufio.NewWriterSize(p.Stdout, 64<<10), terminal: cli.IsTerminal(p.Stdout)}
	flags.Lookup("json").Usage = "print each record as a line of JSON"
	flags.BoolVarP(&printer.long, "long", "l", false, "also print the partition, offset, time, key and headers")
	flags.StringVarP(&printer.separator, "key-separator", "K", "", "print each key and `TEXT` before the value; \\t is a tab")
	flags.BoolVar(&printer.raw, "raw", false, "print no line end after a value")
	c.positionFlag(&stream.From, "from", "begin at `POSITION` (default earliest)")
	c.positionFlag(&stream.Until, "until", "stop before `POSITION`")
	flags.BoolVarP(&stream.Follow, "follow", "f", false, "wait for new records until interrupted")
	flags.Int64VarP(&stream.Limit, "limit", "n", 0, "stop after `N` records")
	flags.Int32SliceVarP(&stream.Partitions, "partition", "p", nil, "read only partition `N`; repeatable")
	flags.StringVarP(&stream.Search, "search", "s", "", "print only records with `TEXT` in the key, value or headers, in any case")
	flags.StringVarP(&stream.Group, "group", "g", "", "resume from the offsets of `GROUP`, and commit what is printed")
	flags.BoolVar(&stream.Uncommitted, "uncommitted", false, "include open and aborted transactions")
	decoding := c.decodeFlags()
	c.completeFlag("group", c.connection.Complete((*admin.Client).GroupNames))
	c.check(func([]string) error {
		printer.json, printer.separator = c.output.JSON, unescape(printer.separator)
		if flags.Changed("limit") && stream.Limit < 1 {
			return fmt.Errorf("--limit is %d, but must be at least 1", stream.Limit)
		}
		if flags.Changed("group") && stream.Group == "" {
			return errors.New("--group is empty")
		}
		return errors.Join(c.exclusive("json", "long", "key-separator", "raw"), c.exclusive("follow", "until"), decoding.check(printer.terminal && !printer.raw))
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		done, err := decoding.registry.use(client)
		if err != nil {
			return err
		}
		defer done()
		stream.Decoder = decoding.decoder(ctx, client, args[0])
		printer.decoder, printer.note = stream.Decoder, c.note
		progress := cli.NewProgress(p)
		defer progress.Done()
		stream.Topic = args[0]
		stream.Progress = func(passed, total int64) {
			// Show no progress in a pipeline, where the last program may be using the terminal.
			if printer.terminal || cli.IsFile(p.Stdout) {
				progress.Update("Read %d of %d offsets (%.0f%%)", passed, total, 100*float64(passed)/float64(total))
			}
		}
		if stream.Follow && printer.terminal {
			stream.Started = func() { c.note("Following %s. End with Ctrl-C.", stream.Topic) }
		}
		reading, err := client.Consume(ctx, stream, func(records []*kgo.Record) error {
			if printer.terminal {
				progress.Done()
			}
			return printer.print(records)
		})
		progress.Done()
		if reading.Held > 0 {
			c.note("An open transaction holds back the last %s: see minnow transaction list, or pass --uncommitted.", wording.Count(reading.Held, "offset"))
		} else if err == nil && reading.Delivered == 0 && printer.terminal && !stream.Follow {
			c.note("No records. --follow waits for new ones.")
		}
		return err
	})
}

// recordPrinter writes records in one of the forms of `consume`.
type recordPrinter struct {
	out                       *bufio.Writer
	terminal, json, long, raw bool
	separator                 string
	// decoder is nil unless records are decoded.
	decoder *admin.Decoder
	note    func(format string, args ...any)
	// undecoded counts the keys and values that could not be decoded.
	undecoded int
}

// maxDecodingNotes bounds the notes about keys and values that could not be decoded.
const maxDecodingNotes = 20

// decodedOrRaw returns the decoded text of a key or value, or else its bytes.
func (p *recordPrinter) decodedOrRaw(record *kgo.Record, part string, data []byte, decoded *admin.Decoded) []byte {
	if decoded == nil {
		return data
	} else if decoded.Error == "" {
		return []byte(decoded.Text)
	}
	p.undecoded++
	if p.undecoded <= maxDecodingNotes {
		_ = p.out.Flush() // The note must follow the earlier records. The writer keeps any error.
		p.note("The %s at %d:%d is printed as bytes: %s.", part, record.Partition, record.Offset, decoded.Error)
	} else if p.undecoded == maxDecodingNotes+1 {
		p.note("More keys or values cannot be decoded. --decode --json gives the reason for each.")
	}
	return data
}

// withDecoded returns a record whose key and value are decoded where possible. It drops the schema id
// header of a key or value that was decoded.
func (p *recordPrinter) withDecoded(record *kgo.Record) *kgo.Record {
	if p.decoder == nil {
		return record
	}
	shown := *record
	var key *admin.Decoded
	if p.long || p.separator != "" {
		key = p.decoder.Key(record)
	}
	value := p.decoder.Value(record)
	shown.Key, shown.Value = p.decodedOrRaw(record, "key", record.Key, key), p.decodedOrRaw(record, "value", record.Value, value)
	shown.Headers = slices.DeleteFunc(slices.Clone(record.Headers), func(header kgo.RecordHeader) bool {
		return header.Key == schema.KeyHeader && key != nil && key.Error == "" || header.Key == schema.ValueHeader && value != nil && value.Error == ""
	})
	return &shown
}

// print returns only after the records have been written out, so the caller may then commit them.
// The buffered writer keeps the first error until Flush.
func (p *recordPrinter) print(records []*kgo.Record) error {
	for _, record := range records {
		switch {
		case p.json:
			_ = cli.WriteJSON(p.out, p.decoder.RecordOf(record))
		case p.long:
			p.printLong(p.withDecoded(record))
		default:
			record = p.withDecoded(record)
			if p.separator != "" {
				p.printBytes(record.Key)
				_, _ = p.out.WriteString(p.separator)
			}
			p.printBytes(record.Value)
			if !p.raw {
				_ = p.out.WriteByte('\n')
			}
		}
	}
	return p.out.Flush()
}

func (p *recordPrinter) printBytes(data []byte) {
	if p.terminal {
		data = []byte(cli.Safe(string(data)))
	}
	_, _ = p.out.Write(data)
}

// printLong is meant for people, so it always escapes a record to keep it on one line.
func (p *recordPrinter) printLong(record *kgo.Record) {
	show := func(data []byte) string {
		if data == nil {
			return "(null)"
		}
		return string(data)
	}
	fields := []string{fmt.Sprintf("%d:%d", record.Partition, record.Offset), record.Timestamp.UTC().Format("2006-01-02T15:04:05.000Z")}
	if record.Key != nil {
		fields = append(fields, "key="+show(record.Key))
	}
	for _, header := range record.Headers {
		fields = append(fields, "["+header.Key+"="+show(header.Value)+"]")
	}
	printLine(p.out, "%s  %s", strings.Join(fields, "  "), show(record.Value))
}
