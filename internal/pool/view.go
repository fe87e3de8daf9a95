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
		if *mapping, err = mapAligned(file, info.Size(), protection); err != nil {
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
		step := int64(populateStep)
		if size >= hugePage/2 {
			step = hugePage
		}
		to := min(leased, (offset+size+step-1)/step*step-offset)
		v.populated[offset] = to
		v.askForHugePages(offset+from, offset+to)
		_ = unix.Madvise(v.writable[offset+from:offset+to], unix.MADV_POPULATE_WRITE) // before Linux 5.14, faults do it
		if err := v.checkPlacement(offset + to - 1); err != nil {
			return nil, err
		}
	}
	return v.writable[offset : offset+size : offset+size], nil
}

const hugePage = 2 << 20

// askForHugePages backs the whole huge pages within a range by such, which are several times cheaper to get,
// map and free. Unlike the hint MADV_HUGEPAGE, this works whatever shmem_enabled says, from Linux 6.1.
// The kernel wants each to have a small page already.
func (v *View) askForHugePages(from, to int64) {
	from, to = (from+hugePage-1)&^(hugePage-1), to&^(hugePage-1)
	for at := from; at < to; at += hugePage {
		_ = unix.Madvise(v.writable[at:at+1], unix.MADV_POPULATE_WRITE)
	}
	if from < to {
		_ = unix.Madvise(v.writable[from:to], unix.MADV_COLLAPSE) // small pages do as well
	}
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

// mapAligned maps a file at a multiple of the size of a huge page.
func mapAligned(file *os.File, size int64, protection int) ([]byte, error) {
	room, err := unix.MmapPtr(-1, 0, nil, uintptr(size+hugePage), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	start := unsafe.Add(room, -uintptr(room)%hugePage)
	_, err = unix.MmapPtr(int(file.Fd()), 0, start, uintptr(size), protection, unix.MAP_SHARED|unix.MAP_NORESERVE|unix.MAP_FIXED)
	return unsafe.Slice((*byte)(start), size), err
}
