package transport

import (
	"encoding/binary"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
)

// piece is what a sender keeps of one call. Its buffers lie in the pool.
type piece struct {
	identity dpl.Identity
	number   uint32
	values   []dpl.Data
	body     body
	memory   int64
	release  func(dpl.Fate)
	// readers counts the transfers under way.
	readers sync.WaitGroup
}

// shelf has the pieces that can be fetched.
type shelf struct {
	lock   sync.Mutex
	pieces map[assign.Key]*piece
}

func (s *shelf) put(key assign.Key, p *piece) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.pieces[key] = p
}

// remove takes the chosen pieces off. Their readers may still be at work.
func (s *shelf) remove(keys ...assign.Key) (removed []*piece) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, key := range keys {
		if p := s.pieces[key]; p != nil {
			removed = append(removed, p)
			delete(s.pieces, key)
		}
	}
	return removed
}

// request asks for a range of a piece's body. Asking again does no harm.
type request struct{ Key, Offset, Size uint64 }

const requestBytes = 24

func (r request) encode() []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, r) // its size is fixed
	return encoded
}

// read calls send with the range that is asked for, or with nothing if the shelf does not have all of it.
func (s *shelf) read(encoded []byte, send func(body) error) error {
	var r request
	if _, err := binary.Decode(encoded, binary.LittleEndian, &r); err != nil {
		return send(nil)
	}
	s.lock.Lock()
	p := s.pieces[assign.Key(r.Key)]
	if p != nil {
		p.readers.Add(1)
		defer p.readers.Done()
	}
	s.lock.Unlock()
	if p == nil || r.Offset > uint64(p.body.size()) || r.Size > uint64(p.body.size())-r.Offset {
		return send(nil)
	}
	return send(p.body.cut(int64(r.Offset), int64(r.Size)))
}

// serveNATS answers requests for chunks.
func (s *shelf) serveNATS(conn *nats.Conn, subject string) error {
	var joined []byte
	_, err := conn.Subscribe(subject, func(message *nats.Msg) {
		// An answer that is lost is asked for again.
		_ = s.read(message.Data, func(chunk body) error {
			if len(chunk) == 1 {
				return message.Respond(chunk[0])
			}
			if joined = joined[:0]; chunk.size() <= conn.MaxPayload() {
				for _, buffer := range chunk {
					joined = append(joined, buffer...)
				}
			}
			return message.Respond(joined)
		})
	})
	return err
}
