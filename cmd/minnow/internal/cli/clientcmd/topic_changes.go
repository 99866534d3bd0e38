package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/units"
	"github.com/minnow/minnow/internal/platform/wording"
)

// creation is the result for one topic of `topic create`.
type creation struct {
	admin.CreatedTopic
	// Existed is only ever true with --if-not-exists.
	Existed bool `json:"existed"`
}

func topicCreate(p cli.Process) *cobra.Command {
	c := newCommand(p, "create TOPIC...", "create topics")
	c.Example = "minnow topic create orders --partitions 6 --config retention.ms=7d"
	var wanted admin.NewTopic
	c.Flags().Int32VarP(&wanted.PartitionCount, "partitions", "p", 0, "make `N` partitions (default: the broker's)")
	c.Flags().Int16VarP(&wanted.ReplicationFactor, "replicas", "r", 0, "keep `N` replicas of each (default: the broker's)")
	configs := c.Flags().StringArrayP("config", "c", nil, "set a config, as `KEY=VALUE`; repeatable")
	ifNotExists := c.Flags().Bool("if-not-exists", false, "leave a topic that exists as it is")
	dryRun := c.dryRunFlag()
	c.check(func([]string) (err error) {
		wanted.DryRun = *dryRun
		wanted.Configs, err = parseConfigs(*configs)
		return errors.Join(err, c.positive("partitions", wanted.PartitionCount), c.positive("replicas", int32(wanted.ReplicationFactor)))
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		names := distinct(args)
		if len(names) > 1 && !wanted.DryRun {
			validation := wanted
			validation.DryRun = true
			if _, err := createTopics(ctx, client, validation, names, *ifNotExists); err != nil {
				return err
			}
		}
		results, err := createTopics(ctx, client, wanted, names, *ifNotExists)
		if err != nil {
			return err
		}
		for _, result := range results {
			if result.Warning != "" {
				fmt.Fprintf(p.Stderr, "warning: %s\n", cli.Safe(result.Warning))
			}
		}
		return c.output.Print(results, func(w io.Writer) {
			for _, result := range results {
				opening := "Created topic %s with"
				if result.Existed {
					opening = "Topic %s exists already, with"
				} else if wanted.DryRun {
					opening = "This would create topic %s with"
				}
				printLine(w, opening+" %s and %s.", result.Name, wording.Count(result.PartitionCount, "partition"), wording.Count(int(result.ReplicationFactor), "replica"))
				if !result.Existed {
					writeDurationsAndSizes(w, wanted.Configs)
				}
			}
		})
	})
}

// writeDurationsAndSizes shows how the durations and sizes among the configs were understood.
func writeDurationsAndSizes(w io.Writer, configs map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if described := describeConfig(name, configs[name]); described != configs[name] {
			printLine(w, "  %s is %s.", name, described)
		}
	}
}

// describeConfig adds the meaning to a duration or size, as in "86400000 (1 day)".
func describeConfig(name, value string) string {
	if meaning := units.DescribeConfig(name, value); meaning != "" {
		return fmt.Sprintf("%s (%s)", value, meaning)
	}
	return value
}

// parseConfigs reads the values of --config, and converts durations and sizes to numbers.
func parseConfigs(given []string) (map[string]string, error) {
	configs, err := assignments("config", given)
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if configs[name], err = units.ParseConfig(name, configs[name]); err != nil {
			break
		}
	}
	return configs, err
}

// tinyRetention returns an assignment such as retention.ms=7, whose number is so small
// that its unit was probably forgotten. It returns "" if there is none.
func tinyRetention(given []string) string {
	index := slices.IndexFunc(given, regexp.MustCompile(`^retention\.(ms|bytes)=[1-9]\d{0,2}$`).MatchString)
	if index < 0 {
		return ""
	}
	return given[index]
}

func createTopics(ctx context.Context, client *admin.Client, wanted admin.NewTopic, names []string, ifNotExists bool) (results []creation, err error) {
	var made []string
	for _, wanted.Name = range names {
		created, err := client.CreateTopic(ctx, wanted)
		existed := ifNotExists && admin.KindOf(err) == admin.Conflict
		if existed {
			var topic admin.TopicDetail
			topic, err = client.DescribeTopic(ctx, wanted.Name)
			created = admin.CreatedTopic{Name: topic.Name, PartitionCount: int32(topic.PartitionCount), ReplicationFactor: int16(topic.ReplicationFactor)}
		}
		if err != nil {
			return nil, afterPartialWork(err, "created", made)
		}
		results = append(results, creation{created, existed})
		if !existed && !wanted.DryRun {
			made = append(made, wanted.Name)
		}
	}
	return results, nil
}

// positive returns an error if a flag was given a count below 1.
func (c command) positive(flag string, count int32) error {
	if c.Flags().Changed(flag) && count < 1 {
		return fmt.Errorf("--%s is %d, but must be at least 1", flag, count)
	}
	return nil
}

// alteration is the result of `topic alter`.
type alteration struct {
	Name           string             `json:"name"`
	PartitionCount int32              `json:"partitionCount"`
	Configs        map[string]*string `json:"configs"`
}

func topicAlter(p cli.Process) *cobra.Command {
	c := newCommand(p, "alter TOPIC", "change a topic's configs, or add partitions")
	c.Long = `Changes the configs that are named, and no others. Adding partitions cannot be undone,
and sends keys to other partitions than before, so it asks first if the topic has records.`
	c.Example = "minnow topic alter orders --config cleanup.policy=compact --unset retention.ms"
	c.completeArguments((*admin.Client).TopicNames)
	wanted := admin.TopicChange{Configs: make(map[string]*string)}
	c.Flags().Int32VarP(&wanted.PartitionCount, "partitions", "p", 0, "raise the number of partitions to `N`")
	configs := c.Flags().StringArrayP("config", "c", nil, "set a config, as `KEY=VALUE`; repeatable")
	unset := c.Flags().StringArray("unset", nil, "return the config `KEY` to its default; repeatable")
	dryRun := c.dryRunFlag()
	confirmation := cli.NewConfirmation(c.Command, p)
	c.check(func([]string) error {
		values, err := parseConfigs(*configs)
		for name, value := range values {
			wanted.Configs[name] = &value
		}
		for _, name := range *unset {
			if wanted.Configs[name] != nil {
				return fmt.Errorf("%s is both set and unset", name)
			}
			wanted.Configs[name] = nil
		}
		if err == nil && len(wanted.Configs) == 0 && !c.Flags().Changed("partitions") {
			return errors.New("topic alter needs --config, --unset or --partitions")
		}
		return errors.Join(err, c.positive("partitions", wanted.PartitionCount))
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		topic, err := client.DescribeTopic(ctx, args[0])
		if err != nil {
			return err
		}
		validation := wanted
		validation.DryRun = true
		if err := client.AlterTopic(ctx, topic.Name, validation); err != nil {
			return err
		}
		action, count := fmt.Sprintf("change topic %q", topic.Name), max(wanted.PartitionCount, int32(topic.PartitionCount))
		hasRecords := topic.Records == nil || *topic.Records > 0
		name, value, isTiny := strings.Cut(tinyRetention(*configs), "=")
		switch {
		case hasRecords && int(count) > topic.PartitionCount:
			action = fmt.Sprintf("give topic %q %d partitions for good, and send its keys to other partitions than before", topic.Name, count)
		case hasRecords && isTiny && cli.IsTerminal(p.Stdin):
			action = fmt.Sprintf("keep only %s of topic %q, since %s=%s has no unit", units.DescribeConfig(name, value), topic.Name, name, value)
		default:
			confirmation.Given = true
		}
		wanted.TopicID, wanted.ExpectedConfigs = topic.ID, make(map[string]*string)
		for _, config := range topic.Configs {
			if _, isChanged := wanted.Configs[config.Name]; isChanged && !confirmation.Given {
				wanted.ExpectedConfigs[config.Name] = config.Value
			}
		}
		return c.confirmAndApply(ctx, confirmation, change{
			action: action, dryRun: *dryRun, result: alteration{topic.Name, count, wanted.Configs}, outcome: "Changed topic " + topic.Name + ".",
			show:  func(w io.Writer) { writeAlteration(w, topic, wanted) },
			apply: func() error { return client.AlterTopic(ctx, topic.Name, wanted) },
		})
	})
}

func writeAlteration(w io.Writer, topic admin.TopicDetail, wanted admin.TopicChange) {
	table := cli.NewTable(w, "SETTING", "FROM", "TO")
	if wanted.PartitionCount > 0 {
		table.Row("partitions", topic.PartitionCount, wanted.PartitionCount)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Configs)) {
		from, to := "", "(default)"
		if index := slices.IndexFunc(topic.Configs, func(config admin.Config) bool { return config.Name == name }); index >= 0 && topic.Configs[index].Value != nil {
			from = describeConfig(name, *topic.Configs[index].Value)
		}
		if wanted.Configs[name] != nil {
			to = describeConfig(name, *wanted.Configs[name])
		}
		table.Row(name, from, to)
	}
	table.Flush()
}

func topicTruncate(p cli.Process) *cobra.Command {
	c := newCommand(p, "truncate TOPIC", "delete a topic's oldest records, or all of them")
	c.Long = "Deletes the records before a position. The topic and its offsets stay.\n\n" + positionHelp
	c.Example = "minnow topic truncate orders --before 7d"
	c.completeArguments((*admin.Client).TopicNames)
	var wanted admin.Truncation
	c.positionFlag(&wanted.Before, "before", "delete what is before `POSITION`; latest empties the topic")
	c.Flags().Int32SliceVarP(&wanted.Partitions, "partition", "p", nil, "only in partition `N`; repeatable")
	dryRun := c.dryRunFlag()
	confirmation := cli.NewConfirmation(c.Command, p)
	c.check(func([]string) error {
		if wanted.Before == "" {
			return errors.New("topic truncate needs --before POSITION: latest deletes every record")
		}
		return nil
	})
	return c.run(func(ctx context.Context, client *admin.Client, args []string) error {
		topic, err := client.DescribeTopic(ctx, args[0])
		if err != nil {
			return err
		}
		wanted.TopicID, wanted.DryRun = topic.ID, true
		changes, err := client.TruncateTopic(ctx, args[0], wanted)
		if err != nil {
			return err
		}
		// Delete up to the previewed offsets only, so that records which arrive during the prompt
		// stay.
		starts := make(map[int32]int64)
		for _, change := range changes {
			starts[change.Partition] = change.To
		}
		records := describeRecords(client.CountDeleted(ctx, changes))
		return c.confirmAndApply(ctx, confirmation, change{
			action: fmt.Sprintf("delete %s of topic %q", records, args[0]),
			dryRun: *dryRun, result: changes, outcome: "Deleted " + records + ".",
			show: func(w io.Writer) { writeOffsetChanges(w, changes) },
			apply: func() error {
				_, err := client.TruncateTopic(ctx, args[0], admin.Truncation{Before: admin.PositionOf(starts), TopicID: topic.ID})
				return err
			},
		})
	})
}

func describeRecords(count *int64, atMost bool) string {
	switch {
	case count == nil:
		return "an unknown number of records"
	case atMost:
		return "at most " + wording.Count(*count, "record")
	}
	return wording.Count(*count, "record")
}

func topicDelete(p cli.Process) *cobra.Command {
	return deleteCommand(p, "delete topics with their records", deletable{
		noun: "topic", names: (*admin.Client).TopicNames,
		plan: func(ctx context.Context, client *admin.Client, name string, willAsk bool) (plannedDeletion, error) {
			topic, err := client.DescribeTopic(ctx, name)
			if err != nil {
				return plannedDeletion{}, err
			}
			expected := admin.ExpectedTopic{TopicID: topic.ID}
			if willAsk { // With --yes no count is shown, and a topic that is being written to can be deleted.
				expected.Records = topic.Records
			}
			return plannedDeletion{
				loss:  " with " + describeRecords(topic.Records, topic.RecordsAtMost),
				apply: func() error { return client.DeleteTopic(ctx, name, expected) },
			}, topic.CheckNotInternal()
		},
	})
}
