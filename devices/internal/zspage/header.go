package zspage

import (
	"bytes"
	"encoding/binary"
)

var le = binary.LittleEndian

// CRU returns the readout card that a FEE id names.
func CRU(feeID uint16) int { return int(feeID >> 7) }

// Kind returns the kind of page that a FEE id names.
func Kind(feeID uint16) int { return int(feeID & 63) }

// KnownRDH reports whether a header is of a version that the other functions can read.
func KnownRDH(rdh []byte) bool { return rdh[0] == 6 || rdh[0] == 7 }

// UsedSize returns the bytes of a page without its padding.
func UsedSize(rdh []byte) int { return int(le.Uint16(rdh[10:])) }

// IsZS reports whether a page has zero-suppressed samples.
func IsZS(rdh []byte) bool {
	kind, link := Kind(le.Uint16(rdh[2:])), int(rdh[12])
	return le.Uint32(rdh[48:]) == DetectorFieldZS &&
		(kind == KindRows || kind == KindLinks || kind == KindDense) &&
		(link == 0 || link == KindRows || link == kind)
}

// Foreign counts the pages that are not ZS data, and that a decoder passes over.
type Foreign struct{ IDC, SAC, Other int64 }

// Add counts those of a payload.
func (f *Foreign) Add(payload []byte) {
	for at := 0; at+RDHSize <= len(payload); at += Stride(payload[at:]) {
		switch rdh := payload[at:]; {
		case !KnownRDH(rdh) || IsZS(rdh):
		case le.Uint32(rdh[48:]) == DetectorFieldIDC:
			f.IDC++
		case le.Uint32(rdh[48:]) == DetectorFieldSAC:
			f.SAC++
		default:
			f.Other++
		}
	}
}

// Stride returns the distance from the page at the start of data to the next one. That is 8192
// bytes unless the header says otherwise and is borne out: its field may be unset or damaged, and
// following it blindly would lose the good pages behind.
func Stride(data []byte) int {
	if len(data) < RDHSize {
		return len(data)
	}
	stride, used := int(le.Uint16(data[8:])), UsedSize(data)
	if stride < RDHSize || stride == Size || stride > len(data) {
		return Size
	}
	startsPage := func(at int) bool {
		return at+RDHSize <= len(data) && KnownRDH(data[at:]) && CRU(le.Uint16(data[at+2:])) == CRU(le.Uint16(data[2:]))
	}
	switch {
	case stride == len(data) && stride < Size:
		return stride
	case stride < Size && startsPage(stride):
		return stride
	case startsPage(Size):
		return Size
	case stride > Size && IsZS(data):
		return Size
	case stride >= used && (stride == len(data) || !isPadding(data[stride:min(len(data), stride+RDHSize)])):
		return stride // to a header that is damaged or of another CRU, rather than to padding
	}
	return Size
}

func isPadding(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }
