package gpu

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/driftline-dpl/driftline/gpu/internal/native"
)

// Module is one variant of a program, loaded on a device.
type Module struct {
	Device  *Device
	Variant Variant
	// Embedded says that the code was compiled ahead of time.
	Embedded bool

	handle uintptr
	// code must outlive the handle: ROCm keeps pointing to it.
	code []byte
}

// Kernel is a function of a module.
type Kernel struct {
	Name string
	// Block is the number of threads in each block.
	Block int

	handle, argumentBytes uintptr
}

// Load loads a variant of the stage's program, untested; "" is the default one. It compiles the program
// under [Config.RTC], and if no embedded code fits the card.
func (d *Device) Load(ctx context.Context, stage Stage, variant string) (*Module, error) {
	m := &Module{Device: d}
	var err error
	if m.Variant, err = stage.Program.Variant(d.Info.Arch, variant); err != nil {
		return nil, err
	}
	if m.code, m.Embedded, err = stage.code(ctx, d.Info, m.Variant, d.config); err != nil {
		return nil, err
	}
	m.code = append(m.code, 0) // PTX is a C string
	d.lock.Lock()
	d.modules[m] = true
	d.lock.Unlock()
	if m.handle, err = d.create(d.rt.ModuleLoad, d.rt.ModuleUnload, addressOf(m.code)); err != nil {
		m.Close()
		return nil, fmt.Errorf("loading %s: %w", stage.Program.Name(), err)
	}
	return m, nil
}

// Close unloads the module. None of its kernels may be queued.
func (m *Module) Close() {
	d := m.Device
	d.release(m.handle)
	m.handle = 0
	d.lock.Lock()
	defer d.lock.Unlock()
	delete(d.modules, m)
}

// Kernel returns the kernel that the source defines with KERNEL(name, ...).
func (m *Module) Kernel(name string) (*Kernel, error) {
	rt := m.Device.rt
	var handle, shapeAt, shapeBytes uintptr
	var shape struct{ block, argumentBytes uint32 }
	if err := m.Device.do(func() error {
		err := rt.Do(rt.ModuleFunction, uintptr(unsafe.Pointer(&handle)), m.handle, uintptr(unsafe.Pointer(native.CString(name))))
		if err == nil {
			err = rt.Do(rt.ModuleGlobal, uintptr(unsafe.Pointer(&shapeAt)), uintptr(unsafe.Pointer(&shapeBytes)), m.handle,
				uintptr(unsafe.Pointer(native.CString(name+"_shape"))))
		}
		if err == nil {
			err = rt.Do(rt.DownloadNow, uintptr(unsafe.Pointer(&shape)), shapeAt, unsafe.Sizeof(shape))
		}
		return err
	}); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return &Kernel{Name: name, Block: int(shape.block), handle: handle, argumentBytes: uintptr(shape.argumentBytes)}, nil
}

// Blocks returns how many blocks have a thread for each of that many items.
func (k *Kernel) Blocks(items int) int { return (items + k.Block - 1) / k.Block }
