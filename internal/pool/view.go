package pool

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// View is a device's side of the pool: all of it mapped twice, for inputs and for outputs.
type View struct {
	readOnly, writable []byte
	// numaNode is where this process's pages must lie, or -1.
	numaNode int
	// populated has, for each buffer's offset, how much of it this process has had pages for.
	populated map[int64]int64
}

// Map maps an inherited pool and closes the file, so that no child gets it.
func Map(file *os.File, numaNode int) (*View, error) {
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	view := &View{numaNode: numaNode, populated: map[int64]int64{}}
	for mapping, protection := range map[*[]byte]int{&view.readOnly: unix.PROT_READ, &view.writable: unix.PROT_READ | unix.PROT_WRITE} {
		if *mapping, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), protection, unix.MAP_SHARED|unix.MAP_NORESERVE); err != nil {
			return nil, fmt.Errorf("mapping the memory pool: %w", err)
		}
		// A core dump would give every address of the sparse range a page.
		if err := unix.Madvise(*mapping, unix.MADV_DONTDUMP); err != nil {
			return nil, fmt.Errorf("keeping the memory pool out of core dumps: %w", err)
		}
	}
	return view, nil
}

// Input returns a range that cannot be written to.
func (v *View) Input(offset, size int64) []byte {
	return v.readOnly[offset : offset+size : offset+size]
}

const (
	populateStep  = 64 << 10
	mostPopulated = 4096
)

// Output returns a range to write to, at the start of a lease. It gets the missing pages in one
// system call, which is cheaper than a fault for each.
func (v *View) Output(offset, size, leased int64) ([]byte, error) {
	if from := v.populated[offset]; from < size {
		if len(v.populated) > mostPopulated {
			clear(v.populated)
		}
		to := min(leased, (size+populateStep-1)/populateStep*populateStep)
		v.populated[offset] = to
		_ = unix.Madvise(v.writable[offset+from:offset+to], unix.MADV_POPULATE_WRITE) // before Linux 5.14, faults do it
		if err := v.checkPlacement(offset + to - 1); err != nil {
			return nil, err
		}
	}
	return v.writable[offset : offset+size : offset+size], nil
}

func (v *View) checkPlacement(offset int64) error {
	if v.numaNode < 0 {
		return nil
	}
	const nodeOfAddress = 1 | 2 // MPOL_F_NODE | MPOL_F_ADDR
	var node int32
	if _, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&node)), 0, 0,
		uintptr(unsafe.Pointer(&v.writable[offset])), nodeOfAddress, 0); errno != 0 {
		return fmt.Errorf("checking the NUMA node of the pool's pages: %w", errno)
	}
	if int(node) != v.numaNode {
		return fmt.Errorf("its pages of the pool lie on NUMA node %d instead of %d", node, v.numaNode)
	}
	return nil
}
