package tpc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/ctf"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/zs"
	"github.com/driftline-dpl/driftline/dpl/app"
)

var rawInspector = app.Inspector{Kind: "raw timeframe files", Recognises: tffile.Recognise, Inspect: inspectRaw}

// inspectRaw lists a raw file's timeframes. It reads the headers of TPC pages, but decodes none.
func inspectRaw(w io.Writer, path string) error {
	if ctf.IsCompressedROOT(path) { // its first bytes are those of any compressed file
		return ctfInspector.Inspect(w, path)
	}
	file, err := tffile.Open(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close() //nolint:errcheck // only read
	fmt.Fprintf(w, "%s: raw timeframes\n", path)
	var firstFault error
	fault := func(err error) {
		fmt.Fprintf(w, "  %v\n", err)
		firstFault = cmp.Or(firstFault, fmt.Errorf("%s: %w", path, err))
	}
	for {
		meta, err := file.NextTimeframe()
		if errors.Is(err, io.EOF) {
			return firstFault
		}
		if err != nil {
			fault(err)
			continue
		}
		summary := rawSummary{kinds: map[string]blockTally{}}
		for err = summary.addBlock(file); !errors.Is(err, io.EOF); err = summary.addBlock(file) {
			if err != nil {
				fault(err)
			}
		}
		summary.print(w, meta)
		if summary.tpc.Faulty > 0 {
			fault(fmt.Errorf("timeframe %d has TPC pages that are damaged or out of time: %d", meta.Number, summary.tpc.Faulty))
		}
	}
}

type blockTally struct{ blocks, bytes int64 }

// rawSummary is what the blocks of one timeframe say.
type rawSummary struct {
	first   tffile.Header
	kinds   map[string]blockTally
	mark    uint64
	tpc     zs.Census
	payload bytes.Buffer
}

// addBlock takes the file's next block. It returns [io.EOF] at the end of the timeframe.
func (s *rawSummary) addBlock(file *tffile.Reader) error {
	header, err := file.NextBlock()
	if err != nil {
		return err
	}
	if len(s.kinds) == 0 {
		s.first = header
	}
	kind := header.Origin + "/" + header.Description
	s.kinds[kind] = blockTally{s.kinds[kind].blocks + 1, s.kinds[kind].bytes + header.Size}
	switch {
	case header.Link == tffile.MarkLink() && header.Size == tffile.MarkSize:
		return binary.Read(file, binary.LittleEndian, &s.mark)
	case kind == "TPC/"+tffile.RawData && header.HasOrbit():
		return s.addPages(file, zs.Window{FirstOrbit: header.FirstOrbit, LastBin: geometry.MaxTimeBin(geometry.MaxOrbits)})
	}
	return nil
}

func (s *rawSummary) addPages(payload io.Reader, window zs.Window) error {
	const chunk = 64 << 20 // whole pages, and far more than a link has in an orbit
	for {
		s.payload.Reset()
		n, err := s.payload.ReadFrom(io.LimitReader(payload, chunk))
		if err != nil || n == 0 {
			return err
		}
		s.tpc.Add(s.payload.Bytes(), window)
	}
}

func (s *rawSummary) print(w io.Writer, meta tffile.Meta) {
	facts := []string{humanize.Bytes(uint64(meta.Size)) + " at byte " + fmt.Sprint(meta.Offset)}
	if s.first.Version >= 3 {
		facts = append(facts, fmt.Sprintf("run %d, counter %d", s.first.Run, s.first.Counter))
	} else if len(s.kinds) > 0 {
		facts = append(facts, fmt.Sprintf("header version %d", s.first.Version))
	}
	if s.first.HasOrbit() {
		facts = append(facts, fmt.Sprintf("first orbit %d", s.first.FirstOrbit))
	}
	if !meta.Created.IsZero() {
		facts = append(facts, "written "+meta.Created.UTC().Format(time.RFC3339Nano))
	}
	fmt.Fprintf(w, "timeframe %d: %s\n", meta.Number, strings.Join(facts, ", "))
	for _, kind := range slices.Sorted(maps.Keys(s.kinds)) {
		printable := strings.Trim(strconv.Quote(kind), `"`)
		fmt.Fprintf(w, "  %-21s %s, %s\n", printable, english.Plural(int(s.kinds[kind].blocks), "block", ""), humanize.Bytes(uint64(s.kinds[kind].bytes)))
	}
	for format, pages := range s.tpc.Pages {
		if pages > 0 {
			fmt.Fprintf(w, "  %-21s %s with data\n", fmt.Sprint("TPC ZS format ", format), english.Plural(int(pages), "page", ""))
		}
	}
	if s.tpc.Samples > 0 {
		fmt.Fprintf(w, "  %-21s %s, up to time bin %d\n", "TPC samples", humanize.Comma(s.tpc.Samples), s.tpc.EndBin)
	}
	if s.tpc.IDC+s.tpc.SAC+s.tpc.Other > 0 {
		fmt.Fprintf(w, "  %-21s %d IDC, %d SAC, %d of other kinds\n", "other TPC pages", s.tpc.IDC, s.tpc.SAC, s.tpc.Other)
	}
	if s.mark != 0 {
		fmt.Fprintf(w, "  %-21s with the pad map %016x\n", "simulated", s.mark)
	}
}
