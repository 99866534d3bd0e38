package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/clientconf"
)

// IdleTimeout is when an unused connection is closed. That is before a NAT or a firewall
// would forget it, so the link needs no keep-alive traffic.
const IdleTimeout = 3 * time.Minute

// ErrStalled means that a request got no response in time, although its connection stayed open.
var ErrStalled = errors.New("the link is stalled")

// ReadSecurity reads the TLS and SASL settings in a client properties file. An empty path
// means plaintext. Call it for each new client, so that credentials can be corrected or
// rotated while the broker runs.
func ReadSecurity(path string, logger *slog.Logger) (clientconf.Security, error) {
	if path == "" {
		return clientconf.Security{}, nil
	}
	properties, err := clientconf.ReadProperties(path)
	if err != nil {
		return clientconf.Security{}, err
	}
	return clientconf.Parse(properties, logger)
}

// NewClient returns a client whose connections go over the link. It is meant for single
// requests that are sent with [Request], and causes no traffic in the background.
func (l *Link) NewClient(bootstrapServers []string, security clientconf.Security, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(bootstrapServers...),
		kgo.SASL(security.SASL...),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			return l.connect(ctx, network, address, security.TLS)
		}),
		// kgo retries only requests that any broker can answer, each time with another broker.
		kgo.RequestRetries(len(bootstrapServers)),
		kgo.ConnIdleTimeout(IdleTimeout),
		kgo.MetadataMaxAge(time.Hour),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

// Request sends one request. If no response arrives within timeout, its error matches [ErrStalled].
func Request[Response kmsg.Response](ctx context.Context, timeout time.Duration, to kmsg.Requestor, request kmsg.Request) (Response, error) {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := to.Request(bounded, request)
	if err != nil && ctx.Err() == nil && (bounded.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded)) {
		err = fmt.Errorf("%w: a %s request got no answer in %s", ErrStalled, kmsg.NameForKey(request.Key()), timeout)
	}
	typed, _ := response.(Response)
	return typed, err
}

// IsMissingAPI reports whether a request failed because the remote cluster lacks its API.
func IsMissingAPI(err error) bool {
	return err != nil && strings.Contains(err.Error(), "broker is too old") // kgo does not export this error.
}

// IsNetworkError reports whether a request failed because its connection could not be opened, or ended.
func IsNetworkError(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
