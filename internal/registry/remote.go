package registry

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Remote is the Backend for a schema registry at a URL. It may be Minnow's or another.
type Remote struct {
	urls          []*url.URL
	authorization string
	maxReplyBytes int
	client        *http.Client
}

// NewRemote returns a Backend that tries each URL of a comma-separated list until one answers. A URL
// may have a user and a password. authorization is the value of the Authorization header, and may be
// empty.
func NewRemote(urls, authorization string, security *tls.Config, timeout time.Duration, limits Limits) (*Remote, error) {
	r := &Remote{authorization: authorization, maxReplyBytes: max(limits.ListingBytes, limits.BodyBytes())}
	for text := range strings.SplitSeq(urls, ",") {
		parsed, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.RawQuery+parsed.Fragment != "" {
			// The URL is not quoted, since it may hold a password.
			return nil, errors.New("the URL of a schema registry must have the form http://HOST:PORT or https://HOST:PORT")
		}
		r.urls = append(r.urls, parsed)
	}
	r.client = &http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: security, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return r, nil
}

// Close closes the idle connections.
func (r *Remote) Close() { r.client.CloseIdleConnections() }

// Do implements Backend.
func (r *Remote) Do(ctx context.Context, request Request) Response {
	var failure error
	for _, base := range r.urls {
		response, err := r.send(ctx, base, request)
		if err == nil {
			return response
		}
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		failure = Errorf(TimedOut, "the schema registry at %s does not answer (%v)", base.Host, err)
	}
	return ErrorResponse(failure)
}

func (r *Remote) send(ctx context.Context, base *url.URL, request Request) (Response, error) {
	sent, err := http.NewRequestWithContext(ctx, request.Method, base.String()+request.Path, bytes.NewReader(request.Body))
	if err != nil {
		return Response{}, err
	}
	sent.URL.RawQuery = request.Query
	sent.Header.Set("Accept", MediaType+", application/json")
	sent.Header.Set("Content-Type", MediaType)
	if r.authorization != "" && base.User == nil {
		sent.Header.Set("Authorization", r.authorization)
	}
	received, err := r.client.Do(sent)
	if err != nil {
		return Response{}, err
	}
	defer received.Body.Close()
	body, err := io.ReadAll(io.LimitReader(received.Body, int64(r.maxReplyBytes)+1))
	response := Response{Status: received.StatusCode, Body: body}
	switch {
	case err != nil:
		return Response{}, err
	case len(body) > r.maxReplyBytes:
		return ErrorResponse(Errorf(Unprocessable, "the reply of the schema registry at %s has more than %d bytes", base.Host, r.maxReplyBytes)), nil
	case response.Status == http.StatusUnauthorized:
		return ErrorResponse(Errorf(http.StatusUnauthorized, "the schema registry at %s needs a login, or refused the one that was given", base.Host)), nil
	case response.Status < http.StatusMultipleChoices || CodeOf(response.Err()) >= http.StatusBadRequest:
		return response, nil
	}
	return ErrorResponse(Errorf(StoreFailed, "the schema registry at %s answered with status %d", base.Host, response.Status)), nil
}
