// Package odc serves farms through the gRPC service of Online Device Control.
package odc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// Access says who may call. It has kong's tags.
type Access struct {
	Allow    []string `placeholder:"ADDRESS" help:"Obey callers from this IP address or network, such as 10.1.2.0/24."`
	ClientCA string   `name:"client-ca" placeholder:"FILE" help:"Obey callers with a certificate from an authority in this file."`
	Cert     string   `placeholder:"FILE" help:"The server's TLS certificate, as PEM. Without it the service is not encrypted."`
	Key      string   `placeholder:"FILE" help:"Its key, unless that is in the same file."`
}

// Server is the service behind its access rules.
type Server struct {
	grpc    *grpc.Server
	allowed []netip.Prefix
	log     *slog.Logger
}

// NewServer refuses rules under which no one could call.
func NewServer(service *Service, access Access) (*Server, error) {
	s := &Server{log: service.Log}
	for _, text := range access.Allow {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			prefix, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("--allow %.80q is not an IP address or a network such as 10.1.2.0/24", text)
		}
		s.allowed = append(s.allowed, prefix)
	}
	options := []grpc.ServerOption{grpc.InTapHandle(s.admit)}
	switch {
	case len(s.allowed) == 0 && access.ClientCA == "":
		return nil, errors.New("say who may call: give --allow ADDRESS, or --client-ca FILE with --cert")
	case access.Cert != "":
		config, err := access.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	case access.ClientCA != "" || access.Key != "":
		return nil, errors.New("--client-ca and --key need the server's own --cert")
	}
	s.grpc = grpc.NewServer(options...)
	s.grpc.RegisterService(&grpc.ServiceDesc{ServiceName: "odc.ODC", Methods: service.methods()}, nil)
	return s, nil
}

func (a Access) tlsConfig() (*tls.Config, error) {
	if a.Key == "" {
		a.Key = a.Cert
	}
	certificate, err := tls.LoadX509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, fmt.Errorf("--cert: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if a.ClientCA != "" {
		authorities, err := os.ReadFile(a.ClientCA)
		if err != nil {
			return nil, fmt.Errorf("--client-ca: %w", err)
		}
		if config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven; !config.ClientCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--client-ca: %s has no certificate in PEM form", a.ClientCA)
		}
	}
	return config, nil
}

// admit is asked before a request's body is read.
func (s *Server) admit(ctx context.Context, _ *tap.Info) (context.Context, error) {
	caller, _ := peer.FromContext(ctx)
	if info, secure := caller.AuthInfo.(credentials.TLSInfo); secure && len(info.State.VerifiedChains) > 0 {
		return ctx, nil
	}
	address := caller.Addr.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	if slices.ContainsFunc(s.allowed, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
		return ctx, nil
	}
	s.log.Warn(fmt.Sprintf("refused a call from %s", address))
	return nil, status.Errorf(codes.PermissionDenied, "%s is not an allowed address, and showed no accepted certificate", address)
}

// Serve answers calls on a TCP listener until the context ends. Transitions that are under way go on without it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	if err := s.grpc.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// method makes a handler of a function. Its failures are in its reply, as ODC has them.
func method[Request, Reply any](name string, answer func(context.Context, *Request) Reply) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return answer(ctx, request), nil
	}}
}
