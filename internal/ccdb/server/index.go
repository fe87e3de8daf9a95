package server

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	"go.etcd.io/bbolt"

	"github.com/driftline-dpl/driftline/ccdb"
)

// The index has these buckets. The number in their names is the version of the format.
//
//	objects:   id -> the record as JSON
//	timelines: path, 0, filter, created, sequence number -> from, until, id
//
// An object is in its path's timeline for no filter, and in one for each of its metadata. A filter is
// 16 bytes of the SHA-256 of "key=value", or zeros. Numbers are big-endian and 8 bytes long.
const (
	objectsBucket   = "objects/1"
	timelinesBucket = "timelines/1"
)

type record struct {
	ccdb.Object
	// Sequence orders the objects that were created in the same millisecond.
	Sequence uint64 `json:"sequence"`
}

// index is the buckets within one transaction.
type index struct{ objects, timelines *bbolt.Bucket }

func indexOf(tx *bbolt.Tx) index {
	return index{tx.Bucket([]byte(objectsBucket)), tx.Bucket([]byte(timelinesBucket))}
}

func createIndex(tx *bbolt.Tx) error {
	if name, _ := tx.Cursor().First(); name != nil {
		if x := indexOf(tx); x.objects == nil || x.timelines == nil {
			return fmt.Errorf("its format, with %q, is not one that this release knows", name)
		}
		return nil
	}
	if _, err := tx.CreateBucket([]byte(objectsBucket)); err != nil {
		return err
	}
	_, err := tx.CreateBucket([]byte(timelinesBucket))
	return err
}

// timelineKey starts the keys of a timeline. An empty key stands for no filter.
func timelineKey(path, key, value string) string {
	var filter [sha256.Size]byte
	if key != "" {
		filter = sha256.Sum256([]byte(key + "=" + value))
	}
	return path + "\x00" + string(filter[:16])
}

func (r *record) timelineKeys() []string {
	keys := []string{timelineKey(r.Path, "", "")}
	for key, value := range r.Metadata {
		keys = append(keys, timelineKey(r.Path, key, value))
	}
	return keys
}

func (r *record) keyIn(timeline string) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(timeline), uint64(r.Created)), r.Sequence)
}

func (r *record) entry() entry { return entry{span{r.From, r.Until}, r.Created, uuid.MustParse(r.ID)} }

// get returns nil if there is no such object.
func (x index) get(id [16]byte) (*record, error) {
	data := x.objects.Get(id[:])
	if data == nil {
		return nil, nil
	}
	r := &record{}
	return r, json.Unmarshal(data, r)
}

func (x index) put(r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	e := r.entry()
	var value []byte
	for _, time := range []int64{e.from, e.until} {
		value = binary.BigEndian.AppendUint64(value, uint64(time))
	}
	value = append(value, e.id[:]...)
	for _, key := range r.timelineKeys() {
		if err := x.timelines.Put(r.keyIn(key), value); err != nil {
			return err
		}
	}
	return x.objects.Put(e.id[:], data)
}

func (x index) remove(r *record) error {
	for _, key := range r.timelineKeys() {
		if err := x.timelines.Delete(r.keyIn(key)); err != nil {
			return err
		}
	}
	id := r.entry().id
	return x.objects.Delete(id[:])
}

func (x index) timeline(key string) *timeline {
	t, prefix, cursor := &timeline{}, []byte(key), x.timelines.Cursor()
	for k, v := cursor.Seek(prefix); bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
		time := func(at []byte) int64 { return int64(binary.BigEndian.Uint64(at)) }
		t.add(entry{span{time(v), time(v[8:])}, time(k[len(prefix):]), [16]byte(v[16:])})
	}
	return t
}

// paths returns the paths that have objects and start with prefix, in order.
func (x index) paths(prefix string) (paths []string) {
	cursor := x.timelines.Cursor()
	for k, _ := cursor.Seek([]byte(prefix)); k != nil && bytes.HasPrefix(k, []byte(prefix)); {
		path, _, _ := bytes.Cut(k, []byte{0})
		paths = append(paths, string(path))
		k, _ = cursor.Seek([]byte(string(path) + "\x01"))
	}
	return paths
}
