package wire

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// MaxBytes limits one message.
const MaxBytes = 8 << 20

var decoder, _ = cbor.DecOptions{
	ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	MaxArrayElements:  MaxBytes,
	UTF8:              cbor.UTF8DecodeInvalid, // file names are bytes
}.DecMode()

// Message is a *Down or an *Up.
type Message interface{ header() *Header }

func (h *Header) header() *Header { return h }

// Stream numbers the messages of one connection, since NATS may lose some in silence.
type Stream struct {
	sent, received uint64
}

// Encode gives the message the next number.
func (s *Stream) Encode(message Message) ([]byte, error) {
	message.header().Sequence = s.sent + 1
	data, err := cbor.Marshal(message)
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d", len(data), MaxBytes)
	}
	s.sent++
	return data, nil
}

// Decode refuses a message that is malformed or not the next one. It may run beside Encode.
func (s *Stream) Decode(data []byte, message Message) error {
	if err := decoder.Unmarshal(data, message); err != nil {
		return fmt.Errorf("malformed message: %w", err)
	}
	if sequence := message.header().Sequence; sequence != s.received+1 {
		return fmt.Errorf("message %d arrived where %d was due", sequence, s.received+1)
	}
	s.received++
	return nil
}
