package transport

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/devices/transport/internal/assign"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/internal/port"
)

func TestStreamsOutlastLossAndDisorder(t *testing.T) {
	const items = 300
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ends [2]stream
		var added, got [2]int
		var flying [2][][]byte
		for step := 0; got != [2]int{items, items} || len(ends[0].pending)+len(ends[1].pending) > 0; step++ {
			if step == 1e6 {
				t.Fatalf("seed %d: only %v have arrived", seed, got)
			}
			switch i := random.IntN(2); random.IntN(5) {
			case 0:
				if added[i] < items {
					ends[i].add(added[i])
					added[i]++
				}
			case 1:
				ends[i].beat()
			case 2:
				if data := encode(ends[i].next()); random.IntN(3) > 0 {
					flying[1-i] = append(flying[1-i], data)
				}
			default:
				if len(flying[i]) == 0 {
					continue
				}
				at := random.IntN(len(flying[i]))
				p := must(decodePacket(flying[i][at]))
				flying[i] = slices.Delete(flying[i], at, at+1)
				for _, item := range ends[i].take(&p) {
					equal(t, "the next item", string(item), string(encode(got[i])))
					got[i]++
				}
			}
		}
	}
}

// FuzzPackets gives an assigner whatever a sender or node might send.
func FuzzPackets(f *testing.F) {
	var sender, node stream
	for _, report := range []assign.Report{{Hello: &assign.Hello{Name: "a"}}, {Offer: &assign.Offer{Key: 1, Bytes: 9}}, {Full: true}, {Stopping: true}, {End: true}} {
		sender.add(report)
	}
	for _, report := range []assign.Report{{Hello: &assign.Hello{IsNode: true}}, {Ask: &assign.Ask{Room: 9}}, {Verdict: &assign.Verdict{Key: 1}}, {End: true}} {
		node.add(report)
	}
	f.Add(encode(sender.next()), encode(node.next()), true)
	f.Fuzz(func(_ *testing.T, first, second []byte, builds bool) {
		assigner := assign.New(assign.Config{Senders: map[bool][]string{true: {"a"}}[builds], Patience: time.Minute})
		for peer, data := range [][]byte{first, second} {
			p, _ := decodePacket(data)
			for _, item := range new(stream).take(&p) {
				var report assign.Report
				if decoder.Unmarshal(item, &report) != nil || assigner.Hear(assign.Peer(rune(peer)), &report, time.Unix(1, 0)) != nil {
					assigner.Gone(assign.Peer(rune(peer)), "was refused")
					break
				}
				assigner.Advance(time.Unix(1, 0))
			}
		}
	})
}

var testKinds = []kind{newKind("TST/A", &dpl.Schema{
	Tables:  []port.Table{{Columns: []port.Column{{Name: "n", Kind: "uint16"}, {Name: "l", Kind: "uint8", List: true}}}},
	Scalars: []port.Column{{Name: "s", Kind: "bool"}},
})}

// join lays out pieces with the same description and body, as a node would.
func join(description, content []byte, pieces int) (*dpl.Data, error) {
	var arrivals []*arrival
	for range pieces {
		a := inspect(&assign.Piece{Bytes: 1 << 12, Manifest: description}, testKinds)
		if arrivals = append(arrivals, a); a.err != nil {
			return nil, a.err
		}
	}
	outputs := must(layOut(arrivals, testKinds, func(output int, lengths []int) (*dpl.Data, error) {
		data := &dpl.Data{Layout: testKinds[output].layout, Lengths: slices.Clone(lengths)}
		for _, size := range must(data.Sizes(lengths)) {
			data.Bytes = append(data.Bytes, make([]byte, size, size+64))
		}
		return data, nil
	}))
	for _, a := range arrivals {
		rest := content
		for _, buffer := range a.body {
			rest = rest[copy(buffer, rest):]
		}
		if err := a.joinLists(); err != nil {
			return nil, err
		}
	}
	return outputs[0], nil
}

func describe(edit func(*value)) []byte {
	v := value{Descriptor: "TST/A", Type: testKinds[0].fingerprint, Lengths: []int{2, 3}, Scalars: make([]port.Scalar, 1)}
	edit(&v)
	return encode(manifest{Values: []value{v}})
}

func contentWith(first, second byte) []byte {
	return []byte{1, 0, 2, 0, first, 0, 0, 0, 0, 0, 0, 0, second, 0, 0, 0, 0, 0, 0, 0, 'a', 'b', 'c'}
}

func TestSizesAndOffsetsAreChecked(t *testing.T) {
	sound := describe(func(*value) {})
	data := must(join(sound, contentWith(1, 3), 2))
	equal(t, "the joined value", data.RecordBatches()[0].Column(1).String(), "[[97] [98 99] [97] [98 99]]")
	for name, edit := range map[string]func(*value){
		"another descriptor": func(v *value) { v.Descriptor = "TST/B" },
		"another type":       func(v *value) { v.Type++ },
		"a negative length":  func(v *value) { v.Lengths[1] = -1 },
		"a huge length":      func(v *value) { v.Lengths[0] = 1 << 62 },
		"more than offered":  func(v *value) { v.Lengths[1] = 1 << 12 },
		"too few lengths":    func(v *value) { v.Lengths = v.Lengths[:1] },
		"no scalar":          func(v *value) { v.Scalars = nil },
	} {
		if _, err := join(describe(edit), contentWith(1, 3), 1); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	for _, content := range [][]byte{contentWith(4, 3), contentWith(1, 2), contentWith(1, 4)} {
		if _, err := join(sound, content, 2); err == nil {
			t.Errorf("the offsets in %v were accepted", content)
		}
	}
}

func FuzzPieces(f *testing.F) {
	f.Add(describe(func(*value) {}), contentWith(1, 3))
	f.Fuzz(func(t *testing.T, description, content []byte) {
		if data, err := join(description, content, 2); err == nil && data != nil && data.CheckLists() != nil {
			t.Fatal("unsound lists were accepted")
		}
	})
}

func testShelf() *shelf {
	return &shelf{pieces: map[assign.Key]*piece{1: {body: body{[]byte("abc"), nil, []byte("defg")}}}}
}

func FuzzRequests(f *testing.F) {
	f.Add(request{1, 2, 3}.encode())
	f.Add(request{1, 2, 1<<64 - 1}.encode())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_ = testShelf().read(encoded, func(b body) error {
			if got := bytes.Join(b, nil); len(got) > 0 && !bytes.HasPrefix(encoded, request{1, uint64(got[0] - 'a'), uint64(len(got))}.encode()) {
				t.Fatalf("it sent %q", got)
			}
			return nil
		})
	})
}

func TestDirectConnectionsNeedTheToken(t *testing.T) {
	var access assign.Access
	if err := testShelf().listen(t.Context(), "127.0.0.1", "reno", time.Minute, &access); err != nil {
		t.Fatal(err)
	}
	dialer := newDialer(time.Minute)
	defer dialer.close()
	fetch := func(access assign.Access, key assign.Key) (string, error) {
		a := &arrival{Piece: &assign.Piece{Access: access, Key: key}, body: body{make([]byte, 7)}}
		err := dialer.fetch(t.Context(), a)
		return string(bytes.Trim(a.body[0], "\x00")), err
	}
	equal(t, "the piece", must(fetch(access, 1)), "abcdefg")
	_, err := fetch(access, 2)
	equal(t, "a released piece", err, errWithdrawn)
	access.Token = string(make([]byte, len(access.Token)))
	if got, err := fetch(access, 1); got != "" || err == nil {
		t.Errorf("without the token, it got %q", got)
	}
}

func TestKeysRiseThroughRunsAndLoops(t *testing.T) {
	var keys []assign.Key
	for key, i := assign.Key(0), 0; i < 6; i++ {
		key = nextKey(key, []uint32{5, 0, 9, 9, 1, 2}[i])
		keys = append(keys, key)
	}
	if want := []assign.Key{5, 6, 9, 1<<32 + 9, 2<<32 + 1, 2<<32 + 2}; !slices.Equal(keys, want) {
		t.Errorf("got %v, want %v", keys, want)
	}
}
