package hip

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// reserved holds the words of C++, GPU compilers and the prelude that Go allows as names.
var reserved = strings.Fields(`
	alignas alignof and and_eq asm auto bitand bitor bool catch char char8_t char16_t char32_t class compl concept
	consteval constexpr constinit const_cast co_await co_return co_yield decltype delete do double dynamic_cast enum
	explicit export extern false float friend inline int long mutable namespace new noexcept not not_eq nullptr
	operator or or_eq private protected public register reinterpret_cast requires short signed sizeof static
	static_assert static_cast template this thread_local throw true try typedef typeid typename typeof union unsigned
	using virtual void volatile wchar_t while xor xor_eq
	assert errno linux unix offsetof blockDim blockIdx gridDim threadIdx warpSize f32 i8 i16 i32 u8 u16 u32`)

// macroLike matches what a compiler or the prelude may have defined.
var macroLike = regexp.MustCompile(`^[A-Z][A-Z0-9_]+$`)

// names is the set of names that a scope has given out.
type names map[string]bool

// claim returns a new C++ name that is as near to a Go name as it can be.
func (n names) claim(goName string) string {
	var spelled strings.Builder
	for _, letter := range strings.ReplaceAll(goName, ".", "_") {
		if letter > unicode.MaxASCII {
			fmt.Fprintf(&spelled, "u%x", letter)
		} else {
			spelled.WriteRune(letter)
		}
	}
	base := spelled.String()
	if base[0] == '_' {
		base = "x" + base
	}
	if slices.Contains(reserved, base) || macroLike.MatchString(base) {
		base += "_"
	}
	name := base
	for number := 2; n[name]; number++ {
		name = fmt.Sprintf("%s_%d", base, number)
	}
	n[name] = true
	return name
}
