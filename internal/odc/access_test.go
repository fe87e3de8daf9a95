package odc

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
)

// identity is a certificate for 127.0.0.1 that is its own authority.
type identity struct {
	certificate tls.Certificate
	pool        *x509.CertPool
	file        string
}

func newIdentity(t *testing.T) identity {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
	made := identity{must(tls.X509KeyPair(text, text)), x509.NewCertPool(), filepath.Join(t.TempDir(), "pem")}
	if err := os.WriteFile(made.file, text, 0o600); err != nil || !made.pool.AppendCertsFromPEM(text) {
		t.Fatal(err)
	}
	return made
}

func TestWhoMayCall(t *testing.T) {
	service := &Service{Log: slog.New(slog.DiscardHandler)}
	ours, theirs := newIdentity(t), newIdentity(t)
	for _, access := range []Access{{}, {Cert: ours.file}, {ClientCA: ours.file}, {Allow: []string{"localhost"}}} {
		if _, err := NewServer(service, access); err == nil {
			t.Errorf("%+v is accepted", access)
		}
	}
	showing := func(shown *tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: ours.pool, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }})
	}
	plain, byCertificate := insecure.NewCredentials(), Access{Cert: ours.file, ClientCA: ours.file}
	for name, c := range map[string]struct {
		access Access
		caller credentials.TransportCredentials
		want   codes.Code
	}{
		"an allowed network":     {Access{Allow: []string{"10.0.0.1", "127.0.0.0/8"}}, plain, codes.OK},
		"another address":        {Access{Allow: []string{"127.0.0.2", "::1"}}, plain, codes.PermissionDenied},
		"a certificate":          {byCertificate, showing(&ours.certificate), codes.OK},
		"none":                   {byCertificate, showing(new(tls.Certificate)), codes.PermissionDenied},
		"one of others":          {byCertificate, showing(&theirs.certificate), codes.Unavailable},
		"no TLS":                 {byCertificate, plain, codes.Unavailable},
		"one that is not wanted": {Access{Cert: ours.file, Allow: []string{"127.0.0.2"}}, showing(&ours.certificate), codes.PermissionDenied},
	} {
		t.Run(name, func(t *testing.T) {
			server, listener := must(NewServer(service, c.access)), must(net.Listen("tcp", "127.0.0.1:0"))
			go server.Serve(t.Context(), listener) //nolint:errcheck // the call tells
			conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(c.caller)))
			defer conn.Close() //nolint:errcheck // only read
			if err := conn.Invoke(t.Context(), "/odc.ODC/Status", new(odcpb.ListRequest), new(odcpb.PartitionList)); status.Code(err) != c.want {
				t.Errorf("got %v, not %s", err, c.want)
			}
		})
	}
}
