// Package serveflags turns the flags of "minnow serve", the environment and the config file
// into a node's settings. Every command that starts a node or works on its files uses it,
// so the same flags always mean the same node. It has no state.
package serveflags

import "github.com/spf13/pflag"

// New returns the flags that Settings takes.
func New() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.String("listen", "", "listen on `HOST:PORT` (default localhost:9092; port 0 is any)")
	flags.String("advertise", "", "tell clients to use `HOST:PORT` (default: as --listen)")
	flags.String("http", "", "serve the console, API and metrics on `HOST:PORT`, or off (default localhost:8092)")
	flags.String("data-dir", "", "keep data in `DIR` (default ./minnow-data)")
	flags.Bool("ephemeral", false, "throw-away data: never synced, removed on exit")
	flags.String("schema-registry", "", "also serve the schema registry on `HOST:PORT`, such as localhost:8081")
	flags.Bool("test-controls", false, "let tests inject faults and stop brokers over HTTP (default: as --ephemeral)")
	flags.String("durability", "", "`sync|os`: acknowledge once on disk (default), or cached")
	flags.String("profile", "", "`dev|kafka|edge`: a set of defaults (default dev)")
	flags.String("disk-budget", "", "keep the data directory within `SIZE`, such as 2GiB")
	flags.String("memory-limit", "", "work within `SIZE` of memory (default: the cgroup's limit)")
	flags.StringArray("topic", nil, "create `NAME[:PARTITIONS[:REPLICAS]]` if missing; repeatable")
	flags.String("seed", "", "create the topics and records of `FILE`, in YAML or JSON")
	flags.Int("brokers", 1, "run a cluster of `N` brokers, on consecutive ports")
	flags.StringArray("user", nil, "require a login, and allow `NAME:PASSWORD`, or those in @FILE; repeatable")
	flags.String("config", "", "read settings from `FILE`, a Kafka server.properties")
	flags.Bool("kafka-env", false, "also read the KAFKA_* variables of Kafka's container images")
	flags.StringArray("set", nil, "set any broker setting, as `KEY=VALUE`; repeatable")
	return flags
}
