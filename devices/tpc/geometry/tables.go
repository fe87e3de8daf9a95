package geometry

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/driftline-dpl/driftline/internal/textlines"
)

// O2 keeps the wiring in a table per chamber, with a line per pad.
var chambers = [...]struct {
	table            string
	firstRow, endRow int
}{
	{"TABLE-IROC.txt", 0, 63},
	{"TABLE-OROC1.txt", 63, 97},
	{"TABLE-OROC2.txt", 97, 127},
	{"TABLE-OROC3.txt", 127, Rows},
}

// Fields of a table's line. The others describe positions and connectors.
const (
	fieldIndex       = 0
	fieldRow         = 1
	fieldPad         = 2
	fieldRegion      = 8
	fieldCard        = 9
	fieldChip        = 12
	fieldChipChannel = 13
	fieldCount       = 14
)

// ReadWiring reads O2's four wiring tables from a folder.
func ReadWiring(dir string) (*Wiring, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil, fmt.Errorf("pad map: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("pad map %s is a file; give the folder that holds the four TABLE-*.txt files", dir)
	}
	w, err := ReadWiringFS(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("pad map %s: %w", dir, err)
	}
	return w, nil
}

// ReadWiringFS is [ReadWiring] for any file system. Channels and pads must pair off one to one.
func ReadWiringFS(dir fs.FS) (*Wiring, error) {
	var found connections
	for _, chamber := range chambers {
		file, err := dir.Open(chamber.table)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s is missing; O2 has the four tables in $O2_ROOT/share/Detectors/TPC/files", chamber.table)
		}
		if err != nil {
			return nil, err
		}
		if err := errors.Join(found.addTable(file), file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", chamber.table, err)
		}
		for row := chamber.firstRow; row < chamber.endRow; row++ {
			for pad := range Pads(row) {
				if !found.hasPad[PadOffset(row)+pad] {
					return nil, fmt.Errorf("%s has no line for row %d, pad %d", chamber.table, row, pad)
				}
			}
		}
	}
	w := new(Wiring)
	for region := range Regions {
		for link := range Links(region) {
			for stream := range StreamChannels {
				card, channel := cardChannel(region, link, stream)
				w.pads[region][link][stream] = found.pads[card][channel]
			}
		}
	}
	w.index()
	return w, nil
}

// connections collects the lines of the tables.
type connections struct {
	pads       [cards][channelsPerCard]Pad
	hasChannel [cards][channelsPerCard]bool
	hasPad     [PadsPerSector]bool
}

func (c *connections) addTable(table io.Reader) error {
	lines := textlines.NewScanner(table)
	var fields []string
	for number := 1; lines.Scan(); number++ {
		if fields = slices.AppendSeq(fields[:0], strings.FieldsSeq(lines.Text())); len(fields) > 0 {
			if err := c.addLine(fields); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	return lines.Err()
}

func (c *connections) addLine(fields []string) error {
	if len(fields) != fieldCount {
		return fmt.Errorf("has %d fields; want %d numbers separated by tabs or spaces", len(fields), fieldCount)
	}
	var err error
	number := func(field int, name string, limit int) int {
		value, parseErr := strconv.Atoi(fields[field])
		if parseErr == nil && value >= 0 && value < limit {
			return value
		}
		if err == nil {
			err = fmt.Errorf("%s is %q; want a whole number from 0 to %d", name, fields[field], limit-1)
		}
		return 0
	}
	index := number(fieldIndex, "the pad index", PadsPerSector)
	row := number(fieldRow, "the row", Rows)
	pad := number(fieldPad, "the pad", Pads(row))
	region := number(fieldRegion, "the region", Regions)
	card := number(fieldCard, "the FEC", cards)
	channel := channelsPerChip*number(fieldChip, "the chip", channelsPerCard/channelsPerChip) +
		number(fieldChipChannel, "the chip channel", channelsPerChip)
	switch {
	case err != nil:
		return err
	case index != PadOffset(row)+pad:
		return fmt.Errorf("row %d, pad %d has the index %d, not %d", row, pad, PadOffset(row)+pad, index)
	case region != RegionOf(row):
		return fmt.Errorf("row %d is in region %d, not %d", row, RegionOf(row), region)
	case card < firstCard[region/2] || card >= firstCard[region/2+1] || channel/StreamChannels != region%2:
		return fmt.Errorf("channel %d of FEC %d does not serve region %d", channel, card, region)
	case c.hasPad[index]:
		return fmt.Errorf("row %d, pad %d is listed twice", row, pad)
	case c.hasChannel[card][channel]:
		return fmt.Errorf("channel %d of FEC %d is listed twice", channel, card)
	}
	c.hasPad[index], c.hasChannel[card][channel] = true, true
	c.pads[card][channel] = Pad{uint8(row), uint8(pad)}
	return nil
}

// Tables returns the map in O2's form, by file name. The connector and pin fields are 0.
func (w *Wiring) Tables() map[string][]byte {
	tables := make(map[string][]byte)
	for _, chamber := range chambers {
		var text []byte
		for row := chamber.firstRow; row < chamber.endRow; row++ {
			region := RegionOf(row)
			for pad := range Pads(row) {
				link, stream := w.Channel(row, pad)
				card, channel := cardChannel(region, link, stream)
				text = fmt.Appendf(text, "%d\t%d\t%d\t%.2f\t%.2f\t0\t0\t%d\t%d\t%d\t0\t%d\t%d\t%d\n",
					PadOffset(row)+pad, row, pad, 10*PadToY(0, row, float32(pad)), 10*X(row),
					region/2, region, card, channel, channel/channelsPerChip, channel%channelsPerChip)
			}
		}
		tables[chamber.table] = text
	}
	return tables
}
