package natsconn

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
)

func fileWith(tb testing.TB, content []byte) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEmbeddedServerDemandsItsToken(t *testing.T) {
	s := must(Embed(t.TempDir()))
	defer s.Close()
	if mode := must(os.Stat(s.Creds)).Mode(); mode != 0o600 || !strings.HasPrefix(s.URL, "nats://127.0.0.1:") {
		t.Errorf("it is at %s, and its token has the mode %v", s.URL, mode)
	}
	if _, err := (Options{URL: s.URL}).Connect("stranger"); err == nil {
		t.Error("it let a client in without the token")
	}
	conn := must(s.Connect("test"))
	defer conn.Close()
	must(must(jetstream.New(conn)).CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "state"}))
}

func TestLogins(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate of 127.0.0.1
	web.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey))})
	user := must(nkeys.CreateUser())
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, AuthTimeout: 60, TLSTimeout: 60,
		Users: []*server.User{{Username: "shift", Password: "se:cret"}}, Nkeys: []*server.NkeyUser{{Nkey: must(user.PublicKey())}},
		TLSConfig: &tls.Config{Certificates: web.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert},
	}))
	s.Start()
	defer s.Shutdown()
	s.ReadyForConnections(time.Minute)
	trusting := Options{URL: s.ClientURL(), CA: fileWith(t, certificate), Cert: fileWith(t, append(certificate, key...))}
	for login, accepted := range map[string]bool{
		"\ufeff shift:se:cret \r\n\r\n": true, string(must(user.Seed())) + "\n": true, "shift:wrong-secret": false, "secret\nsecret": false, "": false,
	} {
		trusting.Creds = fileWith(t, []byte(login))
		conn, err := trusting.Connect("test")
		if conn.Close(); (err == nil) != accepted || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", login, err)
		}
	}
	trusting.Creds, trusting.CA = fileWith(t, []byte("shift:se:cret")), ""
	if _, err := trusting.Connect("test"); err == nil {
		t.Error("a server with an unknown certificate was trusted")
	}
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{"", "nats://user:secret@host", "nats://a,secret@b", "host:4222", "http://host", "nats://a,"} {
		if err := (Options{URL: url}).Check(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func FuzzLogin(f *testing.F) {
	f.Add([]byte("user:password\r\n"))
	f.Add([]byte("-----BEGIN NATS USER JWT-----"))
	f.Fuzz(func(t *testing.T, content []byte) {
		if login, err := readLogin(fileWith(t, content)); (login == nil) == (err == nil) {
			t.Fatalf("a login and an error, or neither: %v", err)
		}
	})
}
