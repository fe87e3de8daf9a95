package gpu

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"sync"
	"unsafe"
)

// leastPinned is the size from which a copy is worth registering its memory.
const leastPinned = 256 << 10

// pins knows which host memory is pinned. A copy to or from such memory runs at the speed of the bus and
// beside kernels, but has to lie within one registration. Registering costs more than a copy, so it lasts.
type pins struct {
	// lock is held for reading while a copy is queued, so that its borders stay as they are.
	lock sync.RWMutex
	// ranges rise and do not overlap.
	ranges   []pinned
	pinnable func(memory []byte) (writable []byte, ok bool)
	refused  bool
}

type pinned struct {
	from, to uintptr
	// registered keeps the memory alive. It is nil for what AllocHost gave.
	registered []byte
}

// PinOnUse makes large copies register their host memory, where pinnable allows it. pinnable returns the
// same memory through a writable mapping. Its pages must stay until [Device.Unpin].
func (d *Device) PinOnUse(pinnable func(memory []byte) (writable []byte, ok bool)) {
	d.pins.lock.Lock()
	defer d.pins.lock.Unlock()
	d.pins.pinnable = pinnable
}

// Unpin ends every registration that touches the memory, after the work that is queued.
func (d *Device) Unpin(memory []byte) error {
	from := addressOf(memory)
	return d.unpin(from, from+uintptr(len(memory)))
}

// unpinAll ends all registrations.
func (d *Device) unpinAll() { _ = d.unpin(0, ^uintptr(0)) }

func (d *Device) unpin(from, to uintptr) error {
	p := &d.pins
	p.lock.Lock()
	defer p.lock.Unlock()
	touched := func(r pinned) bool { return r.registered != nil && r.from < to && from < r.to }
	ranges := slices.Clone(p.ranges)
	if !slices.ContainsFunc(ranges, touched) {
		return nil
	}
	p.ranges = slices.DeleteFunc(p.ranges, touched)
	return d.do(func() error {
		err := d.rt.Do(d.rt.DeviceSync)
		for _, r := range ranges {
			if touched(r) {
				err = cmp.Or(err, d.rt.Do(d.rt.Unregister, r.from))
			}
		}
		return err
	})
}

// transfer calls queue for each part of the memory that is within one registration or outside all.
func (d *Device) transfer(memory []byte, queue func(offset, host, size uintptr) error) error {
	p := &d.pins
	memory, missing := p.look(memory)
	if missing {
		d.register(memory)
	}
	p.lock.RLock()
	defer p.lock.RUnlock()
	start := addressOf(memory)
	for at, end := start, start+uintptr(len(memory)); at < end; {
		to, _ := p.next(at, end)
		if err := d.do(func() error { return queue(at-start, at, to-at) }); err != nil {
			return err
		}
		at = to
	}
	return nil
}

// look returns the memory as it is to be copied, and whether some of it is yet to be registered.
func (p *pins) look(memory []byte) (_ []byte, missing bool) {
	p.lock.RLock()
	defer p.lock.RUnlock()
	if p.pinnable == nil {
		return memory, false
	}
	writable, ok := p.pinnable(memory)
	if !ok {
		return memory, false
	}
	_, _, missing = p.firstGap(writable)
	return writable, missing && len(writable) >= leastPinned && !p.refused
}

// register pins those pages of the memory that are not pinned yet.
func (d *Device) register(memory []byte) {
	p := &d.pins
	p.lock.Lock()
	defer p.lock.Unlock()
	for !p.refused {
		from, to, found := p.firstGap(memory)
		if !found {
			return
		}
		if err := d.do(func() error { return d.rt.Do(d.rt.Register, from, to-from, 0) }); err != nil {
			slog.Warn("host memory cannot be pinned, so copies will be slower", "cause", err)
			p.refused = true
			return
		}
		p.insert(pinned{from, to, memory})
	}
}

// firstGap returns the first run of the memory's pages that are not pinned.
func (p *pins) firstGap(memory []byte) (from, to uintptr, found bool) {
	start, page := addressOf(memory), uintptr(os.Getpagesize())
	end := (start + uintptr(len(memory)) + page - 1) &^ (page - 1)
	for from = start &^ (page - 1); from < end; from = to {
		var isPinned bool
		if to, isPinned = p.next(from, end); !isPinned {
			return from, to, true
		}
	}
	return 0, 0, false
}

// next returns the first border of a range after at, or end if that comes first.
func (p *pins) next(at, end uintptr) (border uintptr, isPinned bool) {
	i := p.firstEndingAfter(at)
	switch {
	case i == len(p.ranges):
		return end, false
	case p.ranges[i].from > at:
		return min(end, p.ranges[i].from), false
	}
	return min(end, p.ranges[i].to), true
}

func (p *pins) firstEndingAfter(address uintptr) int {
	i, _ := slices.BinarySearchFunc(p.ranges, address+1, func(r pinned, least uintptr) int { return cmp.Compare(r.to, least) })
	return i
}

func (p *pins) insert(r pinned) { p.ranges = slices.Insert(p.ranges, p.firstEndingAfter(r.from), r) }

func (p *pins) own(address, size uintptr) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.insert(pinned{from: address, to: address + size})
}

func (p *pins) disown(address uintptr) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.ranges = slices.DeleteFunc(p.ranges, func(r pinned) bool { return r.from == address && r.registered == nil })
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }
