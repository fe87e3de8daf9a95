// Package usage reads from compiled code what its kernels need of the hardware.
package usage

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// Kernel is what one kernel uses. PTX tells only its local and private memory.
type Kernel struct {
	Name            string `msgpack:".name"`
	VectorRegisters int    `msgpack:".vgpr_count"`
	ScalarRegisters int    `msgpack:".sgpr_count"`
	VectorSpills    int    `msgpack:".vgpr_spill_count"`
	ScalarSpills    int    `msgpack:".sgpr_spill_count"`
	LocalBytes      int    `msgpack:".group_segment_fixed_size"`
	// PrivateBytes is each thread's memory outside registers, as for an array with a varying index.
	PrivateBytes int `msgpack:".private_segment_fixed_size"`
}

func (k Kernel) String() string {
	return fmt.Sprintf("%-20s %3d vector and %3d scalar registers, %d spilled, %5d B local, %d B private",
		k.Name, k.VectorRegisters, k.ScalarRegisters, k.VectorSpills+k.ScalarSpills, k.LocalBytes, k.PrivateBytes)
}

// The most local memory that a kernel may declare.
const (
	amdLocalBytes    = 64 << 10
	nvidiaLocalBytes = 48 << 10
)

// Check returns the kernels of an AMD code object or of clang's PTX, and an error for each that spills
// registers or has too much local memory.
func Check(code []byte) (kernels []Kernel, err error) {
	limit := nvidiaLocalBytes
	if bytes.HasPrefix(code, []byte(elf.ELFMAG)) {
		limit = amdLocalBytes
		kernels, err = ofCodeObject(code)
	} else {
		kernels = ofPTX(string(code))
	}
	if err == nil && len(kernels) == 0 {
		err = errors.New("the code has no kernel")
	}
	for _, k := range kernels {
		if spills := k.VectorSpills + k.ScalarSpills; spills > 0 {
			err = errors.Join(err, fmt.Errorf("kernel %s spills %d vector and %d scalar registers", k.Name, k.VectorSpills, k.ScalarSpills))
		}
		if k.LocalBytes > limit {
			err = errors.Join(err, fmt.Errorf("kernel %s has %d bytes of local memory, and may have %d", k.Name, k.LocalBytes, limit))
		}
	}
	return kernels, err
}

// ofCodeObject reads the note that describes the kernels to ROCm's loader.
func ofCodeObject(code []byte) ([]Kernel, error) {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	var note []byte
	if section := file.Section(".note"); section != nil {
		note, _ = section.Data()
	}
	const metadataType, headerBytes = 32, 20 // three words, and "AMDGPU" padded
	if len(note) < headerBytes || binary.LittleEndian.Uint32(note[8:]) != metadataType {
		return nil, errors.New("the code object has no metadata")
	}
	// Unmarshal would allocate whatever length a damaged array claims.
	if err := msgpack.NewDecoder(bytes.NewReader(note[headerBytes:])).Skip(); err != nil {
		return nil, fmt.Errorf("the code object's metadata is damaged: %w", err)
	}
	var metadata struct {
		Kernels []Kernel `msgpack:"amdhsa.kernels"`
	}
	err = msgpack.Unmarshal(note[headerBytes:], &metadata)
	return metadata.Kernels, err
}

// ofPTX adds up the variables that each entry declares or names.
func ofPTX(text string) (kernels []Kernel) {
	variable := regexp.MustCompile(`\.(shared|local) \.align \d+ \.[a-z](\d\d?) ([\w$]+)(?:\[(\d{1,9})\])?;`)
	variables := variable.FindAllStringSubmatch(text, -1)
	for _, entry := range strings.Split(text, ".entry ")[1:] {
		body, _, _ := strings.Cut(entry, "\n}\n")
		name, _, _ := strings.Cut(body, "(")
		kernel := Kernel{Name: name}
		for _, v := range variables {
			if !regexp.MustCompile(`[^\w$]` + regexp.QuoteMeta(v[3]) + `[^\w$]`).MatchString(body) {
				continue
			}
			bits, _ := strconv.Atoi(v[2])
			elements, _ := strconv.Atoi(v[4])
			if size := bits / 8 * max(1, elements); v[1] == "shared" {
				kernel.LocalBytes += size
			} else {
				kernel.PrivateBytes += size
			}
		}
		kernels = append(kernels, kernel)
	}
	return kernels
}
