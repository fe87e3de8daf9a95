package rootio

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"
)

const (
	fileClass        = "TFile"
	fileVersion      = 63202 // the format of ROOT 6.32.02
	directoryVersion = 5
	directoryBytes   = 60
)

// outline makes the records that every written file has. They lie in this order: the head, the class
// descriptions, any baskets, the one object, and the ending.
type outline struct {
	name    string
	classes Key
	date    uint32
	uuid    [16]byte
	end     int64 // of what precedes the object
}

func newOutline(name string) outline {
	o := outline{name: name, date: packDate(time.Now())}
	_, _ = rand.Read(o.uuid[:]) // never fails
	return o
}

// Marshal returns a whole file with one object of a C++ type, which is a container or one of the classes.
// See [Object] for the values that it takes.
func Marshal(name, typeName string, value any, classes Classes) ([]byte, error) {
	o := newOutline(name + ".root")
	descriptions, err := o.classesRecord(classes)
	if err != nil {
		return nil, err
	}
	o.end = o.classes.at + int64(len(descriptions))
	key := Key{Class: typeName, Name: name, at: o.end}
	record, err := o.objectRecord(&key, classes, value)
	if err != nil {
		return nil, err
	}
	ending, head := o.ending(key)
	return slices.Concat(head, descriptions, record, ending), nil
}

func (o *outline) classesRecord(classes Classes) ([]byte, error) {
	var descriptions []any
	for _, class := range classes {
		descriptions = append(descriptions, class.object())
	}
	o.classes = Key{Class: "TList", Name: classesKey, Title: "Doubly linked list", at: int64(len(o.head(Key{}, Key{})))}
	return o.objectRecord(&o.classes, describing, descriptions)
}

// ending returns the lists of keys and of free gaps, which follow the object, and the head of the finished file.
func (o *outline) ending(object Key) (ending, head []byte) {
	keys := Key{Class: fileClass, Name: o.name, at: object.at + int64(object.recordBytes)}
	ending = o.record(&keys, object.append(be.AppendUint32(nil, 1)), 0)

	const gapBytes, gapStep = 2 + 8 + 8, 1_000_000_000 // the one free gap runs from the end to a round size
	free := Key{Class: fileClass, Name: o.name, at: keys.at + int64(keys.recordBytes)}
	end := free.at + int64(free.size()+gapBytes)
	gap := be.AppendUint64(be.AppendUint16(nil, wideVersion+1), uint64(end))
	ending = append(ending, o.record(&free, be.AppendUint64(gap, uint64(end/gapStep+2)*gapStep), 0)...)
	return ending, o.head(keys, free)
}

// record completes a key and returns it with the body. plainBytes may be 0 for a body that is not compressed.
func (o *outline) record(key *Key, body []byte, plainBytes int) []byte {
	key.Cycle, key.date, key.keyBytes = 1, o.date, key.size()
	key.PlainBytes, key.recordBytes = max(plainBytes, len(body)), key.keyBytes+len(body)
	return append(key.append(nil), body...)
}

func (o *outline) objectRecord(key *Key, classes Classes, value any) ([]byte, error) {
	e := newEncoder(key.size(), classes)
	if e.value(key.Class, value); len(e.data) > MaxRecordBytes {
		return nil, fmt.Errorf("%w: a %s of %d bytes", ErrTooLarge, key.Class, len(e.data))
	}
	return o.record(key, compress(e.data), len(e.data)), e.err
}

// head returns the file's header and top directory. The keys are zero until the file is finished.
func (o *outline) head(keys, free Key) []byte {
	self := Key{Class: fileClass, Name: o.name, at: firstRecordAt}
	names := appendString(appendString(nil, o.name), "")
	nameBytes := uint32(self.size() + len(names))
	uuid := append([]byte{0, 1}, o.uuid[:]...)

	directory := be.AppendUint16(names, wideVersion+directoryVersion)
	directory = be.AppendUint32(be.AppendUint32(directory, o.date), o.date)
	directory = be.AppendUint32(be.AppendUint32(directory, uint32(keys.recordBytes)), nameBytes)
	directory = be.AppendUint64(be.AppendUint64(directory, firstRecordAt), 0) // its own place, its parent's
	directory = append(be.AppendUint64(directory, uint64(keys.at)), uuid...)

	const positionBytes, zlibOff = 8, 100
	header := be.AppendUint32(be.AppendUint32([]byte(Magic), wideFileVersion+fileVersion), firstRecordAt)
	header = be.AppendUint64(header, uint64(max(o.end, free.at+int64(free.recordBytes))))
	header = be.AppendUint32(be.AppendUint64(header, uint64(free.at)), uint32(free.recordBytes))
	header = be.AppendUint32(header, uint32(min(free.recordBytes, 1))) // free gaps
	header = be.AppendUint32(append(be.AppendUint32(header, nameBytes), positionBytes), zlibOff)
	header = be.AppendUint32(be.AppendUint64(header, uint64(o.classes.at)), uint32(o.classes.recordBytes))
	header = append(header, uuid...)
	return slices.Concat(header, make([]byte, firstRecordAt-len(header)), o.record(&self, directory, 0))
}
