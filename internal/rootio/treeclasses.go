package rootio

// The classes in which ROOT 6.32 stores a tree. ROOT compares each checksum with that of its own class.
var (
	tObject = Describe("TObject", 1, 0x901bc02d, Number("fUniqueID", "unsigned int"),
		Member{Name: "fBits", Element: "TStreamerBasicType", Type: Bits, TypeName: "unsigned int", Size: 4})
	tNamed         = Describe("TNamed", 1, 0xdfb74a3c, BaseOf(tObject), text("fName"), text("fTitle"))
	tCollection    = Describe("TCollection", 3, 0x57e3cb9c, BaseOf(tObject), text("fName"), integer("fSize"))
	tSeqCollection = Describe("TSeqCollection", 0, 0xfc6c3bc6, BaseOf(tCollection))
	tAttLine       = Describe("TAttLine", 2, 0x94074549, short("fLineColor"), short("fLineStyle"), short("fLineWidth"))
	tAttFill       = Describe("TAttFill", 2, 0xffd92a92, short("fFillColor"), short("fFillStyle"))
	tAttMarker     = Describe("TAttMarker", 2, 0x291d8bec,
		short("fMarkerColor"), short("fMarkerStyle"), Number("fMarkerSize", "float"))
	tIOFeatures = Class{
		Name: "ROOT::TIOFeatures", Version: 1, Checksum: 0x1aa12f10, Foreign: true,
		Members: []Member{Number("fIOBits", "unsigned char")},
	}
	tTree = Describe("TTree", 20, 0x7264e07f,
		BaseOf(tNamed), BaseOf(tAttLine), BaseOf(tAttFill), BaseOf(tAttMarker),
		long("fEntries"), long("fTotBytes"), long("fZipBytes"), long("fSavedBytes"), long("fFlushedBytes"),
		Number("fWeight", "double"), integer("fTimerInterval"), integer("fScanField"), integer("fUpdate"),
		integer("fDefaultEntryOffsetLen"), integer("fNClusterRange"),
		long("fMaxEntries"), long("fMaxEntryLoop"), long("fMaxVirtualSize"), long("fAutoSave"), long("fAutoFlush"), long("fEstimate"),
		Counted("fClusterRangeEnd", "Long64_t", "fNClusterRange"), Counted("fClusterSize", "Long64_t", "fNClusterRange"),
		Nested("fIOFeatures", tIOFeatures.Name, 1), objectArray("fBranches"), objectArray("fLeaves"),
		pointer("fAliases", "TList"), Nested("fIndexValues", "TArrayD", 24), Nested("fIndex", "TArrayI", 24),
		pointer("fTreeIndex", "TVirtualIndex"), pointer("fFriends", "TList"), pointer("fUserInfo", "TList"),
		pointer("fBranchRef", "TBranchRef"))
	tBranch = Describe("TBranch", 13, 0x10978aac,
		BaseOf(tNamed), BaseOf(tAttFill),
		integer("fCompress"), integer("fBasketSize"), integer("fEntryOffsetLen"), integer("fWriteBasket"),
		long("fEntryNumber"), Nested("fIOFeatures", tIOFeatures.Name, 1),
		integer("fOffset"), integer("fMaxBaskets"), integer("fSplitLevel"),
		long("fEntries"), long("fFirstEntry"), long("fTotBytes"), long("fZipBytes"),
		objectArray("fBranches"), objectArray("fLeaves"), objectArray("fBaskets"),
		Counted("fBasketBytes", "int", "fMaxBaskets"), Counted("fBasketEntry", "Long64_t", "fMaxBaskets"),
		Counted("fBasketSeek", "Long64_t", "fMaxBaskets"), text("fFileName"))
	tBranchElement = Describe("TBranchElement", 10, 0xe74f5e63,
		BaseOf(tBranch), text("fClassName"), text("fParentName"), text("fClonesName"),
		Number("fCheckSum", "unsigned int"), short("fClassVersion"),
		integer("fID"), integer("fType"), integer("fStreamerType"), integer("fMaximum"),
		pointer("fBranchCount", "TBranchElement"), pointer("fBranchCount2", "TBranchElement"))
	tLeaf = Describe("TLeaf", 2, 0x6d1e8152,
		BaseOf(tNamed), integer("fLen"), integer("fLenType"), integer("fOffset"),
		Number("fIsRange", "bool"), Number("fIsUnsigned", "bool"), pointer("fLeafCount", "TLeaf"))
	tLeafElement = Describe("TLeafElement", 1, 0xa04f8893, BaseOf(tLeaf), integer("fID"), integer("fType"))

	treeClasses = Classes{
		tObject, tNamed, tCollection, tSeqCollection, tAttLine, tAttFill, tAttMarker, tIOFeatures,
		tTree, tBranch, tBranchElement, tLeaf, tLeafElement,
		Describe("TString", 2, 0x17419),
		Describe("TList", 5, 0x69c5c3bb, BaseOf(tSeqCollection)),
		Describe("TObjArray", 3, 0xa99e6552, BaseOf(tSeqCollection), integer("fLowerBound"), integer("fLast")),
		Describe("TBranchRef", 1, 0x2360b3fd, BaseOf(tBranch), pointer("fRefTable", "TRefTable")),
		Describe("TRefTable", 3, 0x8c895b85,
			BaseOf(tObject), integer("fSize"), pointer("fParents", "TObjArray"), pointer("fOwner", "TObject"),
			Vector("fProcessGUIDs", "string")),
	}
)

func short(name string) Member   { return Number(name, "short") }
func integer(name string) Member { return Number(name, "int") }
func long(name string) Member    { return Number(name, "Long64_t") }

func text(name string) Member {
	return Member{Name: name, Element: "TStreamerString", Type: RootString, TypeName: "TString", Size: 24}
}

func objectArray(name string) Member {
	return Member{Name: name, Element: "TStreamerObject", Type: RootObject, TypeName: "TObjArray", Size: 64}
}

func pointer(name, className string) Member {
	return Member{Name: name, Element: "TStreamerObjectPointer", Type: RootPointer, TypeName: className + "*", Size: 8}
}
