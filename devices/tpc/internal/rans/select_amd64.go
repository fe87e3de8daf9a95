package rans

import "golang.org/x/sys/cpu"

func init() {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT {
		vector = kernels{
			widen8: widen8AVX2, widen16: widen16AVX2, widen32: widen32AVX2,
			narrow8: narrow8AVX2, narrow16: narrow16AVX2, narrow32: narrow32AVX2,
			decode: decodeAVX2, lookUp: lookUpAVX2, encode: encodeAVX2,
		}
	}
}
