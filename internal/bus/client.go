package bus

import (
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/internal/wire"
)

// Client is a device's end of a link.
type Client struct {
	conn     *nats.Conn
	subject  string
	sendLock sync.Mutex
	stream   wire.Stream
}

// Join connects through inherited pipes. It calls handle for one message at a time,
// and broken if a message or the connection is lost.
func Join(pipes Pipes, link int, handle func(*wire.Down), broken func(error)) (*Client, error) {
	conn, err := connect(pipeConn{pipes}, broken)
	if err != nil {
		return nil, err
	}
	client := &Client{conn: conn, subject: upPrefix + strconv.Itoa(link)}
	// The server reads the subscription before anything that is sent later, so no answer can miss it.
	_, err = conn.Subscribe(downPrefix+strconv.Itoa(link), func(message *nats.Msg) {
		down := &wire.Down{}
		if err := client.stream.Decode(message.Data, down); err != nil {
			broken(err)
			return
		}
		handle(down)
	})
	return client, err
}

// Send publishes a message to the supervisor.
func (c *Client) Send(message *wire.Up) error {
	c.sendLock.Lock()
	defer c.sendLock.Unlock()
	data, err := c.stream.Encode(message)
	if err != nil {
		return err
	}
	return c.conn.Publish(c.subject, data)
}
