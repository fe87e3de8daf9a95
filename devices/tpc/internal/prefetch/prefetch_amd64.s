#include "textflag.h"

TEXT ·Lines(SB), NOSPLIT, $0-24
	MOVQ       a+0(FP), AX
	MOVQ       b+8(FP), BX
	MOVQ       c+16(FP), CX
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	PREFETCHT0 (BX)
	PREFETCHT0 (CX)
	RET

// The number of rounds depends on the length alone, which the processor can foresee better than the alignment.
TEXT ·bytes(SB), NOSPLIT, $0-16
	MOVQ       at+0(FP), AX
	MOVQ       length+8(FP), CX
	PREFETCHT0 -1(AX)(CX*1)

round:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	SUBQ       $64, CX
	JG         round
	RET
