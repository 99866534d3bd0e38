package datacmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/security/clientconf"
)

const (
	defaultURL = "http://localhost:8092"
	// downloadIdleTimeout is how long a broker may send nothing.
	downloadIdleTimeout = 2 * time.Minute
	maxRefusalBytes     = 64 << 10
)

// download has the flags with which backup reaches a broker's HTTP endpoint.
type download struct {
	process                     cli.Process
	url, user, tokenFile        string
	authority, certificate, key string
}

func newDownload(command *cobra.Command, p cli.Process) *download {
	d, flags := &download{process: p}, command.Flags()
	flags.StringVar(&d.url, "url", "", "the broker serves HTTP at `URL` (default "+cli.URLVariable+", or "+defaultURL+")")
	flags.StringVarP(&d.user, "user", "u", "", "log in as `NAME[:PASSWORD]`; without a password, ask for it or take MINNOW_CLIENT_PASSWORD")
	flags.StringVar(&d.tokenFile, "token-file", "", "log in with the bearer token in `FILE`")
	flags.StringVar(&d.authority, "tls-ca", "", "trust the authorities in `FILE`")
	flags.StringVar(&d.certificate, "tls-cert", "", "show the certificate in `FILE`")
	flags.StringVar(&d.key, "tls-key", "", "the certificate's key is in a `FILE` of its own")
	return d
}

// open returns an archive as it arrives.
func (d *download) open(ctx context.Context, metadataOnly bool) (io.ReadCloser, error) {
	request, transport, err := d.prepare(ctx, metadataOnly)
	if err != nil {
		return nil, cli.WithExitCode(cli.ExitUsage, err)
	}
	address := request.URL.Host
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(downloadIdleTimeout, func() { cancel(fmt.Errorf("nothing came for %v", downloadIdleTimeout)) })
	finish := func() {
		watchdog.Stop()
		cancel(nil)
	}
	// A transport follows no redirect, so the login goes to the named host alone.
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		finish()
		return nil, cli.WithExitCode(cli.ExitUnavailable, fmt.Errorf("cannot reach Minnow's HTTP endpoint at %s (%w): "+
			"pass its --url, or --data-dir for a broker that is stopped", address, err))
	}
	if response.StatusCode != http.StatusOK {
		defer finish()
		defer response.Body.Close()
		return nil, refusalOf(address, response)
	}
	return readCloser{watchedReader{response.Body, watchdog}, func() {
		finish()
		response.Body.Close()
	}}, nil
}

func (d *download) prepare(ctx context.Context, metadataOnly bool) (*http.Request, *http.Transport, error) {
	properties := make(map[string]string)
	for name, path := range map[string]string{clientconf.AuthorityFile: d.authority, clientconf.CertificateFile: d.certificate, clientconf.KeyFile: d.key} {
		if path != "" {
			properties[name] = path
		}
	}
	security, err := clientconf.Parse(properties, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, nil, err
	}
	text := cmp.Or(d.url, d.process.Getenv(cli.URLVariable), strings.TrimPrefix(defaultURL, "http://"))
	if !strings.Contains(text, "://") {
		text = map[bool]string{false: "http://", true: "https://"}[security.TLS != nil] + text
	}
	base, err := url.Parse(text)
	switch {
	case err != nil || base.Host == "" || base.User != nil || base.Scheme != "http" && base.Scheme != "https":
		// It is not quoted, since it may hold a password.
		return nil, nil, errors.New("--url takes http://HOST:PORT or https://HOST:PORT, and a login goes in --user")
	case security.TLS != nil && base.Scheme == "http":
		return nil, nil, errors.New("the --tls flags need a URL that begins with https://")
	}
	target := base.JoinPath(backup.Path)
	target.RawQuery = "metadataOnly=" + strconv.FormatBool(metadataOnly)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err == nil {
		err = d.logIn(ctx, request)
	}
	return request, &http.Transport{TLSClientConfig: security.TLS, DisableKeepAlives: true}, err
}

func (d *download) logIn(ctx context.Context, request *http.Request) (err error) {
	if d.tokenFile != "" {
		const maxTokenBytes = 1 << 20
		token, err := textfile.Read(d.tokenFile, maxTokenBytes)
		if err != nil {
			return fmt.Errorf("cannot read the token file %q: %w", d.tokenFile, err)
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		return nil
	}
	user, password, _ := strings.Cut(cmp.Or(d.user, d.process.Getenv("MINNOW_CLIENT_USER")), ":")
	if user == "" {
		return nil
	}
	password = cmp.Or(password, d.process.Getenv("MINNOW_CLIENT_PASSWORD"))
	if password == "" {
		if !cli.IsTerminal(d.process.Stdin) {
			return fmt.Errorf("the user %q needs a password: set MINNOW_CLIENT_PASSWORD, or pass --user NAME:PASSWORD", user)
		}
		password, err = cli.ReadPassword(ctx, d.process, fmt.Sprintf("Password of %s: ", user))
	}
	request.SetBasicAuth(user, password)
	return err
}

func refusalOf(address string, response *http.Response) error {
	var body struct {
		Error struct{ Message string }
	}
	// If the body is not Minnow's JSON, the HTTP status is reported instead.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(&body)
	err := fmt.Errorf("%s gave no backup: %s", address, cmp.Or(body.Error.Message, response.Status))
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return cli.WithExitCode(cli.ExitDenied, fmt.Errorf("%w: log in with --user, --token-file or --tls-cert", err))
	case http.StatusForbidden:
		return cli.WithExitCode(cli.ExitDenied, err)
	case http.StatusServiceUnavailable:
		return cli.WithExitCode(cli.ExitUnavailable, err)
	}
	return err
}

// watchedReader runs the idle timer only during a read, so a slow destination does not trigger it.
type watchedReader struct {
	body     io.Reader
	watchdog *time.Timer
}

func (r watchedReader) Read(data []byte) (int, error) {
	r.watchdog.Reset(downloadIdleTimeout)
	defer r.watchdog.Stop()
	n, err := r.body.Read(data)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		// The archive's last entry may say why it ends here.
		err = io.EOF
	case err != nil && !errors.Is(err, io.EOF):
		err = fmt.Errorf("the backup was cut off: %w", err)
	}
	return n, err
}
