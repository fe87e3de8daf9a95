// Package asmgen holds what the TPC's assembly generators share.
package asmgen

import (
	"encoding/binary"
	"flag"
	"log"
	"os"
	"regexp"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// Constant declares read-only data from a slice of fixed-size numbers, and returns its address.
func Constant(name string, values any) operand.Mem {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err)
	}
	address := build.GLOBL(name, build.RODATA|build.NOPTR)
	data = append(data, make([]byte, -len(data)&7)...)
	for at := 0; at < len(data); at += 8 {
		build.DATA(at, operand.U64(binary.LittleEndian.Uint64(data[at:])))
	}
	return address
}

// GenerateAVX2 is avo's Generate, but fails if avo has handed out a register that only AVX-512 has.
// Some instructions would assemble with one, and crash on other processors.
func GenerateAVX2() {
	build.Generate()
	path := flag.Lookup("out").Value.String()
	assembly, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	if register := regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`).Find(assembly); register != nil {
		log.Fatalf("%s uses %s: keep fewer vectors alive", path, register)
	}
}
