// Package natsconn connects to the user's NATS servers, or starts a private one in their place.
package natsconn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/textlines"
)

// Options say where the servers are and how to log in. They serve as a device's options and as a
// command's flags. Secrets stay in files, so options may be shown and recorded.
type Options struct {
	URL   string `option:"nats" flag:"nats" name:"nats" placeholder:"URL,..." help:"The NATS servers, such as nats://host:4222 or tls://host:4222, separated by commas."`
	Creds string `option:"nats-creds" flag:"nats-creds" name:"nats-creds" placeholder:"FILE" help:"A file with the NATS login: a .creds file, an NKey seed, a token, or USER:PASSWORD."`
	CA    string `option:"nats-ca" flag:"nats-ca" name:"nats-ca" placeholder:"FILE" help:"Require TLS, and trust the certificates in this file."`
	Cert  string `option:"nats-cert" flag:"nats-cert" name:"nats-cert" placeholder:"FILE" help:"The TLS certificate to show to the NATS servers."`
	Key   string `option:"nats-key" flag:"nats-key" name:"nats-key" placeholder:"FILE" help:"Its key, unless that is in the same file."`
}

// Args returns the flags that give another process these options.
func (o Options) Args() (args []string) {
	for _, flag := range [][2]string{{"nats", o.URL}, {"nats-creds", o.Creds}, {"nats-ca", o.CA}, {"nats-cert", o.Cert}, {"nats-key", o.Key}} {
		if flag[1] != "" {
			args = append(args, "--"+flag[0]+"="+flag[1])
		}
	}
	return args
}

// MakePathsAbsolute keeps the files valid for a process with another working folder.
func (o *Options) MakePathsAbsolute() (err error) {
	for _, path := range []*string{&o.Creds, &o.CA, &o.Cert, &o.Key} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// Check refuses options that cannot work, without reading a file or contacting a server.
func (o Options) Check() error {
	switch {
	case strings.TrimSpace(o.URL) == "":
		return errors.New("no NATS server is named: give --nats URL")
	case strings.Contains(o.URL, "@"):
		return errors.New("--nats has a login in its URL, where other users and the output files would show it; put it in a file, and give --nats-creds FILE")
	case o.Key != "" && o.Cert == "":
		return errors.New("--nats-key needs --nats-cert")
	}
	for server := range strings.SplitSeq(o.URL, ",") {
		parsed, err := url.Parse(strings.TrimSpace(server))
		if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"nats", "tls"}, parsed.Scheme) {
			return fmt.Errorf("--nats: %.80q is not a URL such as nats://host:4222 or tls://host:4222", server)
		}
	}
	return nil
}

// Connect logs in under a name that the servers' monitoring shows. It contacts only the servers
// that were named, and reconnects to them for ever unless further options say otherwise.
func (o Options) Connect(name string, further ...nats.Option) (*nats.Conn, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name(name), nats.IgnoreDiscoveredServers(), nats.Timeout(10 * time.Second),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(5 * time.Second),
	}
	if o.Creds != "" {
		login, err := readLogin(o.Creds)
		if err != nil {
			return nil, fmt.Errorf("--nats-creds: %w", err)
		}
		options = append(options, login)
	}
	if o.CA != "" {
		options = append(options, nats.RootCAs(o.CA))
	}
	if o.Key == "" {
		o.Key = o.Cert
	}
	if o.Cert != "" {
		options = append(options, nats.ClientCert(o.Cert, o.Key))
	}
	conn, err := nats.Connect(o.URL, append(options, further...)...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", o.URL, err)
	}
	return conn, nil
}

const (
	maxLoginBytes = 64 << 10
	seedLength    = 58
)

// readLogin tells the kinds of login apart by their form. Its errors never quote the file.
func readLogin(path string) (nats.Option, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxLoginBytes))
	if err != nil {
		return nil, err
	}
	if bytes.Contains(content, []byte("BEGIN NATS USER JWT")) {
		return nats.UserCredentials(path), nil
	}
	var lines []string
	for scanner := textlines.NewScanner(bytes.NewReader(content)); scanner.Scan(); {
		if line := strings.TrimSpace(scanner.Text()); line != "" {
			lines = append(lines, line)
		}
	}
	if slices.ContainsFunc(lines, func(line string) bool { return len(line) == seedLength && strings.HasPrefix(line, "SU") }) {
		return nats.NkeyOptionFromSeed(path)
	}
	if len(lines) != 1 {
		return nil, fmt.Errorf("%s is no .creds file or NKey seed, so it must have one line: a token, or USER:PASSWORD", path)
	}
	if user, password, found := strings.Cut(lines[0], ":"); found {
		return nats.UserInfo(user, password), nil
	}
	return nats.Token(lines[0]), nil
}
