package rootio

// basket is a run of entries of one branch.
type basket struct {
	entries  int
	data     []byte
	offsets  []byte // of each entry from the start of the key; empty if all entries have one size
	keyBytes int
}

// read loads the basket at a place in the file, into the memory of the previous one.
func (b *basket) read(f *File, at int64, branch string) error {
	key, err := f.keyAt(at)
	if err != nil {
		return err
	}
	if key.Class != basketClass || key.Name != branch {
		return corruptf("the record at byte %d is not one of its baskets", at)
	}
	body, err := f.body(b.data, key)
	if err != nil {
		return err
	}
	c := cursor{data: body}
	*b = basket{entries: key.entries, keyBytes: key.keyBytes, data: c.take(key.entryBytes)}
	if c.left() > 0 {
		c.take(4)
		b.offsets = c.take(4 * key.entries)
	}
	return c.err
}

// embeddedBasket reads a basket that was still being filled when its tree was saved.
func (d *decoder) embeddedBasket() *basket {
	const noOffsets, hasData, hasDisplacements = 2, 10, 40
	key := d.key()
	b := &basket{entries: key.entries, keyBytes: key.keyBytes}
	flag := d.u8()
	if flag != 0 && flag%10 != noOffsets && key.entries > 0 {
		b.offsets = d.take(4 * d.count())
		if flag > hasDisplacements {
			d.take(4 * d.count())
		}
	}
	if flag == 1 || flag > hasData {
		d.take(key.keyBytes)
		b.data = d.take(key.entryBytes)
	}
	return b
}

func (b *basket) entry(entry int64) ([]byte, error) {
	if entry < 0 || entry >= int64(b.entries) || len(b.offsets) != 0 && len(b.offsets) < 4*b.entries {
		return nil, corruptf("a basket of %d entries lacks its entry %d", b.entries, entry)
	}
	i := int(entry)
	if len(b.offsets) == 0 {
		size := len(b.data) / b.entries
		return b.data[i*size : (i+1)*size], nil
	}
	start, end := int(be.Uint32(b.offsets[4*i:]))-b.keyBytes, len(b.data)
	if i+1 < b.entries {
		end = int(be.Uint32(b.offsets[4*i+4:])) - b.keyBytes
	}
	if start < 0 || start > end || end > len(b.data) {
		return nil, corruptf("an entry lies at bytes %d to %d of a basket of %d", start, end, len(b.data))
	}
	return b.data[start:end], nil
}
