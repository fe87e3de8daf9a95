package raw

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/driftline-dpl/driftline/devices/raw/rawdata"
	"github.com/driftline-dpl/driftline/devices/raw/tffile"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

var le = binary.LittleEndian

func block(origin, description string, subSpec uint32, payload []byte) tffile.Block {
	return tffile.Block{Header: tffile.Header{Link: tffile.Link{Origin: origin, Description: description, SubSpec: subSpec}}, Payload: payload}
}

// tpcBlock has an empty page with the given detector field, from orbit 64.
func tpcBlock(subSpec uint32, detectorField byte) tffile.Block {
	page := make([]byte, 64)
	page[0], page[1], page[2], page[8], page[10], page[20], page[48] = 7, 64, 22, 64, 64, 64, detectorField
	return block("TPC", tffile.RawData, subSpec, page)
}

func marshal(tb testing.TB, counter uint32, blocks ...tffile.Block) []byte {
	tf := tffile.Timeframe{Meta: tffile.Meta{Created: time.UnixMilli(5)}, Identity: tffile.Identity{Run: 7, Counter: counter, FirstOrbit: 32}, Blocks: blocks}
	file, err := tf.Marshal()
	if err != nil {
		tb.Fatal(err)
	}
	return file
}

// patchHeader sets a 32-bit field in the header of a file's first block.
func patchHeader(t *testing.T, file []byte, field int, value uint32) {
	r, err := tffile.NewReader(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	timeframes, err := r.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	le.PutUint32(file[int(timeframes[0].Blocks[0].Offset)-96+field:], value)
}

// input writes files named 0.tf, 1.tf, ... in a new working folder, and returns the option that names it.
func input(tb testing.TB, files ...[]byte) string {
	tb.Chdir(tb.TempDir())
	for i, file := range files {
		if err := os.WriteFile(fmt.Sprintf("%d.tf", i), file, 0o666); err != nil {
			tb.Fatal(err)
		}
	}
	return "input=."
}

func start(tb testing.TB, config dpltest.Config) *dpltest.Device {
	device, err := dpltest.Start(tb.Context(), readerDevice(), config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = device.Close() })
	return device
}

func next(t *testing.T, device *dpltest.Device) *dpltest.Result {
	t.Helper()
	result, err := device.Process(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// story reads to the end, and tells what each call reported.
func story(tb testing.TB, device *dpltest.Device) (events []string) {
	for {
		result, err := device.Process(tb.Context())
		events = append(events, result.BadInputs...)
		if errors.Is(err, dpl.ErrEndOfStream) {
			return events
		}
		if err != nil {
			return append(events, "stop: "+err.Error())
		}
		event := fmt.Sprintf("%s #%d", result.Identity.Source, result.Identity.Counter)
		if result.Failure != "" {
			event += " failed: " + result.Failure
		}
		events = append(append(events, event), result.Damage...)
	}
}

func expect(t *testing.T, config dpltest.Config, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, story(t, start(t, config))); diff != "" {
		t.Error(diff)
	}
}

func options(options ...string) dpltest.Config { return dpltest.Config{Options: options} }

func TestO2sFiles(t *testing.T) {
	packed, plain := refdata.Path(t, "tpc/three.tf.zst"), filepath.Join(t.TempDir(), "three.tf")
	file := refdata.Read(t, "tpc/three.tf.zst")
	timeframes, err := tffile.ReadFile(packed)
	if err = errors.Join(err, os.WriteFile(plain, file, 0o666)); err != nil {
		t.Fatal(err)
	}
	device := start(t, options("input="+packed, "input="+plain, "refuse-unused=true"))
	for i := range 6 {
		result, want := next(t, device), timeframes[i%3]
		identity := dpl.Identity{Run: 300000, Counter: want.Counter, FirstOrbit: want.FirstOrbit, CreatedMs: uint64(want.Created.UnixMilli()), Source: []string{packed, plain}[i/3]}
		blocks := dpltest.Out[rawdata.Blocks](result, "TPC/RAWDATA")
		if result.Identity != identity || len(result.Values) != 1 || len(result.Damage)+len(result.Notes) > 0 || blocks.Len() != len(want.Blocks) || blocks.Mark != 0 {
			t.Fatalf("timeframe %d: %+v, %+v", i, result.Identity, result.Result)
		}
		for row, block := range want.Blocks {
			if !bytes.Equal(blocks.Payload.Row(row), block.Payload) || blocks.SubSpec[row] != block.SubSpec || !bytes.HasPrefix(file[blocks.FileOffset[row]:], block.Payload) {
				t.Fatalf("timeframe %d, block %d differs", i, row)
			}
		}
	}
}

func TestBlocksGoToTheirOutputs(t *testing.T) {
	large := bytes.Repeat([]byte("pages"), 1<<20)
	file := marshal(t, 1, block("ITS", tffile.RawData, 1, large), block("ITS", tffile.RawData, 1, nil), block("TOF", tffile.RawData, 2, []byte("tof")),
		block("TOF", "CRAWDATA", 3, []byte("other")), tffile.Block{Header: tffile.Header{Link: tffile.MarkLink()}, Payload: le.AppendUint64(nil, 99)})
	device := start(t, dpltest.Config{Options: []string{input(t, file, zstd.EncodeTo(nil, file))}, Unwanted: []string{"TOF/RAWDATA"}})
	for range 2 {
		result := next(t, device)
		its, other := dpltest.Out[rawdata.Blocks](result, "ITS/RAWDATA"), dpltest.Out[rawdata.Blocks](result, otherBlocks)
		if len(result.Values) != 2 || its.Len() != 2 || !bytes.Equal(its.Payload.Row(0), large) || its.Mark != 99 {
			t.Errorf("%d outputs; ITS has %d blocks and the mark %d", len(result.Values), its.Len(), its.Mark)
		}
		if got := fmt.Sprintf("%s %s %s", other.Origin, other.Description[0][:8], other.Payload.Values); got != "[TOF\x00] CRAWDATA other" {
			t.Errorf("the other blocks are %q", got)
		}
		if result.Counts["unused_block_bytes"] != 3 || !strings.Contains(result.Notes[0], "TOF/RAWDATA") {
			t.Errorf("the unwanted block is reported as %+v", result.Result)
		}
	}
}

func TestBadFilesCostOnlyThemselves(t *testing.T) {
	two := slices.Concat(marshal(t, 1, tpcBlock(0, 2)), marshal(t, 2, tpcBlock(0, 2)))
	cut, corrupt := two[:len(two)-1], marshal(t, 3, tpcBlock(0, 2), tpcBlock(1, 2))
	patchHeader(t, corrupt, 0, 0)
	expect(t, options(input(t, nil, []byte("\x06\x40\x00\x00"), cut, zstd.EncodeTo(nil, cut), corrupt)),
		"0.tf: the file is empty",
		`1.tf: not a raw timeframe file: it starts with "\x06@\x00\x00", not with an O2 header; it looks like bare readout pages`,
		"2.tf #1", "2.tf: timeframe 2 is cut off at byte 847 of 848; the file was read up to timeframe 1",
		"3.tf #1", "3.tf #2 failed: timeframe 2 is cut off at byte 847 of 848",
		"4.tf #3", "timeframe 1 is corrupt at byte 312: there is no O2 header; skipped 160 bytes")
}

func TestUncheckedSizeAllocatesNothing(t *testing.T) {
	file := marshal(t, 1, tpcBlock(0, 2))
	patchHeader(t, file, 76, 1<<8)
	le.PutUint64(file[104:], 1<<50)
	config := options(input(t, zstd.EncodeTo(nil, file)))
	config.Memory = 2 << 20
	expect(t, config, "0.tf #1 failed: timeframe 1 is cut off at byte 424 of 1125899906842624")
}

func TestIdentity(t *testing.T) {
	const atOrbit = 80
	dissenting, unsaid := marshal(t, 1, tpcBlock(0, 2), tpcBlock(1, 2), tpcBlock(2, 2)), marshal(t, 2, tpcBlock(0, 2))
	patchHeader(t, dissenting, atOrbit, 33)
	patchHeader(t, unsaid, atOrbit, 0xFFFFFFFF)
	device := start(t, options(input(t, dissenting, unsaid, marshal(t, 3))))
	result := next(t, device)
	if want := []string{"links disagree on the first orbit: 2 say 32, but TPC/RAWDATA/0 says 33"}; result.Identity.FirstOrbit != 32 || !slices.Equal(result.Damage, want) {
		t.Errorf("orbit %d, damage %q", result.Identity.FirstOrbit, result.Damage)
	}
	if got := next(t, device).Identity.FirstOrbit; got != 64 {
		t.Errorf("without an orbit in the headers, got %d instead of that of the pages", got)
	}
	if result := next(t, device); len(result.Values) != 0 || result.Identity.Run != 7 || result.Failure != "" {
		t.Errorf("an empty timeframe gives %+v", result)
	}
}

func TestSelectionAndLoops(t *testing.T) {
	var file []byte
	for counter := range uint32(5) {
		file = append(file, marshal(t, counter+1, tpcBlock(0, 2))...)
	}
	in := input(t, file)
	expect(t, options(in, "select=1, 4-9", "loop=2"), "0.tf #1", "0.tf #4", "0.tf #5", "0.tf #1", "0.tf #4", "0.tf #5")
	expect(t, options(in, "select=2", "loop=-1", "max-timeframes=2"), "0.tf #2", "0.tf #2")
	expect(t, options(in, "select=6", "loop=-1"), "none of the 5 timeframes has a counter that option select names")
	for _, wrong := range []string{"select=3-1", "select=x", "rate=-1", "only=its"} {
		if _, err := dpltest.Start(t.Context(), readerDevice(), options(in, wrong)); err == nil {
			t.Errorf("%s is accepted", wrong)
		}
	}
}

func TestRateWaitsUntilTheRunStops(t *testing.T) {
	device := start(t, options(input(t, marshal(t, 1)), "loop=2", "rate=0.0001"))
	next(t, device)
	time.AfterFunc(10*time.Millisecond, device.Stop)
	if events := story(t, device); len(events) > 0 {
		t.Errorf("the second timeframe did not wait: %q", events)
	}
}

func TestUnusedDataIsRefusedOrCounted(t *testing.T) {
	notice := block("FLP", "DISTSUBTIMEFRAME", 0, make([]byte, 32))
	config := dpltest.Config{Unwanted: []string{"ITS/RAWDATA", otherBlocks}, Options: []string{"refuse-unused=true", input(t,
		marshal(t, 1, tpcBlock(0, 2), notice),
		marshal(t, 2, tpcBlock(0, 2), tpcBlock(1, 3), tpcBlock(2, 4), block("ITS", tffile.RawData, 0, []byte("its"))))}}
	expect(t, config, "0.tf #1", "stop: 1.tf: timeframe 1 has data that this workflow would not store: "+
		"ITS/RAWDATA, TPC IDC pages, TPC SAC pages; give --only tpc-zs to leave it out")

	config.Options = append(config.Options, "only=tpc-zs", "select=2")
	want := map[string]int64{"unused_blocks": 1, "unused_block_bytes": 3, "unused_tpc_pages": 2}
	if diff := cmp.Diff(want, next(t, start(t, config)).Counts); diff != "" {
		t.Error(diff)
	}
}

func FuzzReader(f *testing.F) {
	file := slices.Concat(marshal(f, 1, tpcBlock(0, 2), tpcBlock(1, 3)), marshal(f, 2, block("ITS", "X", 0, []byte("x"))))
	f.Add(file, "1-5")
	f.Add(zstd.EncodeTo(nil, file), "2")
	f.Fuzz(func(t *testing.T, file []byte, selection string) {
		if new(counters).UnmarshalText([]byte(selection)) != nil {
			selection = "0-99"
		}
		events := story(t, start(t, options(input(t, file), "only=tpc-zs", "select="+selection)))
		if len(events) == 0 || strings.HasPrefix(events[len(events)-1], "stop: ") {
			t.Errorf("the file is not accounted for: %q", events)
		}
	})
}
