package jobs

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/driftline-dpl/driftline/internal/port"
)

// entry says which folder an input has, and what the file looked like when it was last submitted.
// Its place in the index, which only grows, is the number of its task.
type entry struct {
	Input  string `json:"input"`
	Folder string `json:"folder"`
	// A remote input has neither Bytes nor Modified.
	Bytes    int64 `json:"bytes,omitempty"`
	Modified int64 `json:"modified_ns,omitempty"`
	// address is that of a remote input which the present command names.
	address string
}

// remoteEntry names an input without its secrets, so that it stays the same when they are renewed. If the path
// has no extension, what is hidden in the query may be what names the file, and a checksum stands in for that.
func remoteEntry(address string) entry {
	name := port.HideSecrets(address)
	place, shown, _ := strings.Cut(name, "?")
	if _, query, _ := strings.Cut(address, "?"); query != shown && path.Ext(place) == "" {
		name += fmt.Sprintf("#%.8x", sha256.Sum256([]byte(query)))
	}
	return entry{Input: name, address: address}
}

// checkDistinct refuses inputs that could not be told apart in the index.
func checkDistinct(inputs []entry) error {
	addresses := map[string]string{}
	for _, input := range inputs {
		if other, seen := addresses[input.Input]; seen && other != input.address {
			return fmt.Errorf("several inputs are %s but for their secrets: name each file once, and by its path", input.Input)
		}
		addresses[input.Input] = input.address
	}
	return nil
}

const longestFolderName = 200

// plainFolder returns a file's name without its extensions, as that of a folder that is not hidden.
func plainFolder(input string) string {
	name := strings.TrimSuffix(path.Base(input), ".zst")
	name = strings.TrimSuffix(name, path.Ext(name))
	if name == "" || name[0] == '.' || name == "/" {
		name = "_" + strings.Trim(name, "/")
	}
	return strings.ToValidUTF8(name[:min(len(name), longestFolderName)], "")
}

// enter returns the index with the inputs in it, and the number of each. An input keeps the folder that
// it has. A new one gets its plain name, unless another has or wants that, in any case of letters.
// moved reports whether a new input is that of an old entry, in another place.
func enter(index, inputs []entry, moved func(old, input entry) bool) (_ []entry, numbers []int) {
	byInput, byPlain := make(map[string]int, len(index)), make(map[string][]int, len(index))
	claims := make(map[string]int, len(inputs))
	for number, old := range index {
		byInput[old.Input] = number
		plain := strings.ToLower(plainFolder(old.Input))
		byPlain[plain] = append(byPlain[plain], number)
		claims[strings.ToLower(old.Folder)]++
	}
	known := len(index)
	for _, input := range inputs {
		number, found := byInput[input.Input]
		plain := strings.ToLower(plainFolder(input.Input))
		for i := 0; !found && i < len(byPlain[plain]); i++ {
			if number = byPlain[plain][i]; moved(index[number], input) {
				found, index[number].Input = true, input.Input
			}
		}
		if !found {
			number, index = len(index), append(index, input)
			claims[plain]++
		}
		byInput[input.Input], numbers = number, append(numbers, number)
	}
	for number := known; number < len(index); number++ {
		added := &index[number]
		if added.Folder = plainFolder(added.Input); claims[strings.ToLower(added.Folder)] > 1 {
			added.Folder += fmt.Sprintf("-%.8x", sha256.Sum256([]byte(added.Input)))
		}
	}
	return index, numbers
}
