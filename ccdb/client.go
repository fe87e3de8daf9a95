package ccdb

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// Defaults of a [Config].
const (
	defaultPatience   = 5 * time.Minute
	DefaultTimeout    = 30 * time.Second
	DefaultMaxBytes   = 2 << 30
	defaultCacheBytes = 16 << 30
)

// Config is how a client works. The zero value is usable.
type Config struct {
	// CacheDir keeps bodies for all processes that name it. If it is empty, none is kept.
	CacheDir string
	// CacheBytes is the size above which the bodies that were used longest ago are removed.
	CacheBytes int64
	// MaxBytes is the size of the largest body that is accepted.
	MaxBytes int64
	// Patience is how long a call retries. If it is negative, there is one attempt.
	Patience time.Duration
	// Timeout ends an attempt in which no byte has moved for so long.
	Timeout time.Duration
	// OnWait is told why a call takes long: after each failed attempt, and every few seconds while a
	// server is silent. It is called during that call, but perhaps from another goroutine.
	OnWait func(why error)

	// Token and the client certificate go only to the servers that Open was given.
	Token string
	// CertFile and KeyFile hold a client certificate as PEM. KeyFile may be empty if CertFile has both.
	CertFile, KeyFile string
	// CAFile holds authorities to trust besides the system's.
	CAFile string
}

// Client reads from a list of servers and snapshot folders. It is safe for concurrent use.
type Client struct {
	config  Config
	sources []*source
	// Only named has the client certificate.
	named, foreign *http.Transport
	cache          *cache
}

// source is a server or a snapshot folder.
type source struct {
	name string
	url  *url.URL // nil for a folder
	// silentAt is when the server last let an attempt time out, in Unix seconds.
	silentAt atomic.Int64
}

// Open returns a client of base, which is a URL, a folder, file://FOLDER, or a list of these
// split by "," or ";" and tried in order. It contacts nobody.
func Open(base string, config Config) (*Client, error) {
	config.Patience, config.Timeout = cmp.Or(config.Patience, defaultPatience), cmp.Or(config.Timeout, DefaultTimeout)
	config.MaxBytes = cmp.Or(config.MaxBytes, DefaultMaxBytes)
	if regexp.MustCompile(`://[^/]*@`).MatchString(base) {
		return nil, errors.New("a CCDB address must not hold a user or password, since it goes into logs and files; use a token or a certificate")
	}
	c := &Client{config: config}
	names := strings.FieldsFunc(base, func(r rune) bool { return r == ',' || r == ';' })
	if info, err := os.Stat(base); err == nil && info.IsDir() {
		names = []string{base}
	}
	for _, name := range names {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		source, err := parseSource(name)
		if err != nil {
			return nil, err
		}
		c.sources = append(c.sources, source)
	}
	if len(c.sources) == 0 {
		return nil, errors.New("no CCDB server or snapshot folder is named")
	}
	if config.CacheDir != "" {
		c.cache = &cache{dir: config.CacheDir, maxBytes: cmp.Or(config.CacheBytes, defaultCacheBytes)}
	}
	return c, c.makeTransports()
}

func parseSource(name string) (*source, error) {
	scheme, rest, isURL := strings.Cut(name, "://")
	if !isURL {
		return openFolder(name)
	}
	if strings.EqualFold(scheme, "file") {
		return openFolder(rest)
	}
	address, err := url.Parse(strings.TrimRight(name, "/"))
	if err != nil {
		return nil, fmt.Errorf("CCDB address: %w", err)
	}
	if address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || strings.ContainsAny(name, "?#") {
		return nil, fmt.Errorf("CCDB address %q is not of the form http[s]://HOST[:PORT][/PREFIX]", name)
	}
	return &source{name: address.String(), url: address}, nil
}

func openFolder(dir string) (*source, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("%q is neither a snapshot folder nor a URL that starts with http:// or https://: %w", dir, errors.Unwrap(err))
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; name the folder that holds PATH/%s", dir, snapshotName)
	}
	if _, err := os.Stat(filepath.Join(dir, protocol.StoreIndex)); err == nil {
		return nil, fmt.Errorf(`%s is the store of a server, not a snapshot; start "ccdb serve" on it and name its URL`, dir)
	}
	return &source{name: filepath.Clean(dir)}, nil
}

func (c *Client) makeTransports() error {
	c.foreign = &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{}, DisableCompression: true,
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20, ExpectContinueTimeout: time.Second,
	}
	if c.config.CAFile != "" {
		authorities, err := os.ReadFile(c.config.CAFile)
		if err != nil {
			return err
		}
		pool, err := x509.SystemCertPool()
		if err != nil {
			return err
		}
		if !pool.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("%s holds no certificate in PEM form", c.config.CAFile)
		}
		c.foreign.TLSClientConfig.RootCAs = pool
	}
	c.named = c.foreign.Clone()
	if c.config.CertFile != "" || c.config.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.config.CertFile, cmp.Or(c.config.KeyFile, c.config.CertFile))
		if err != nil {
			return fmt.Errorf("client certificate %q: %w", c.config.CertFile, err)
		}
		c.named.TLSClientConfig.Certificates = []tls.Certificate{certificate}
	}
	return nil
}

// String lists the client's servers and folders.
func (c *Client) String() string {
	names := make([]string, len(c.sources))
	for i, source := range c.sources {
		names[i] = source.name
	}
	return strings.Join(names, ",")
}

// Close closes idle connections.
func (c *Client) Close() {
	c.named.CloseIdleConnections()
	c.foreign.CloseIdleConnections()
}

// inOrder returns the sources as given, but for those that timed out in the last minute, which come last.
func (c *Client) inOrder() []*source {
	now := time.Now().Unix()
	rank := func(s *source) int {
		if now-s.silentAt.Load() < 60 {
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(c.sources), func(a, b *source) int { return rank(a) - rank(b) })
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

func (c *Client) isNamed(address *url.URL) bool {
	return slices.ContainsFunc(c.sources, func(s *source) bool { return s.url != nil && sameOrigin(s.url, address) })
}
