// Package aot is the format of the code that programs embed: a file for each target, with every variant.
package aot

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
)

// PTX is the target whose code NVIDIA's driver compiles for that and every later architecture.
const PTX = "sm_70"

// Targets returns the architectures that get code ahead of time.
func Targets() []string { return []string{"gfx906", "gfx908", "gfx90a", "gfx942", PTX} }

// TargetOf returns the target whose code runs on an architecture.
func TargetOf(arch string) (target string, found bool) {
	if number, nvidia := strings.CutPrefix(arch, "sm_"); nvidia {
		capability, err := strconv.Atoi(number)
		return PTX, err == nil && capability >= 70
	}
	return arch, slices.Contains(Targets(), arch)
}

// Bundle maps the [Key] of a source to its code. So code is never used for a source that has changed.
type Bundle map[string][]byte

// Key returns the hash of a source.
func Key(source string) string {
	sum := sha256.Sum256([]byte(source))
	return hex.EncodeToString(sum[:])
}

// File returns where a program has a target's bundle.
func File(target string) string { return "aot/" + target + ".zst" }

// Read returns a program's bundle for a target.
func Read(files fs.FS, target string) (bundle Bundle, err error) {
	data, err := fs.ReadFile(files, File(target))
	if err == nil {
		data, err = zstd.DecodeTo(nil, data)
	}
	if err == nil {
		err = cbor.Unmarshal(data, &bundle)
	}
	return bundle, err
}

// Encode returns the content of the bundle's file, always the same.
func (b Bundle) Encode() ([]byte, error) {
	mode, err := cbor.CanonicalEncOptions().EncMode()
	if err != nil {
		return nil, err
	}
	data, err := mode.Marshal(b)
	if err != nil {
		return nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(data, nil), encoder.Close()
}
