package natsconn

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats-server/v2/server"
)

// Server is a NATS server with JetStream inside this process, for a farm or a queue on one machine.
type Server struct {
	// Options lead to it.
	Options
	server *server.Server
}

// Embed starts a server on a free port of the loopback interface. Its streams are kept in dir, and
// so is the token that it demands, in a file that only this user can read.
func Embed(dir string) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	token, tokenFile := rand.Text(), filepath.Join(dir, "token")
	if err := renameio.WriteFile(tokenFile, []byte(token), 0o600, renameio.IgnoreUmask()); err != nil {
		return nil, err
	}
	embedded, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: token, AuthTimeout: time.Minute.Seconds(),
		JetStream: true, StoreDir: dir, SyncAlways: true, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return nil, fmt.Errorf("starting a NATS server: %w", err)
	}
	embedded.Start()
	if !embedded.ReadyForConnections(time.Minute) || !embedded.JetStreamEnabled() {
		embedded.Shutdown()
		return nil, errors.New("a NATS server could not start on the loopback interface with its store in " + dir)
	}
	return &Server{Options{URL: embedded.ClientURL(), Creds: tokenFile}, embedded}, nil
}

// Close ends the server, and leaves its folder.
func (s *Server) Close() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}
