package rootio

import "time"

// Key heads every record of a file.
type Key struct {
	Class, Name, Title string
	Cycle              int // of equal names the highest counts; a basket's number in its branch, modulo 2^16
	PlainBytes         int // of the body, decompressed

	at          int64
	recordBytes int // of the key and the stored body
	keyBytes    int
	date        uint32
	entries     int // of a basket
	entryBytes  int // the part of a basket's body that holds entries
}

const (
	wideVersion   = 1000 // added to the version of a record with 64-bit positions
	keyVersion    = 4
	basketVersion = 3
	basketClass   = "TBasket"
	firstRecordAt = 100
)

func (c *cursor) key() Key {
	var k Key
	k.recordBytes = c.i32()
	wide := c.u16() > wideVersion
	k.PlainBytes, k.date, k.keyBytes, k.Cycle = c.i32(), c.u32(), c.u16(), c.u16()
	k.at = c.position(wide)
	c.position(wide)
	k.Class, k.Name, k.Title = c.string(), c.string(), c.string()
	if k.Class == basketClass {
		c.take(2 + 4) // version, buffer size
		if c.i32() < 0 {
			c.take(1) // a negative size of the offset table announces feature bits
		}
		k.entries = c.i32()
		k.entryBytes = c.i32() - k.keyBytes
	}
	return k
}

// size returns the bytes that append adds.
func (k *Key) size() int {
	const fixed, basketFields = 34, 19
	n := fixed
	for _, text := range [...]string{k.Class, k.Name, k.Title} {
		if n += 1 + len(text); len(text) >= longString {
			n += 4
		}
	}
	if k.Class == basketClass {
		n += basketFields
	}
	return n
}

// append adds the key in its wide form, which serves files of any size.
func (k *Key) append(b []byte) []byte {
	b = be.AppendUint32(b, uint32(k.recordBytes))
	b = be.AppendUint16(b, wideVersion+keyVersion)
	b = be.AppendUint32(b, uint32(k.PlainBytes))
	b = be.AppendUint32(b, k.date)
	b = be.AppendUint16(b, uint16(k.keyBytes))
	b = be.AppendUint16(b, uint16(k.Cycle))
	b = be.AppendUint64(b, uint64(k.at))
	directoryAt := uint64(firstRecordAt)
	if k.at == firstRecordAt {
		directoryAt = 0
	}
	b = be.AppendUint64(b, directoryAt)
	b = appendString(appendString(appendString(b, k.Class), k.Name), k.Title)
	if k.Class != basketClass {
		return b
	}
	offsetOrEntrySize := k.entryBytes // without an offset table, ROOT takes this as the size of an entry
	if k.PlainBytes > k.entryBytes {
		offsetOrEntrySize = k.entries + 1
	}
	b = be.AppendUint16(b, basketVersion)
	b = be.AppendUint32(b, uint32(k.keyBytes+k.PlainBytes))
	b = be.AppendUint32(b, uint32(offsetOrEntrySize))
	b = be.AppendUint32(b, uint32(k.entries))
	b = be.AppendUint32(b, uint32(k.keyBytes+k.entryBytes))
	return append(b, 0)
}

// packDate gives a time in ROOT's form, which covers the years 1995 to 2058.
func packDate(t time.Time) uint32 {
	t = t.UTC()
	year := min(max(t.Year()-1995, 0), 63)
	return uint32(year<<26 | int(t.Month())<<22 | t.Day()<<17 | t.Hour()<<12 | t.Minute()<<6 | t.Second())
}
