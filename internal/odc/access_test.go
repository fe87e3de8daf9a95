package odc

import (
	"crypto/tls"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/driftline-dpl/driftline/internal/odc/odcpb"
	"github.com/driftline-dpl/driftline/internal/tlstest"
)

func TestWhoMayCall(t *testing.T) {
	service := &Service{Log: slog.New(slog.DiscardHandler)}
	ours, theirs := tlstest.New(t), tlstest.New(t)
	for _, access := range []Access{{}, {Cert: ours.File}, {ClientCA: ours.File}, {Allow: []string{"localhost"}}} {
		if _, err := NewServer(service, access); err == nil {
			t.Errorf("%+v is accepted", access)
		}
	}
	showing := func(shown *tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: ours.Pool, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown, nil }})
	}
	plain, byCertificate := insecure.NewCredentials(), Access{Cert: ours.File, ClientCA: ours.File}
	for name, c := range map[string]struct {
		access Access
		caller credentials.TransportCredentials
		want   codes.Code
	}{
		"an allowed network":     {Access{Allow: []string{"10.0.0.1", "127.0.0.0/8"}}, plain, codes.OK},
		"another address":        {Access{Allow: []string{"127.0.0.2", "::1"}}, plain, codes.PermissionDenied},
		"a certificate":          {byCertificate, showing(&ours.Certificate), codes.OK},
		"none":                   {byCertificate, showing(new(tls.Certificate)), codes.PermissionDenied},
		"one of others":          {byCertificate, showing(&theirs.Certificate), codes.Unavailable},
		"no TLS":                 {byCertificate, plain, codes.Unavailable},
		"one that is not wanted": {Access{Cert: ours.File, Allow: []string{"127.0.0.2"}}, showing(&ours.Certificate), codes.PermissionDenied},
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
