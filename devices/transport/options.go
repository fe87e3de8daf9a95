package transport

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/natsconn"
)

// network has the options of all devices that meet on NATS.
type network struct {
	NATS     natsconn.Options
	Farm     string        `option:"farm" flag:"farm" default:"default" help:"The farm's name, which keeps it apart from others on the same NATS servers."`
	Channel  string        `option:"channel" help:"The name under which senders and their destination meet. By default timeframes, or data for sender and receiver."`
	Node     string        `option:"node" flag:"node" help:"This node's name in the farm. By default the host's."`
	Timeout  time.Duration `option:"peer-timeout" flag:"peer-timeout" default:"10s" help:"Silence after which another node counts as dead."`
	Patience time.Duration `option:"patience" flag:"patience" default:"45s" help:"How long to wait for other nodes to join."`
}

// bulk is the option of the devices between which data moves.
type bulk struct {
	Mode string `option:"bulk" flag:"bulk" default:"nats" enum:"nats,direct" help:"How data moves: through NATS, or if both ends say direct, over unencrypted TCP."`
}

func (b bulk) direct() bool { return b.Mode == "direct" }

// The default channels.
const (
	timeframesChannel = "timeframes"
	dataChannel       = "data"
)

// checkName keeps a name from meaning anything in a subject, a path or a list.
func checkName(option, name, punctuation string) error {
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9` + punctuation + `]{0,99}$`).MatchString(name) {
		return fmt.Errorf("option %s: %.120q is no name; use up to 100 letters, digits and signs out of %q", option, name, punctuation)
	}
	return nil
}

// The signs allowed in names of nodes, and in those that become part of subjects.
const (
	nodeSigns    = "._-"
	subjectSigns = "_-"
)

// settle fills in the defaults, and checks the options.
func (n *network) settle(channel string) error {
	host, _ := os.Hostname() // without one, the name is refused below
	n.Node, n.Channel = cmp.Or(n.Node, host), cmp.Or(n.Channel, channel)
	if n.Timeout < 100*time.Millisecond || n.Patience <= 0 {
		return errors.New("option peer-timeout must be at least 100ms, and patience above 0")
	}
	return cmp.Or(n.NATS.Check(), checkName("farm", n.Farm, subjectSigns), checkName("channel", n.Channel, subjectSigns), checkName("node", n.Node, nodeSigns))
}

// session is a device's connection during one run.
type session struct {
	*network
	conn *nats.Conn
	// prefix starts the subjects of this channel and run.
	prefix string
	// closed is closed with the connection.
	closed chan struct{}
}

func (n *network) connect(run *dpl.Run, options ...nats.Option) (s *session, err error) {
	s = &session{network: n, prefix: fmt.Sprintf("driftline.data.%s.%s.%d.", n.Farm, n.Channel, run.Number), closed: make(chan struct{})}
	s.conn, err = n.NATS.Connect("driftline "+n.Node+" "+n.Channel, append(options,
		nats.ReconnectBufSize(-1), // all that matters is repeated
		nats.PingInterval(n.Timeout/4), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(n.Timeout/2), nats.Timeout(max(n.Timeout/4, 2*time.Second)),
		nats.ClosedHandler(func(*nats.Conn) { close(s.closed) }))...)
	return s, err
}

// newSubject returns one that nobody else has.
func (s *session) newSubject() string { return s.prefix + rand.Text()[:16] }

// owns reports whether a subject that a peer has named is of this channel and run.
func (s *session) owns(subject string) bool {
	rest, found := strings.CutPrefix(subject, s.prefix)
	return found && !strings.ContainsAny(rest, ".*> \t\r\n")
}

func (s *session) hubSubject() string { return s.prefix + "hub" }

// beat is the period of signs of life and of repeats.
func (s *session) beat() time.Duration { return s.Timeout / 20 }

func (s *session) lostConnection() error {
	return fmt.Errorf("lost the connection to NATS: %w", cmp.Or(s.conn.LastError(), nats.ErrConnectionClosed))
}
