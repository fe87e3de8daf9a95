// Package ctf reads and writes the TPC's part of O2's compressed timeframes (CTF):
// entropy-coded columns, as entries of a ROOT tree.
package ctf

import (
	"fmt"
	"slices"

	"github.com/driftline-dpl/driftline/internal/rootio"
)

const (
	treeName      = "ctf"
	wrapperBranch = "TPC_wrapper."
	headerPrefix  = wrapperBranch + "mHeader."

	blockCount     = 26
	blockCount2023 = 23 // without triggers
)

func blockBranch(block int) string     { return fmt.Sprintf("TPC_block.%d.", block) }
func metadataBranch(blocks int) string { return fmt.Sprintf("%smMetadata[%d]", wrapperBranch, blocks) }

func u8(name string) rootio.Member  { return rootio.Number(name, "unsigned char") }
func i32(name string) rootio.Member { return rootio.Number(name, "int") }
func u32(name string) rootio.Member { return rootio.Number(name, "unsigned int") }
func u64(name string) rootio.Member { return rootio.Number(name, "unsigned long") }

// O2's classes, as of October 2024.
var (
	registryClass   = rootio.Describe("o2::ctf::Registry", 1, 0x780d5eb6, i32("nFilledBlocks"), u64("size"))
	ansClass        = rootio.Describe("o2::ctf::ANSHeader", 2, 0x7b5d121d, u8("majorVersion"), u8("minorVersion"))
	detectorClass   = rootio.Describe("o2::detectors::DetID", 4, 0x3f7481af, i32("mID"))
	dictionaryClass = rootio.Describe("o2::ctf::CTFDictHeader", 2, 0xe5772813,
		rootio.Nested("det", detectorClass.Name, 4), u32("dictTimeStamp"), u8("majorVersion"), u8("minorVersion"))
	countersClass = rootio.Describe("o2::tpc::CompressedClustersCounters", 3, 0x8ebfacb7,
		u32("nTracks"), u32("nAttachedClusters"), u32("nUnattachedClusters"), u32("nAttachedClustersReduced"),
		u32("nSliceRows"), u8("nComppressionModes"), rootio.Number("solenoidBz", "float"), i32("maxTimeBin"))
	tpcHeaderClass = rootio.Describe("o2::tpc::CTFHeader", 3, 0x5821af46,
		rootio.BaseOf(dictionaryClass), rootio.BaseOf(countersClass),
		u32("flags"), u32("firstOrbitTrig"), rootio.Number("nTriggers", "unsigned short"))
	metadataClass = rootio.Describe("o2::ctf::Metadata", 3, 0xa9cb6206,
		u8("nStreams"), u64("messageLength"), u64("nLiterals"), u8("messageWordSize"), u8("coderType"), u8("streamSize"),
		u8("probabilityBits"), rootio.Enum("opt", "o2::ctf::Metadata::OptStore"), i32("min"), i32("max"),
		i32("literalsPackingOffset"), u8("literalsPackingWidth"), i32("nDictWords"), i32("nDataWords"), i32("nLiteralWords"))
	wrapperClass = rootio.Describe("o2::ctf::EncodedBlocks<o2::tpc::CTFHeader,26,unsigned int>", 3, 0x8a2c959e,
		rootio.Nested("mRegistry", registryClass.Name, 32), rootio.Nested("mANSHeader", ansClass.Name, 2),
		rootio.Nested("mHeader", tpcHeaderClass.Name, 56), rootio.NestedArray("mMetadata", metadataClass.Name, 64, blockCount))
	blockClass = rootio.Describe("o2::ctf::Block<unsigned int>", 1, 0xa41723cf,
		i32("nDict"), i32("nData"), i32("nLiterals"), i32("nStored"), rootio.Counted("payload", "unsigned int", "nStored"))
	maskClass   = rootio.Describe("o2::gpu::gpustd::bitset<32>", 1, 0x6216247e, u32("v"))
	headerClass = rootio.Describe("o2::ctf::CTFHeader", 4, 0x68b34526,
		u64("run"), u64("creationTime"), u32("firstTForbit"), u32("tfCounter"), rootio.Nested("detectors", maskClass.Name, 4))
)

// knownMetadata serves for a file that has lost its class descriptions.
var knownMetadata = rootio.Classes{
	metadataClass,
	rootio.Describe(metadataClass.Name, 2, 0xa47b888f, slices.DeleteFunc(slices.Clone(metadataClass.Members), func(m rootio.Member) bool {
		return m.Name == "nStreams" || m.Name == "literalsPackingOffset" || m.Name == "literalsPackingWidth"
	})...),
}

// layout is the tree that is written. An entry is the wrapper, the blocks and the header, in that order.
var layout = func() *rootio.Layout {
	l := &rootio.Layout{
		Name: treeName, Title: "O2 CTF tree",
		Classes: rootio.Classes{
			wrapperClass, registryClass, ansClass, tpcHeaderClass, dictionaryClass, countersClass, detectorClass,
			metadataClass, blockClass, headerClass, maskClass,
		},
		Branches: []rootio.TopBranch{{Name: wrapperBranch, Class: wrapperClass.Name}},
	}
	for block := range blockCount {
		l.Branches = append(l.Branches, rootio.TopBranch{Name: blockBranch(block), Class: blockClass.Name})
	}
	l.Branches = append(l.Branches, rootio.TopBranch{Name: "CTFHeader", Class: headerClass.Name})
	return l
}()
