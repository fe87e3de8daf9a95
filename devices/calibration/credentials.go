package calibration

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/driftline-dpl/driftline/ccdb"
)

// credentials are options of the populator and flags of the commands.
type credentials struct {
	TokenFile string `option:"token-file" flag:"ccdb-token-file" name:"ccdb-token-file" placeholder:"FILE" help:"A file with the token that the server wants for writing."`
	Cert      string `option:"cert" flag:"ccdb-cert" name:"ccdb-cert" placeholder:"FILE" help:"A client certificate, as PEM."`
	Key       string `option:"key" flag:"ccdb-key" name:"ccdb-key" placeholder:"FILE" help:"Its key, if that is in a file of its own."`
	CA        string `option:"ca" flag:"ccdb-ca" name:"ccdb-ca" placeholder:"FILE" help:"Authorities to trust besides the system's, as PEM."`
}

// addTo returns the configuration with the credentials.
func (c *credentials) addTo(config ccdb.Config) (_ ccdb.Config, err error) {
	config.CertFile, config.KeyFile, config.CAFile = c.Cert, c.Key, c.CA
	if c.TokenFile != "" {
		config.Token, err = readToken(c.TokenFile)
	}
	return config, err
}

func (c *credentials) open(base string, config ccdb.Config) (*ccdb.Client, error) {
	config, err := c.addTo(config)
	if err != nil {
		return nil, err
	}
	return ccdb.Open(base, config)
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	const maxBytes = 16 << 10
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxBytes), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" || len(text) == maxBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s holds no token, which is one word of printable ASCII, under 16 KiB", path)
	}
	return token, nil
}
