package sample

// code is a named number with a method.
type code uint16

func (c code) high() uint8 { return uint8(c >> 8) }

// narrow has padding, and names that C++ keeps for itself.
type narrow struct {
	signed int8
	code   code
	WAVE   uint8
	int    int16
	δ      uint32
}

func divide(i int32) (int32, int32) {
	if i&1 == 0 {
		return i / 7, i % 7
	}
	return i / 16, -2147483648 + i%16
}

func forward(i int32) (int32, int32) { return divide(i) }

func (n *narrow) wrap(by uint32) {
	if by&3 == 0 {
		return
	}
	n.WAVE++
	n.signed = -n.signed<<3 ^ int8(by)>>1
	n.code = ^(n.code * n.code) / 3
	n.int = min(n.int*n.int, int16(n.signed)) - 30000
	n.δ = max(-n.δ*by, 1<<31) >> 3
}

// pack uses all that only device functions may.
//
//kernelgen:device
func pack(it item, class code) narrow {
	forward, rest := forward(it.i)
	n := narrow{int8(forward), class + code(rest), class.high() + 200, int16(it.j), uint32(it.j)}
	if it.x >= 0 && it.x < 4e9 {
		n := n
		n.δ ^= uint32(it.x) + uint32(float32(float32(n.δ)/2)) + uint32(n.signed)
		return n
	}
	n.wrap(uint32(it.i))
	if n.WAVE+100 < 100 || n.δ > 1<<28 {
		n.code %= 1000
	}
	return n
}
