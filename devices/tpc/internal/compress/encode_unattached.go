package compress

import (
	"math/bits"

	"github.com/driftline-dpl/driftline/devices/tpc/geometry"
	"github.com/driftline-dpl/driftline/devices/tpc/tpcdata"
)

// A pad row is sorted in runs of this many clusters, which bounds the memory and suits the cache.
// Any order decodes correctly.
const (
	runBits = 16
	run     = 1 << runBits
)

func (e *Encoding) writeUnattached(out *tpcdata.Unattached) {
	starts := startsOf(e.unattached[:])
	c, keep := e.in.Clusters, previousMask(e.settings.Mode)
	forEach(e.threads, geometry.Sectors, func(sector int) {
		var s sorter
		for row := sector * geometry.Rows; row < (sector+1)*geometry.Rows; row++ {
			at, end := starts[row], int(e.rowStarts[row+1])
			var previous position
			for from := int(e.rowStarts[row]); from < end; from += run {
				s.pick(e.fates, from, min(from+run, end))
				if keep != 0 {
					s.sort(c, e.settings.SortOrder)
				}
				gather(out.QTot[at:], c.QTot, s.clusters)
				gather(out.QMax[at:], c.QMax, s.clusters)
				gather(out.Flags[at:], c.Flags, s.clusters)
				gather(out.SigmaPad[at:], c.SigmaPad, s.clusters)
				gather(out.SigmaTime[at:], c.SigmaTime, s.clusters)
				previous = gatherSteps(out.TimeDiff[at:], out.PadDiff[at:], c, s.clusters, previous, keep)
				at += uint32(len(s.clusters))
			}
		}
	})
}

type position struct{ time, pad uint32 }

func gatherSteps(timeSteps []uint32, padSteps []uint16, c *tpcdata.Clusters, clusters []uint32, previous position, keep uint32) position {
	timeSteps, padSteps = timeSteps[:len(clusters)], padSteps[:len(clusters)]
	times, pads := c.Time, c.Pad[:len(c.Time)]
	for i, cluster := range clusters {
		time, pad := times[cluster], uint32(pads[cluster])
		timeSteps[i], padSteps[i] = (time-previous.time)&timeMask, uint16(pad-previous.pad)
		previous = position{time & keep, pad & keep}
	}
	return previous
}

// sorter orders the unattached clusters of a run. Those with equal keys keep their order.
type sorter struct {
	clusters    []uint32
	keys, spare []uint64 // each a sort key above a cluster's distance from the first
}

func (s *sorter) pick(fates []uint8, from, to int) {
	clusters, picked := resize(s.clusters, to-from), 0
	for cluster := from; cluster < to; cluster++ {
		clusters[picked] = uint32(cluster)
		fate := uint8(unattached)
		if len(fates) > 0 {
			fate = fates[cluster]
		}
		picked += int((uint32(fate) - 1) >> 31) // 1 for unattached, without a branch to mispredict
	}
	s.clusters = clusters[:picked]
}

func sortKey(order uint8, time, pad uint64) uint64 {
	switch order {
	case SortByTime:
		return time
	case SortByPad:
		return pad
	case SortByCoarseTime:
		return time/8<<16 | pad
	default:
		return pad/8<<24 | time
	}
}

func (s *sorter) sort(c *tpcdata.Clusters, order uint8) {
	clusters := s.clusters
	if order == SortNothing || len(clusters) < 2 {
		return
	}
	s.keys = resize(s.keys, len(clusters))
	keys, first, times, pads := s.keys[:len(clusters)], clusters[0], c.Time, c.Pad[:len(c.Time)]
	for i, cluster := range clusters {
		keys[i] = sortKey(order, uint64(times[cluster]), uint64(pads[cluster]))<<runBits | uint64(cluster-first)
	}
	if !sortIfNearlySorted(keys) {
		s.spare = resize(s.spare, len(keys))
		keys = radixSort(keys, s.spare, runBits)
	}
	for i, key := range keys {
		clusters[i] = first + uint32(key%run)
	}
}

// sortIfNearlySorted is an insertion sort that gives up once it has moved too many keys.
// The cluster finder delivers clusters by the time bin of their peak, which is close to their time.
func sortIfNearlySorted(keys []uint64) bool {
	credit := 256
	for i, key := range keys {
		j := i
		for ; j > 0 && keys[j-1] > key; j-- {
			keys[j] = keys[j-1]
		}
		keys[j] = key
		if credit += 2 - (i - j); credit < 0 {
			return false
		}
	}
	return true
}

// radixSort sorts stably by all but some low bits, and returns whichever buffer has the result.
// It spends no pass on bits that all keys share.
func radixSort(keys, spare []uint64, ignoredBits int) []uint64 {
	var differing uint64
	for _, key := range keys {
		differing |= key ^ keys[0]
	}
	for differing &^= 1<<ignoredBits - 1; differing != 0; keys, spare = spare, keys {
		shift := bits.TrailingZeros64(differing) & 63
		differing &^= 0xff << shift
		var next [256]uint32
		for _, key := range keys {
			next[uint8(key>>shift)]++
		}
		var sum uint32
		for digit, count := range &next {
			next[digit], sum = sum, sum+count
		}
		for _, key := range keys {
			spare[next[uint8(key>>shift)]] = key
			next[uint8(key>>shift)]++
		}
	}
	return keys
}
