package drift

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
)

// Format is how a file of distortion maps names itself.
const Format = "driftline-tpc-distortions-1"

const (
	maxFileBytes = 128 << 20
	maxGridNodes = 1024 // along each axis
	maxMaps      = 256  // in a file
	maxNameBytes = 100
)

// Distortion says how far the true origin of a cluster lies from its uncorrected position.
type Distortion struct {
	Name  string
	Scale float32
	// Nodes counts the grid's evenly spaced nodes in x from the first row to the last, in y from
	// one edge of the sector to the other, and in the length of the drift from 0 to 250 cm.
	Nodes [3]int
	// Shifts are in cm and in the sector's frame. They go by sector, and then in the order of Nodes.
	Shifts [][3]float32
}

// Sample makes a map of a function of the uncorrected position.
func Sample(name string, nodes [3]int, shift func(sector int, x, y, length float32) [3]float32) Distortion {
	d := Distortion{Name: name, Scale: 1, Nodes: nodes}
	for i := range geometry.Sectors * nodes[0] * nodes[1] * nodes[2] {
		x := mix(geometry.X(0), geometry.X(geometry.Rows-1), shareOf(i/nodes[2]/nodes[1]%nodes[0], nodes[0]))
		y := x * mix(-TanHalfSector, TanHalfSector, shareOf(i/nodes[2]%nodes[1], nodes[1]))
		d.Shifts = append(d.Shifts, shift(i/nodes[2]/nodes[1]/nodes[0], x, y, geometry.DriftLength*shareOf(i%nodes[2], nodes[2])))
	}
	return d
}

func shareOf(node, nodes int) float32 { return float32(float32(node) / float32(nodes-1)) }

func (d *Distortion) check() error {
	const maxScale = 1000
	switch {
	case d.Name == "" || len(d.Name) > maxNameBytes:
		return fmt.Errorf("a distortion map needs a name of 1 to %d bytes", maxNameBytes)
	case !(d.Scale >= -maxScale && d.Scale <= maxScale):
		return fmt.Errorf("distortion map %q: a scale of %g is not between -%d and %d", d.Name, d.Scale, maxScale, maxScale)
	case slices.Min(d.Nodes[:]) < 2 || slices.Max(d.Nodes[:]) > maxGridNodes:
		return fmt.Errorf("distortion map %q: nodes is %v; each axis takes 2 to %d", d.Name, d.Nodes, maxGridNodes)
	}
	perSector := d.Nodes[0] * d.Nodes[1] * d.Nodes[2]
	if len(d.Shifts) != geometry.Sectors*perSector {
		return fmt.Errorf("distortion map %q has %d shifts; %d sectors of %v nodes take %d", d.Name, len(d.Shifts), geometry.Sectors, d.Nodes, geometry.Sectors*perSector)
	}
	for i, shift := range d.Shifts {
		if !isSound(shift) {
			return fmt.Errorf("distortion map %q: shift %d, in sector %d, is %v; each value must be within %d cm", d.Name, i, i/perSector, shift, MaxShift)
		}
	}
	return nil
}

// addTo resamples the map on the grid of the flat table.
func (d *Distortion) addTo(table [][3]float32) {
	yStride := d.Nodes[2]
	xStride := d.Nodes[1] * yStride
	first, last := geometry.X(0), geometry.X(geometry.Rows-1)
	for i := range table {
		sector, row := i/rowNodes/geometry.Rows, i/rowNodes%geometry.Rows
		x, u := locate((geometry.X(row)-first)/(last-first), d.Nodes[0])
		y, v := locate(shareOf(i/driftNodes%acrossNodes, acrossNodes), d.Nodes[1])
		z, w := locate(shareOf(i%driftNodes, driftNodes), d.Nodes[2])
		cell := d.Shifts[(sector*d.Nodes[0]+x)*xStride+y*yStride+z:]
		for axis := range 3 {
			edge := func(at int) float32 { return mix(cell[at][axis], cell[at+1][axis], w) }
			table[i][axis] += float32(d.Scale * mix(mix(edge(0), edge(yStride), v), mix(edge(xStride), edge(xStride+yStride), v), u))
		}
	}
}

// storedMaps is the file. Its lists are slices of pointers or of slices, because encoding/json
// would fill a short array or a null with zeros.
type storedMaps struct {
	Format string      `json:"format"`
	Maps   []storedMap `json:"maps"`
}

type storedMap struct {
	Name   string     `json:"name"`
	Scale  *float32   `json:"scale"`
	Nodes  []int      `json:"nodes"`
	Shifts []*float32 `json:"shifts"`
}

// Marshal returns the file of some maps.
func Marshal(maps ...Distortion) ([]byte, error) {
	file := storedMaps{Format: Format}
	for _, d := range maps {
		stored := storedMap{Name: d.Name, Scale: &d.Scale, Nodes: d.Nodes[:]}
		for i := range d.Shifts {
			stored.Shifts = append(stored.Shifts, &d.Shifts[i][0], &d.Shifts[i][1], &d.Shifts[i][2])
		}
		file.Maps = append(file.Maps, stored)
	}
	return json.Marshal(file)
}

// Parse reads and checks a file of maps.
func Parse(data []byte) ([]Distortion, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("distortion maps take at most %d MiB", maxFileBytes>>20)
	}
	if bytes.HasPrefix(data, []byte("root")) {
		return nil, errors.New("this is a ROOT file; O2's distortion maps cannot be read, only those in Driftline's JSON form")
	}
	var file storedMaps
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, fmt.Errorf("not distortion maps in JSON with finite numbers: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more after the distortion maps' closing brace")
	}
	if file.Format != Format {
		return nil, fmt.Errorf("the format is %.50q, not %q", file.Format, Format)
	}
	if len(file.Maps) == 0 || len(file.Maps) > maxMaps {
		return nil, fmt.Errorf("there are %d distortion maps; a file holds 1 to %d", len(file.Maps), maxMaps)
	}
	maps := make([]Distortion, len(file.Maps))
	for i, stored := range file.Maps {
		if err := maps[i].load(stored); err != nil {
			return nil, err
		}
	}
	return maps, nil
}

func (d *Distortion) load(stored storedMap) error {
	if null := slices.Index(stored.Shifts, nil); null >= 0 {
		return fmt.Errorf("distortion map %.100q: value %d of its shifts is null", stored.Name, null)
	}
	if len(stored.Nodes) != 3 || len(stored.Shifts)%3 != 0 {
		return fmt.Errorf("distortion map %.100q: nodes takes three numbers, and shifts three for each node", stored.Name)
	}
	*d = Distortion{Name: stored.Name, Scale: 1, Nodes: [3]int(stored.Nodes)}
	if stored.Scale != nil {
		d.Scale = *stored.Scale
	}
	for shift := range slices.Chunk(stored.Shifts, 3) {
		d.Shifts = append(d.Shifts, [3]float32{*shift[0], *shift[1], *shift[2]})
	}
	return d.check()
}

// Read returns the maps of some files.
func Read(paths ...string) ([]Distortion, error) {
	var all []Distortion
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		maps, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, maps...)
	}
	return all, nil
}
