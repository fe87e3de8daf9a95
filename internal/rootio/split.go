package rootio

import (
	"fmt"
	"slices"
	"strings"
)

// Layout is the shape of a tree whose entries are objects, split into a branch per member.
type Layout struct {
	Name, Title string
	Classes     Classes // of the objects and their members
	Branches    []TopBranch
}

// TopBranch holds one object per entry. If its name ends in a dot, the names of its members' branches start with it.
type TopBranch struct {
	Name, Class string
}

// Kinds of TBranchElement.
const (
	memberBranch = 0
	baseBranch   = 1
	objectBranch = 2
)

const (
	topID     = -2 // stands for a member's number in a top branch
	fullSplit = 99
)

// splitBranch is a branch being written.
type splitBranch struct {
	name        string
	class       *Class  // that has the member, or that a top branch holds
	parentClass string  // that the branch was split from
	member      *Member // nil for a top branch
	id          int
	kind        int
	splitLevel  int
	children    []*splitBranch

	top     int      // the entry's object that has the member
	path    []string // the members that lead from that object to the one that has the member
	baskets []writtenBasket
}

type writtenBasket struct {
	at                      int64
	recordBytes, entryBytes int32
}

// split returns the top branches, and those that hold data in depth-first order.
func (l *Layout) split() (tops, holders []*splitBranch) {
	for i, top := range l.Branches {
		b := &splitBranch{name: top.Name, class: l.Classes.Named(top.Class), id: topID, splitLevel: fullSplit}
		s := splitter{classes: l.Classes, top: i, holders: &holders}
		if strings.HasSuffix(top.Name, ".") {
			s.prefix = top.Name
		}
		b.children = s.members(b.class, b.class.Name)
		tops = append(tops, b)
	}
	return tops, holders
}

// splitter is a place within an entry's object.
type splitter struct {
	classes Classes
	holders *[]*splitBranch
	top     int
	prefix  string
	path    []string
	inBase  bool
}

func (s splitter) enter(name string) splitter {
	s.prefix, s.path = s.prefix+name+".", append(slices.Clip(s.path), name)
	return s
}

// members makes the branches for a class's members as ROOT does.
func (s splitter) members(class *Class, parentClass string) []*splitBranch {
	var branches []*splitBranch
	for id := range class.Members {
		m := &class.Members[id]
		b := &splitBranch{
			name: s.prefix + m.Name, class: class, parentClass: parentClass, member: m, id: id, top: s.top, path: s.path,
		}
		switch {
		case m.TypeName == baseTypeName:
			inner := s
			inner.inBase = true
			b.kind, b.splitLevel, b.children = baseBranch, fullSplit-1, inner.members(s.classes.Named(m.Name), m.Name)
		case m.Type == AnyObject && s.inBase: // within a base class, an object has no branch of its own
			branches = append(branches, s.enter(m.Name).members(s.classes.Named(m.TypeName), class.Name)...)
			continue
		case m.Type == AnyObject:
			b.kind, b.splitLevel = objectBranch, fullSplit-1
			b.children = s.enter(m.Name).members(s.classes.Named(m.TypeName), m.TypeName)
		default:
			if m.Length > 0 {
				b.name += fmt.Sprintf("[%d]", m.Length)
			} else if len(s.path) == 0 && !s.inBase {
				b.splitLevel = fullSplit - 1
			}
			*s.holders = append(*s.holders, b)
		}
		branches = append(branches, b)
	}
	return branches
}

func (b *splitBranch) holdsData() bool { return b.member != nil && b.kind == memberBranch }

// hasOffsets reports whether the branch's baskets end in a table of entry offsets.
func (b *splitBranch) hasOffsets() bool { return !b.holdsData() || b.member.Type >= CountedArray }

// treeRecord builds the TTree that indexes the baskets written.
type treeRecord struct {
	entries int
	bytes   int64
	leaves  []any
}

func (l *Layout) treeObject(tops []*splitBranch, entries int) *Object {
	r := treeRecord{entries: entries}
	branches := r.branches(tops)
	const mustCleanupBit, noLimit = 1 << 3, 1_000_000_000_000
	return &Object{Class: tTree.Name, Members: map[string]any{
		"fName": l.Name, "fTitle": l.Title, "fEntries": entries, "fTotBytes": r.bytes, "fZipBytes": r.bytes,
		"fBranches": branches, "fLeaves": r.leaves,
		// ROOT's defaults
		"fBits": mustCleanupBit, "fLineColor": 602, "fLineStyle": 1, "fLineWidth": 1, "fFillStyle": solidFill,
		"fMarkerColor": 1, "fMarkerStyle": 1, "fMarkerSize": 1, "fWeight": 1, "fScanField": 25,
		"fDefaultEntryOffsetLen": defaultOffsets, "fMaxEntries": noLimit, "fMaxEntryLoop": noLimit,
		"fAutoSave": -300_000_000, "fAutoFlush": -30_000_000, "fEstimate": 1_000_000,
	}}
}

const (
	solidFill      = 1001
	defaultOffsets = 1000

	anyObjectBit   = 1 << 17 // of a branch whose class does not derive from TObject
	noBufferMapBit = 1 << 22 // of a branch without pointers to objects
	zombieBit      = 1 << 26 // which ROOT leaves on the leaf of a counted array
)

func (r *treeRecord) branches(siblings []*splitBranch) []any {
	var objects []any
	byMember := map[string]*Object{}
	for _, b := range siblings {
		object := r.branch(b)
		if b.holdsData() {
			byMember[b.member.Name] = object
			if counter := byMember[b.member.CountName]; counter != nil {
				linkCounter(b, object, counter)
			}
		}
		objects = append(objects, object)
	}
	return objects
}

func (r *treeRecord) branch(b *splitBranch) *Object {
	const basketBytes, zlibOff = 32000, 100
	members := map[string]any{
		"fName": b.name, "fTitle": b.name, "fBits": noBufferMapBit, "fFillStyle": solidFill,
		"fCompress": zlibOff, "fBasketSize": basketBytes, "fSplitLevel": b.splitLevel, "fEntries": r.entries,
		"fClassName": b.class.Name, "fParentName": b.parentClass, "fCheckSum": b.class.Checksum,
		"fClassVersion": b.class.Version, "fID": b.id, "fType": b.kind, "fStreamerType": -1,
	}
	switch {
	case b.member == nil:
		members["fBits"] = noBufferMapBit | anyObjectBit
	case b.member.Type == AnyObject+FixedArray:
		members["fBits"] = anyObjectBit
		fallthrough
	default:
		members["fStreamerType"] = int(b.member.Type)
	}
	if b.hasOffsets() {
		members["fEntryOffsetLen"] = defaultOffsets
	}
	if b.member == nil || b.holdsData() {
		leaf := b.leaf()
		members["fLeaves"], r.leaves = []any{leaf}, append(r.leaves, leaf)
	}
	r.indexBaskets(members, b.baskets)
	members["fBranches"] = r.branches(b.children)
	return &Object{Class: tBranchElement.Name, Members: members}
}

func (r *treeRecord) indexBaskets(members map[string]any, baskets []writtenBasket) {
	const minSlots = 10
	slots := max(minSlots, len(baskets)+1)
	sizes, firstEntries, positions := make([]int32, slots), make([]int64, slots), make([]int64, slots)
	var bytes int64
	for i, basket := range baskets {
		sizes[i], firstEntries[i+1], positions[i] = basket.recordBytes, int64(i+1), basket.at
		bytes += int64(basket.recordBytes)
	}
	r.bytes += bytes
	members["fWriteBasket"], members["fEntryNumber"], members["fMaxBaskets"] = len(baskets), len(baskets), slots
	members["fBasketBytes"], members["fBasketEntry"], members["fBasketSeek"] = sizes, firstEntries, positions
	members["fTotBytes"], members["fZipBytes"] = bytes, bytes
}

func (b *splitBranch) leaf() *Object {
	name, _, _ := strings.Cut(b.name, "[")
	members := map[string]any{"fName": name, "fTitle": b.name, "fLen": 1, "fID": b.id, "fType": -1}
	if m := b.member; m != nil {
		members["fLen"], members["fType"] = max(m.Length, 1), int(m.Type)
		if number := m.Type % FixedArray; m.Type < CountedArray+FixedArray && number != Counter {
			members["fLenType"] = goTypes[number].Size()
			members["fIsUnsigned"] = number >= Uint8 && number <= Bits || number == Uint64
		}
	}
	return &Object{Class: tLeafElement.Name, Members: members}
}

// linkCounter ties the branch of a counted array to that of its length.
func linkCounter(b *splitBranch, array, counter *Object) {
	leafOf := func(branch *Object) *Object { return branch.Members["fLeaves"].([]any)[0].(*Object) }
	title := b.name + "[" + b.member.CountName + "]"
	array.Members["fTitle"], array.Members["fBranchCount"] = title, counter
	leaf := leafOf(array).Members
	leaf["fName"], leaf["fTitle"], leaf["fLen"], leaf["fBits"], leaf["fLeafCount"] = title, title, -1, zombieBit, leafOf(counter)
	longest := 0
	for _, basket := range b.baskets {
		longest = max(longest, int(basket.entryBytes-1)/b.member.Size)
	}
	counter.Members["fMaximum"] = longest
}
