package rootio

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
)

// Tree is a table of entries, stored by branch.
type Tree struct {
	// Entries is the number that the tree declares, or in a damaged file that of its longest branch.
	Entries int64
	// Branches holds the branches of all levels by their full names.
	Branches map[string]*Branch
}

// Branch reads one member of each entry. Different branches may be used at the same time.
type Branch struct {
	name    string
	file    *File
	places  []basketPlace
	entries int64

	loaded basket // the basket read last
	number int    // of that basket, plus 1
	err    error  // from reading it
}

// basketPlace tells where a run of entries is: at a place in the file, or inside the tree's own record.
type basketPlace struct {
	firstEntry int64
	at         int64
	embedded   *basket
}

type storedTree struct {
	Entries  int64     `root:"fEntries"`
	Branches []*Object `root:"fBranches"`
}

type storedBranch struct {
	Name       string    `root:"fName"`
	Entries    int64     `root:"fEntries"`
	Written    int       `root:"fWriteBasket"`
	FirstEntry []int64   `root:"fBasketEntry"`
	Positions  []int64   `root:"fBasketSeek"`
	Baskets    []any     `root:"fBaskets"`
	Branches   []*Object `root:"fBranches"`
}

// Tree opens the named tree. If the tree's record is unsound, it sets [File.Damage]. In a damaged file
// each branch has the baskets that were found, up to the first missing one.
func (f *File) Tree(name string) (*Tree, error) {
	tree := &Tree{Branches: map[string]*Branch{}}
	key, err := f.Key(name)
	if err == nil {
		err = f.readTree(tree, key)
	}
	if err != nil && f.Damage == nil {
		err = f.salvage(err)
	}
	if f.Damage == nil || err != nil && !IsDamage(err) {
		return tree, err
	}
	if tree = f.salvageTree(name, tree); len(tree.Branches) == 0 {
		return nil, f.Damage
	}
	return tree, nil
}

func (f *File) readTree(tree *Tree, key Key) error {
	value, err := f.Value(key)
	if err != nil {
		return err
	}
	var stored storedTree
	if err := Unmarshal(value, &stored); err != nil {
		return fmt.Errorf("tree %q: %w", key.Name, err)
	}
	tree.Entries = stored.Entries
	longest := int64(0)
	for pending := slices.Clone(stored.Branches); len(pending) > 0; pending = pending[1:] {
		branch, children, err := f.readBranch(pending[0])
		if err == nil && tree.Branches[branch.name] != nil {
			err = corruptf("two branches are named %q", branch.name)
		}
		if err != nil {
			return fmt.Errorf("tree %q: %w", key.Name, err)
		}
		tree.Branches[branch.name] = branch
		longest = max(longest, branch.entries)
		pending = append(pending, children...)
	}
	if tree.Entries != longest {
		return corruptf("tree %q claims %d entries, but its longest branch has %d", key.Name, tree.Entries, longest)
	}
	return nil
}

func (f *File) readBranch(object *Object) (*Branch, []*Object, error) {
	var stored storedBranch
	if object == nil {
		return nil, nil, corruptf("a branch is missing")
	}
	if err := Unmarshal(object, &stored); err != nil {
		return nil, nil, err
	}
	if stored.Written < 0 || stored.Written > min(len(stored.FirstEntry), len(stored.Positions)) {
		return nil, nil, corruptf("branch %q claims %d baskets", stored.Name, stored.Written)
	}
	branch := &Branch{name: stored.Name, file: f, entries: stored.Entries}
	for i := range stored.Written {
		branch.places = append(branch.places, basketPlace{firstEntry: stored.FirstEntry[i], at: stored.Positions[i]})
	}
	if stored.Written < len(stored.Baskets) {
		if last, ok := stored.Baskets[stored.Written].(*basket); ok && last.entries > 0 {
			branch.places = append(branch.places, basketPlace{firstEntry: stored.Entries - int64(last.entries), embedded: last})
		}
	}
	return branch, stored.Branches, nil
}

// salvageTree puts together the baskets found in the file and those that only an earlier tree record holds.
func (f *File) salvageTree(name string, saved *Tree) *Tree {
	tree := &Tree{Branches: map[string]*Branch{}}
	add := func(branchName string, number, entries int, place basketPlace) {
		branch := cmp.Or(tree.Branches[branchName], &Branch{name: branchName, file: f})
		if uint16(number) != uint16(len(branch.places)) || entries <= 0 {
			return
		}
		place.firstEntry = branch.entries
		branch.places = append(branch.places, place)
		branch.entries += int64(entries)
		tree.Branches[branchName], tree.Entries = branch, max(tree.Entries, branch.entries)
	}
	for _, key := range inBranchOrder(f.baskets) {
		if key.Title == name && key.entries <= key.PlainBytes {
			add(key.Name, key.Cycle, key.entries, basketPlace{at: key.at})
		}
	}
	for _, branch := range saved.Branches {
		if n := len(branch.places) - 1; n >= 0 && branch.places[n].embedded != nil {
			add(branch.name, n, branch.places[n].embedded.entries, branch.places[n])
		}
	}
	return tree
}

// inBranchOrder sorts baskets by their number. ROOT may have put a late one into an early gap of the file.
func inBranchOrder(baskets []Key) []Key {
	type label struct {
		tree, branch string
		cycle        int
	}
	sorted, wraps := slices.Clone(baskets), map[label]int{}
	for i, key := range sorted {
		l := label{key.Title, key.Name, key.Cycle}
		sorted[i].Cycle += wraps[l] << 16
		wraps[l]++
	}
	slices.SortStableFunc(sorted, func(a, b Key) int { return a.Cycle - b.Cycle })
	return sorted
}

// Entries returns the number of entries in the branch.
func (b *Branch) Entries() int64 { return b.entries }

// Entry returns the stored bytes of an entry. They are valid until the next call.
func (b *Branch) Entry(entry int64) ([]byte, error) {
	data, err := b.entry(entry)
	if err != nil {
		return nil, fmt.Errorf("branch %s: %w", b.name, err)
	}
	return data, nil
}

// basketOf returns the number of an entry's basket, plus 1.
func (b *Branch) basketOf(entry int64) int {
	return sort.Search(len(b.places), func(i int) bool { return b.places[i].firstEntry > entry })
}

func (b *Branch) entry(entry int64) ([]byte, error) {
	number := b.basketOf(entry)
	if number == 0 || entry >= b.entries {
		return nil, cmp.Or(b.file.Damage, corruptf("it has only %d entries", b.entries))
	}
	place := b.places[number-1]
	if place.embedded != nil {
		return place.embedded.entry(entry - place.firstEntry)
	}
	if b.number != number {
		b.number, b.err = number, b.loaded.read(b.file, place.at, b.name)
	}
	if b.err != nil {
		return nil, b.err
	}
	return b.loaded.entry(entry - place.firstEntry)
}

// EntryIn is [Branch.Entry] for entries that may be large. One that has a basket to itself is read into the
// buffer, which grows as needed, so that many branches can share their memory.
func (b *Branch) EntryIn(buffer *[]byte, entry int64) ([]byte, error) {
	if number := b.basketOf(entry); number == 0 || b.places[number-1].firstEntry != entry ||
		entry+1 < b.entries && b.basketOf(entry+1) == number {
		return b.Entry(entry)
	}
	borrower := Branch{name: b.name, file: b.file, places: b.places, entries: b.entries, loaded: basket{data: *buffer}}
	data, err := borrower.Entry(entry)
	*buffer = borrower.loaded.data
	return data, err
}

// Trim drops the branch's own buffer, which otherwise serves the next basket, if it is larger than maxBytes.
func (b *Branch) Trim(maxBytes int) {
	if cap(b.loaded.data) > maxBytes {
		b.loaded, b.number, b.err = basket{}, 0, nil
	}
}
