package calibration

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/bytesize"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
)

const tokenName = "write-token"

type serveCommand struct {
	Dir        string        `required:"" placeholder:"DIR" help:"The folder of the store, or of a proxy's cache."`
	Listen     string        `default:"127.0.0.1:8080" placeholder:"ADDR" help:"HOST:PORT, by default 127.0.0.1:8080. Without a host it is loopback, and port 0 takes any that is free."`
	AllowWrite []network     `placeholder:"CIDR" help:"Let programs at these addresses write without the token."`
	TokenFile  string        `placeholder:"FILE" help:"A file with the token for writing. By default DIR/write-token, which is made at the first start."`
	MaxSize    bytesize.Size `default:"2GiB" help:"The largest object."`
	Timeout    time.Duration `default:"30s" help:"How long a client may take over its headers, and over each 256 KiB of a body."`
	TLSCert    string        `name:"tls-cert" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this certificate."`
	TLSKey     string        `name:"tls-key" and:"tls" placeholder:"FILE" help:"Its key."`

	Upstream    string        `group:"Proxy" placeholder:"URL" help:"Be a caching proxy of this server, or list of servers."`
	MaxAge      time.Duration `group:"Proxy" default:"0s" help:"Repeat an answer for this long without asking the upstream whether it still holds."`
	CacheSize   bytesize.Size `group:"Proxy" default:"16GiB" help:"The bound on the cache."`
	credentials `embed:"" group:"Proxy"`
}

func (c *serveCommand) Run() error { return runCommand(c.run) }

func (c *serveCommand) run(ctx context.Context) (err error) {
	config, err := c.config()
	if err != nil {
		return usage(err)
	}
	listener, address, err := c.listen()
	if err != nil {
		return usage(err)
	}
	defer func() { _ = listener.Close() }()
	role := fmt.Sprintf("a proxy of %s", c.Upstream)
	if c.Upstream == "" {
		if config.Token, err = c.token(); err != nil {
			return usage(err)
		}
		role = "writing needs the token in " + c.TokenFile
		if len(config.AllowWrite) > 0 {
			role += fmt.Sprint(" or an address in ", config.AllowWrite)
		}
	}
	s, err := server.Open(config)
	if err != nil {
		return usage(err)
	}
	fmt.Printf("Serving %s on %s (%s)\n", c.Dir, address, role)
	return errors.Join(s.Serve(ctx, listener), s.Close())
}

func (c *serveCommand) config() (config server.Config, err error) {
	config = server.Config{
		Dir: c.Dir, MaxBytes: int64(c.MaxSize), Timeout: c.Timeout, Upstream: c.Upstream, MaxAge: c.MaxAge,
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	for _, allowed := range c.AllowWrite {
		config.AllowWrite = append(config.AllowWrite, allowed.Prefix)
	}
	switch {
	case c.Timeout <= 0:
		return config, errors.New("--timeout must be above 0")
	case c.Upstream != "" && (c.TokenFile != "" || len(c.AllowWrite) > 0):
		return config, errors.New("a proxy takes no writes, so --token-file and --allow-write are for its upstream's server")
	}
	config.UpstreamConfig, err = c.addTo(ccdb.Config{CacheBytes: int64(c.CacheSize)})
	return config, err
}

func (c *serveCommand) listen() (listener net.Listener, url string, err error) {
	address := strings.TrimSpace(c.Listen)
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
		if !protocol.IsNumber(port) {
			return nil, "", fmt.Errorf("--listen %q has no port", c.Listen)
		}
	}
	if c.TLSCert == "" {
		listener, err = net.Listen("tcp", address)
		url = "http://"
	} else {
		var certificate tls.Certificate
		if certificate, err = tls.LoadX509KeyPair(c.TLSCert, c.TLSKey); err == nil {
			listener, err = tls.Listen("tcp", address, &tls.Config{Certificates: []tls.Certificate{certificate}})
		}
		url = "https://"
	}
	if err != nil {
		return nil, "", err
	}
	return listener, url + listener.Addr().String(), nil
}

// token reads the user's token, or else the store's own, which only its owner can read.
func (c *serveCommand) token() (string, error) {
	if c.TokenFile != "" {
		return readToken(c.TokenFile)
	}
	c.TokenFile = filepath.Join(c.Dir, tokenName)
	if _, err := os.Stat(c.TokenFile); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(c.Dir, 0o777); err != nil {
			return "", err
		}
		if err := renameio.WriteFile(c.TokenFile, []byte(rand.Text()+"\n"), 0o600, renameio.WithTempDir(c.Dir)); err != nil {
			return "", err
		}
	}
	return readToken(c.TokenFile)
}
