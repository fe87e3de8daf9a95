package ccdb

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

const (
	maxRedirects = 10
	// noticeAfter is how long a server may be silent before OnWait is told.
	noticeAfter = 2 * time.Second
)

var errSilent = errors.New("no answer")

// StatusError is a server's answer that is neither a success nor "not found".
type StatusError struct {
	Code int
	// Text is the start of the answer's body.
	Text string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("answered %d %s: %s", e.Code, http.StatusText(e.Code), e.Text), ": ")
}

// statusError reads the reason from a response. It marks the error as transient if the status says so.
func statusError(response *http.Response) error {
	head, _ := io.ReadAll(io.LimitReader(response.Body, 400))
	err := &StatusError{Code: response.StatusCode}
	if text := strings.Join(strings.Fields(string(head)), " "); protocol.IsText(text) && !strings.HasPrefix(text, "<") {
		err.Text = text
	}
	switch err.Code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return transient{err}
	}
	return err
}

// transient marks an error that another attempt may not meet.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// IsTransient reports whether a call failed for a reason that may pass, such as a server that is down.
func IsTransient(err error) bool { return errors.As(err, new(transient)) }

// retry repeats an attempt while its error is transient, until the client's patience ends.
func retry[T any](ctx context.Context, c *Client, attempt func() (T, error)) (T, error) {
	if c.config.Patience < 0 {
		return attempt()
	}
	start := time.Now()
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 3 * time.Second}
	var last error
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := attempt()
		if err != nil && !IsTransient(err) {
			return result, backoff.Permanent(err)
		}
		if ctx.Err() == nil {
			last = err
		}
		return result, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(c.config.Patience),
		backoff.WithNotify(func(why error, _ time.Duration) { c.tell(why) }))
	switch {
	case err != nil && ctx.Err() != nil && last != nil:
		err = fmt.Errorf("%w while retrying: %w", context.Cause(ctx), last)
	case IsTransient(err):
		err = fmt.Errorf("gave up after %v: %w", time.Since(start).Round(100*time.Millisecond), err)
	}
	return result, err
}

func (c *Client) tell(why error) {
	if c.config.OnWait != nil {
		c.config.OnWait(why)
	}
}

// failures holds the errors of several hosts, and prints as one line.
type failures []error

func (f failures) Error() string   { return strings.ReplaceAll(errors.Join(f...).Error(), "\n", "; ") }
func (f failures) Unwrap() []error { return f }

// exchange makes one request, which follows no redirect, and hands the response to handle.
// Credentials are added only for a server that the user named.
func (c *Client) exchange(request *http.Request, handle func(*http.Response) error) error {
	ctx, cancel := context.WithCancelCause(request.Context())
	defer cancel(nil)
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", "driftline")
	transport := c.foreign
	if c.isNamed(request.URL) {
		transport = c.named
		if c.config.Token != "" {
			request.Header.Set("Authorization", "Bearer "+c.config.Token)
		}
	}
	watch := c.watch(request, cancel)
	defer watch.stop()
	if request.Body != nil {
		request.Body = watchedBody{request.Body, ctx, watch}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return transportError(ctx, err)
	}
	defer func() { _ = response.Body.Close() }()
	response.Body = watchedBody{response.Body, ctx, watch}
	return handle(response)
}

// transportError marks all failures of the network as transient, but for those of a wrong configuration.
func transportError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return transient{context.Cause(ctx)}
	}
	name, _ := errors.AsType[*net.DNSError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	if name != nil && name.IsNotFound || operation != nil && operation.Op == "remote error" ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return err
	}
	return transient{err}
}

// fetch is exchange for a request without a body. It follows redirects that describe no object.
func (c *Client) fetch(ctx context.Context, method, address string, header http.Header, handle func(*http.Response) error) error {
	for range maxRedirects {
		request, err := http.NewRequestWithContext(ctx, method, address, nil)
		if err != nil {
			return err
		}
		request.Header, address = header, ""
		err = c.exchange(request, func(response *http.Response) error {
			replicas := replicasOf(response)
			if !isRedirect(response) || len(replicas) == 0 || method == http.MethodHead && response.Header.Get("Valid-From") != "" {
				return handle(response)
			}
			address = replicas[0]
			return nil
		})
		if address == "" {
			return err
		}
	}
	return fmt.Errorf("more than %d redirects", maxRedirects)
}

func isRedirect(response *http.Response) bool {
	return response.StatusCode/100 == 3 && response.StatusCode != http.StatusNotModified
}

// replicasOf returns the HTTP addresses that a response names. Others, such as alien: and file:, are left out.
func replicasOf(response *http.Response) (replicas []string) {
	for _, location := range append(response.Header.Values("Location"), response.Header.Values("Content-Location")...) {
		if address, err := response.Request.URL.Parse(location); err == nil && (address.Scheme == "http" || address.Scheme == "https") {
			address.User = nil
			replicas = append(replicas, address.String())
		}
	}
	return replicas
}

// watchdog ends a request in which no byte moves.
type watchdog struct {
	start time.Time
	moved atomic.Int64 // when a byte last did, since start
	mutex sync.Mutex
	timer *time.Timer // nil once stopped
}

func (c *Client) watch(request *http.Request, cancel context.CancelCauseFunc) *watchdog {
	w, period := &watchdog{start: time.Now()}, min(noticeAfter, c.config.Timeout/2)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.timer = time.AfterFunc(period, func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.timer == nil {
			return
		}
		age := time.Since(w.start)
		switch silence := age - time.Duration(w.moved.Load()); {
		case silence >= c.config.Timeout:
			cancel(fmt.Errorf("%w for %v", errSilent, c.config.Timeout))
			return
		case silence >= period:
			c.tell(fmt.Errorf("%s: %w for %v", request.URL, errSilent, silence.Round(100*time.Millisecond)))
		default:
			c.tell(fmt.Errorf("%s: still transferring after %v", request.URL, age.Round(100*time.Millisecond)))
		}
		w.timer.Reset(period)
	})
	return w
}

func (w *watchdog) stop() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.timer.Stop()
	w.timer = nil
}

type watchedBody struct {
	io.ReadCloser
	ctx   context.Context
	watch *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.watch.moved.Store(int64(time.Since(b.watch.start)))
	if err != nil && !errors.Is(err, io.EOF) {
		err = transportError(b.ctx, err)
	}
	return n, err
}
