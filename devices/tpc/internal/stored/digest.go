package stored

import "github.com/driftline-dpl/driftline/devices/tpc/tpcdata"

// Digest stands for a table of clusters. Tables that differ by accident have the same with a chance of about 2^-64.
type Digest struct {
	Clusters int
	// Set depends on every bit of every cluster, and Sequence on their order too.
	Set, Sequence uint64
}

// DigestOf takes one pass over the table, and no memory.
func DigestOf(c *tpcdata.Clusters) Digest {
	digest := Digest{Clusters: c.Len()}
	for i := range c.Len() {
		place := uint64(c.Sector[i])<<56 | uint64(c.Row[i])<<48 | uint64(c.Pad[i])<<32 | uint64(c.Time[i])
		shape := uint64(c.QTot[i])<<40 | uint64(c.QMax[i])<<24 | uint64(c.SigmaTime[i])<<16 | uint64(c.SigmaPad[i])<<8 | uint64(c.Flags[i])
		hash := scramble(scramble(place) + shape)
		digest.Set += hash
		digest.Sequence += hash * uint64(2*i+1)
	}
	return digest
}

// SameSet reports whether two tables have the same clusters, in whatever order.
func (d Digest) SameSet(other Digest) bool { return d.Clusters == other.Clusters && d.Set == other.Set }

// scramble is a bijection in which each bit of the result depends on all bits of x.
func scramble(x uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio
	x = (x ^ x>>32) * odd
	x = (x ^ x>>29) * odd
	return x ^ x>>32
}
