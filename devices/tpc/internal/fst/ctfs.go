package fst

import (
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/driftline-dpl/driftline/devices/tpc/internal/compress"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/stored"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
	"github.com/driftline-dpl/driftline/outfile"
)

// storedTimeframe is an entry of a CTF, decoded.
type storedTimeframe struct {
	path    string
	counter uint32
	digest  stored.Digest
}

// ctfReader decodes entries one after another, in the same memory.
type ctfReader struct {
	// columns has those of the last entry with each counter, whose size is that of the next.
	columns  map[uint32]*tpcdata.Compressed
	clusters tpcdata.Clusters
	entries  []storedTimeframe
}

// readCTFs decodes every entry of a folder's CTFs, which must be whole. It also takes what can be read
// of the unfinished files that match the pattern, as a node's death leaves them.
func readCTFs(dir, unfinishedPattern string) ([]storedTimeframe, error) {
	reader, folder := ctfReader{columns: map[uint32]*tpcdata.Compressed{}}, outfile.Folder{Dir: dir}
	paths, err := folder.Glob("*.root")
	for _, path := range paths {
		if err := reader.read(path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if err != nil || unfinishedPattern == "" {
		return reader.entries, err
	}
	paths, err = folder.Glob(unfinishedPattern + ".root" + outfile.PartSuffix)
	for _, path := range paths {
		_ = reader.read(path) // the account shows if an entry is missed
	}
	return reader.entries, err
}

func (r *ctfReader) read(path string) error {
	file, err := ctf.Open(path)
	if err != nil {
		return err
	}
	file.Threads, file.MemoryLimit = runtime.GOMAXPROCS(0), math.MaxInt64
	for number := range file.Entries() {
		entry, err := file.Entry(number)
		if err == nil {
			err = r.decode(file, entry)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("entry %d: %w", number, err), file.Close())
		}
		r.entries = append(r.entries, storedTimeframe{path, entry.Counter, stored.DigestOf(&r.clusters)})
	}
	return errors.Join(file.Damage(), file.Close())
}

func (r *ctfReader) decode(file *ctf.File, entry *ctf.Entry) error {
	columns := r.columns[entry.Counter]
	if columns == nil || columns.Size() != entry.Size {
		columns = tpcdata.NewCompressed(entry.Size)
		r.columns[entry.Counter] = columns
	}
	if err := file.Decode(entry, columns); err != nil {
		return err
	}
	c, n := &r.clusters, columns.Len()
	*c = tpcdata.Clusters{
		Sector: resize(c.Sector, n), Row: resize(c.Row, n), Time: resize(c.Time, n), Pad: resize(c.Pad, n), SigmaTime: resize(c.SigmaTime, n),
		SigmaPad: resize(c.SigmaPad, n), QMax: resize(c.QMax, n), QTot: resize(c.QTot, n), Flags: resize(c.Flags, n),
	}
	_, err := compress.Decode(c, columns, compress.DecodeSettings{}, file.Threads)
	return err
}

func resize[T any](column []T, n int) []T {
	if cap(column) < n {
		return make([]T, n)
	}
	return column[:n]
}
