package transport

import (
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
)

// version changes whenever programs built before and after could misunderstand each other.
const version = 1

// packet is a NATS message between a hub and a peer. Its reply subject says who sent it.
// Even an empty one is a sign of life.
type packet struct {
	Version int `cbor:"1,keyasint"`
	// To is the hub that a peer has joined, if it has.
	To string `cbor:"2,keyasint,omitempty"`
	// First is the number of the first item, and Received how many have come the other way.
	First    uint64            `cbor:"3,keyasint,omitempty"`
	Items    []cbor.RawMessage `cbor:"4,keyasint,omitempty"`
	Received uint64            `cbor:"5,keyasint,omitempty"`
	// Refusal ends a peer.
	Refusal string `cbor:"6,keyasint,omitempty"`
}

var decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode() // file names are bytes

func encode(value any) []byte {
	data, err := cbor.Marshal(value)
	if err != nil {
		panic(err) // all messages are plain structs
	}
	return data
}

func decodePacket(data []byte) (p packet, err error) {
	if err := decoder.Unmarshal(data, &p); err != nil {
		return p, fmt.Errorf("a malformed message: %w", err)
	}
	if p.Version != version {
		return p, fmt.Errorf("a message of protocol version %d instead of %d; run one release of Driftline on all nodes", p.Version, version)
	}
	return p, nil
}

// stream delivers items once and in order, though NATS loses packets when a server dies or
// a connection is reopened. Items are numbered, and repeated until they are acknowledged.
type stream struct {
	// pending has the items from number acknowledged on, of which the first sent have gone out.
	pending      []cbor.RawMessage
	acknowledged uint64
	sent         int
	// stale says that nothing was acknowledged since the last beat.
	stale    bool
	received uint64
}

func (s *stream) add(item any) { s.pending = append(s.pending, encode(item)) }

func (s *stream) hasUnsent() bool { return s.sent < len(s.pending) }

// beat makes the items due again that have waited for a whole beat.
func (s *stream) beat() {
	if s.stale {
		s.sent = 0
	}
	s.stale = s.sent > 0
}

// packetBytes is what items are packed up to.
const packetBytes = 256 << 10

// next returns a packet with the first items that are due, or without any.
func (s *stream) next() packet {
	first := s.sent
	for size := 0; s.hasUnsent() && (size == 0 || size+len(s.pending[s.sent]) <= packetBytes); s.sent++ {
		size += len(s.pending[s.sent])
	}
	return packet{Version: version, First: s.acknowledged + uint64(first), Items: s.pending[first:s.sent], Received: s.received}
}

// take returns the items of a packet that are next in order.
func (s *stream) take(p *packet) []cbor.RawMessage {
	if n := p.Received - s.acknowledged; p.Received > s.acknowledged && n <= uint64(len(s.pending)) {
		clear(s.pending[:n])
		s.pending, s.acknowledged, s.sent, s.stale = s.pending[n:], p.Received, max(0, s.sent-int(n)), false
	}
	if p.First > s.received || s.received-p.First >= uint64(len(p.Items)) {
		return nil
	}
	items := p.Items[s.received-p.First:]
	s.received += uint64(len(items))
	return items
}

// publish sends a packet. It reports only an error that repeating cannot mend.
func (s *session) publish(to, from string, p packet) error {
	data := encode(p)
	if err := s.conn.PublishRequest(to, from, data); errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("a message of %d bytes is over the NATS servers' max_payload", len(data))
	}
	return nil
}
