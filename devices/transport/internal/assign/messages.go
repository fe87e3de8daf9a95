package assign

import (
	"fmt"

	"github.com/driftline-dpl/driftline/internal/port"
)

// Key places a piece in its sender's stream, in which keys rise. Pieces of one timeframe have the same key.
type Key uint64

// Report is a message from a sender or a node. One of its fields is set.
type Report struct {
	// Hello is the first report.
	Hello *Hello `cbor:"1,keyasint,omitempty"`
	Offer *Offer `cbor:"2,keyasint,omitempty"`
	// Full says that the sender waits for a release, until its next offer.
	Full    bool     `cbor:"3,keyasint,omitempty"`
	Ask     *Ask     `cbor:"4,keyasint,omitempty"`
	Verdict *Verdict `cbor:"5,keyasint,omitempty"`
	// End says that the sender has no more to offer, or that the node wants no more.
	End bool `cbor:"6,keyasint,omitempty"`
	// Stopping says that the sender's run is being stopped. It may follow End.
	Stopping bool `cbor:"7,keyasint,omitempty"`
}

// Hello introduces a sender or a node.
type Hello struct {
	_      struct{} `cbor:",toarray"`
	Name   string
	IsNode bool
	// Live says that the sender's data cannot wait. Capacity is how many bytes it can hold.
	Live     bool
	Capacity int64
	Access   Access
}

// Access is how a sender's pieces are fetched.
type Access struct {
	_       struct{} `cbor:",toarray"`
	Subject string
	// Address and Token are set if it takes direct connections.
	Address, Token string
}

// Offer announces a piece that the sender keeps until it is released, unless it has Skipped it for lack of room.
type Offer struct {
	_        struct{} `cbor:",toarray"`
	Key      Key
	Identity port.Identity
	Skipped  bool
	Bytes    int64
	// Manifest is passed on to the node unread.
	Manifest []byte
}

// Ask is a node's request for one timeframe of at most Room bytes. It replaces the one before,
// and a negative Room withdraws it.
type Ask struct {
	_ struct{} `cbor:",toarray"`
	// Taken counts the assignments that the node has seen, so that an ask which crosses one is void.
	Taken uint64
	Room  int64
}

// Verdict is what became of an assignment. Unless it Failed, the timeframe is stored.
type Verdict struct {
	_      struct{} `cbor:",toarray"`
	Key    Key
	Failed bool
	Causes []string
	// Lacked has the senders whose pieces the node could not fetch.
	Lacked []string
}

// Order is a message to a sender or a node. One of its fields is set.
type Order struct {
	Take    *Assignment `cbor:"1,keyasint,omitempty"`
	Release *Release    `cbor:"2,keyasint,omitempty"`
	// Hurry asks a node to store what it has now, since senders wait for that.
	Hurry bool `cbor:"3,keyasint,omitempty"`
	// Close tells a node that no more is assigned, and asks a sender to end.
	Close bool `cbor:"4,keyasint,omitempty"`
	// Bye is the last order, once nothing is owed either way.
	Bye bool `cbor:"5,keyasint,omitempty"`
}

// Assignment gives a node a timeframe.
type Assignment struct {
	_        struct{} `cbor:",toarray"`
	Key      Key
	Identity port.Identity
	Pieces   []Piece
	// Damage says who is missing or disagrees.
	Damage []string
	// RepeatOf is where it was before, and may be stored.
	RepeatOf Place
}

// Place is a node, and the number that a timeframe has in the node's files. Its zero value is nowhere.
type Place struct {
	_      struct{} `cbor:",toarray"`
	Node   string
	Number uint64
}

func (p Place) String() string {
	if p.Node == "" {
		return "no node"
	}
	return fmt.Sprintf("%s tf %d", p.Node, p.Number)
}

// Piece is one sender's part of an assignment.
type Piece struct {
	_        struct{} `cbor:",toarray"`
	Sender   string
	Access   Access
	Key      Key
	Bytes    int64
	Manifest []byte
}

// Release lets a sender free a piece.
type Release struct {
	_   struct{} `cbor:",toarray"`
	Key Key
	// Failed says that no node has stored the piece, and Save that the sender should.
	Failed, Save bool
	Causes       []string
	// Cut says that the run was stopped before its timeframe.
	Cut bool
}
