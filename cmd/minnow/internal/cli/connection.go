package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/internal/security/clientconf"
	"github.com/minnow/minnow/protocol"
)

// The environment variables that can replace connection flags.
const (
	bootstrapVariable    = "MINNOW_BOOTSTRAP"
	clientConfigVariable = "MINNOW_CLIENT_CONFIG"
	userVariable         = "MINNOW_CLIENT_USER"
	passwordVariable     = "MINNOW_CLIENT_PASSWORD"
	// commonVariable is read by many Kafka applications, and set by `minnow run`.
	commonVariable = "KAFKA_BOOTSTRAP_SERVERS"
)

const (
	defaultBootstrap = "localhost:9092"
	defaultPort      = "9092"
	minTimeout       = 100 * time.Millisecond
	maxTimeout       = 15 * time.Minute
	// completionTimeout keeps a shell from hanging on the Tab key.
	completionTimeout = time.Second
)

// URLVariable names the environment variable with the address of a broker's HTTP endpoint.
const URLVariable = "MINNOW_URL"

// IsClientVariable reports whether an environment variable belongs to the client commands, and so
// must not be read as a broker setting.
func IsClientVariable(name string) bool {
	return slices.Contains([]string{bootstrapVariable, clientConfigVariable, userVariable, passwordVariable}, name)
}

// Connection holds the flags with which a command connects to a cluster.
type Connection struct {
	process Process
	flags   *pflag.FlagSet

	bootstrap, clientConfig     string
	assignments                 []string
	tls                         bool
	authority, certificate, key string
	user, mechanism             string
	timeout                     time.Duration
}

// NewConnection gives a command the flags for a cluster's address, TLS and login.
func NewConnection(command *cobra.Command, p Process) *Connection {
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	c := &Connection{process: p, flags: flags}
	flags.SortFlags = false
	flags.StringVarP(&c.bootstrap, "bootstrap", "b", "", "connect to `HOST:PORT`, or one of several with commas between (default "+defaultBootstrap+")")
	flags.StringVarP(&c.user, "user", "u", "", "log in as `NAME[:PASSWORD]`; without a password, ask for it or take "+passwordVariable)
	flags.StringVar(&c.mechanism, "mechanism", "", "log in by `NAME`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
	flags.BoolVar(&c.tls, "tls", false, "use TLS, trusting the system's authorities")
	flags.StringVar(&c.authority, "tls-ca", "", "use TLS, trusting the authorities in `FILE`")
	flags.StringVar(&c.certificate, "tls-cert", "", "use TLS, and show the certificate in `FILE`")
	flags.StringVar(&c.key, "tls-key", "", "the certificate's key is in a `FILE` of its own")
	flags.StringVar(&c.clientConfig, "client-config", "", "read the address, TLS and login from `FILE`, a Kafka client.properties")
	flags.StringArrayVarP(&c.assignments, "client-property", "X", nil, "set one such property, as `KEY=VALUE`; repeatable")
	c.timeout = admin.DefaultTimeout
	flags.Var((*Duration)(&c.timeout), "timeout", "wait at most `DURATION` for each answer")
	// These hidden aliases are the names in Kafka's scripts.
	flags.StringVar(&c.bootstrap, "bootstrap-server", "", "")
	flags.StringVar(&c.clientConfig, "command-config", "", "")
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Annotations, flag.Hidden = map[string][]string{sectionAnnotation: {"Connection"}}, flag.Usage == ""
	})
	command.Flags().AddFlagSet(flags)
	return c
}

// Timeout returns the value of --timeout.
func (c *Connection) Timeout() time.Duration { return c.timeout }

// Run returns a RunE for a command. It connects, calls work, and passes any error through Advise.
func (c *Connection) Run(work func(ctx context.Context, client *admin.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := c.Open(command.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		if err := client.Ping(command.Context()); err != nil {
			return Advise(err)
		}
		return Advise(work(command.Context(), client, args))
	}
}

// Complete returns a completion function that offers names from the cluster.
func (c *Connection) Complete(names func(*admin.Client, context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		c.process.Stdin, c.timeout = nil, completionTimeout // Nobody can be asked for a password here.
		var offered []string
		if client, err := c.Open(ctx); err == nil {
			defer client.Close()
			offered, _ = names(client, ctx) // A shell has nowhere to show an error.
		}
		// The completions are processed by a shell script, so leave out any name that needs
		// quoting.
		return slices.DeleteFunc(offered, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) || wording.ShellQuote(name) != name
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// Open returns a client, which connects on first use. Flags override the environment, and the
// environment overrides the properties file.
func (c *Connection) Open(ctx context.Context) (*admin.Client, error) {
	options, err := c.options(ctx)
	if errors.Is(err, context.Canceled) {
		return nil, err
	} else if err != nil {
		return nil, WithExitCode(ExitUsage, err)
	}
	client, err := admin.New(options...)
	return client, Advise(err)
}

func (c *Connection) options(ctx context.Context) ([]kgo.Opt, error) {
	if c.timeout < minTimeout || c.timeout > maxTimeout {
		return nil, fmt.Errorf("--timeout is %v, but must be from %v to %v", c.timeout, minTimeout, maxTimeout)
	}
	// An unset shell variable, as in --bootstrap "$PROD", must not send the command to the default
	// cluster.
	for _, name := range []string{"bootstrap", "bootstrap-server", "client-config", "command-config", "user", "tls-ca", "tls-cert"} {
		if flag := c.flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty", name)
		}
	}
	properties, err := c.properties()
	if err != nil {
		return nil, err
	}
	seeds, err := parseBootstrap(cmp.Or(c.bootstrap, properties[clientconf.BootstrapServers], c.process.Getenv(commonVariable), defaultBootstrap))
	if err != nil {
		return nil, err
	}
	if err := c.addSecurity(ctx, properties); err != nil {
		return nil, err
	}
	security, err := clientconf.Parse(properties, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return append(security.Options(),
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(properties[clientconf.ClientID], protocol.CommandClientID)),
		kgo.RetryTimeout(c.timeout),
		kgo.RequestRetries(math.MaxInt32), // Retry until the timeout ends.
		kgo.RequestTimeoutOverhead(max(c.timeout, time.Second)),
		// If one bootstrap address drops packets, there must be time left to try the next.
		kgo.DialTimeout(c.timeout/time.Duration(min(len(seeds)+1, 4))),
	), nil
}

func (c *Connection) properties() (properties map[string]string, err error) {
	properties = make(map[string]string)
	if path := cmp.Or(c.clientConfig, c.process.Getenv(clientConfigVariable)); path != "" {
		properties, err = clientconf.ReadProperties(path)
		if err != nil {
			return nil, err
		}
	}
	// A file that is named on the command line overrides the environment, as a flag does.
	if address := c.process.Getenv(bootstrapVariable); address != "" && (c.clientConfig == "" || properties[clientconf.BootstrapServers] == "") {
		properties[clientconf.BootstrapServers] = address
	}
	for _, assignment := range c.assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			// Print only the key, since the rest may be a password.
			return nil, fmt.Errorf("-X takes KEY=VALUE, but no = follows %q", assignment[:strings.IndexAny(assignment+" ", ": ")])
		}
		if !clientconf.IsSecurityProperty(name) && name != clientconf.BootstrapServers && name != clientconf.ClientID {
			return nil, fmt.Errorf("-X %s would have no effect: only bootstrap.servers, client.id and the security properties do", name)
		}
		properties[name] = value
	}
	return properties, nil
}

// addSecurity applies the security flags on top of the properties. A flag can turn TLS or a login
// on, but never off.
func (c *Connection) addSecurity(ctx context.Context, properties map[string]string) (err error) {
	user, password, _ := strings.Cut(cmp.Or(c.user, c.process.Getenv(userVariable)), ":")
	password = cmp.Or(password, c.process.Getenv(passwordVariable))
	if user != "" && password == "" {
		if !IsTerminal(c.process.Stdin) {
			return fmt.Errorf("the user %q needs a password: set %s, or pass --user NAME:PASSWORD", user, passwordVariable)
		}
		password, err = ReadPassword(ctx, c.process, fmt.Sprintf("Password of %s: ", user))
		if err != nil {
			return err
		}
	}
	if user == "" && properties[clientconf.Username] == "" {
		password = "" // Without a user, the password variable was meant for another command.
	}
	for name, value := range map[string]string{
		clientconf.Username: user, clientconf.Password: password, clientconf.Mechanism: c.mechanism,
		clientconf.AuthorityFile: c.authority, clientconf.CertificateFile: c.certificate, clientconf.KeyFile: c.key,
	} {
		if value != "" {
			properties[name] = value
		}
	}
	return clientconf.Require(properties, c.tls || c.authority+c.certificate+c.key != "", user+c.mechanism != "")
}

// parseBootstrap parses a comma-separated list of addresses. It also accepts a listener name before
// an address, as in PLAINTEXT://localhost:9092, which Testcontainers prints.
func parseBootstrap(list string) (seeds []string, err error) {
	for entry := range strings.SplitSeq(list, ",") {
		address := strings.TrimSpace(entry)
		if scheme, rest, found := strings.Cut(address, "://"); found && !strings.HasPrefix(strings.ToLower(scheme), "http") {
			address = rest
		}
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(address)
		number, notNumber := strconv.ParseUint(port, 10, 16)
		if _, hostIsNumber := strconv.Atoi(host); err != nil || notNumber != nil || number == 0 || hostIsNumber == nil || strings.TrimSpace(entry) == "" {
			return nil, fmt.Errorf("the bootstrap address %q is not HOST:PORT", entry)
		}
		seeds = append(seeds, net.JoinHostPort(cmp.Or(host, "localhost"), port))
	}
	return seeds, nil
}
