// Package sample is a kernel that uses the whole subset, so that tests can compare its translations with Go.
package sample

import "math"

//go:generate go run .. --output lanes --hip sample.hip sample.go device.go

type pair struct{ a, b float32 }

type tables struct {
	scale float32
	short [4]float32
	grid  [4][8]pair
	last  [2]int32 // too near the end to be read as one vector
}

type total struct {
	sum   float32
	count int32
}

type item struct {
	x, y float32
	i, j int32
}

type state struct {
	pair
	odd bool
}

func bit(condition bool, value int32) int32 {
	if !condition {
		value = 0
	}
	return value
}

func (p pair) swapped() (float32, float32) { return p.b, p.a }

func (p *pair) stir(by float32) float32 {
	old := *p
	p.a = float32(old.a*by) - old.b/(1+float32(math.Abs(float64(old.a))))
	p.b = float32(math.Sqrt(float64(float32(old.b*old.b)+float32(by*by)))) + -old.a
	return old.a
}

// churn is long enough for a branch around it to be skipped.
func (p *pair) churn(by float32) {
	p.stir(by)
	p.stir(by + 1)
	first := p.stir(float32(by / 3))
	p.stir(first)
}

func compare(it item) int32 {
	floats := bit(it.x < it.y, 1) | bit(it.x <= it.y, 2) | bit(it.x > it.y, 4) | bit(it.x >= it.y, 8)
	floats |= bit(it.x == it.y, 16) | bit(it.x != it.y, 32)
	ints := bit(it.i < it.j, 1) + bit(it.i <= it.j, 2) + bit(it.i > it.j, 4) + bit(it.i >= it.j, 8)
	ints += bit(it.i == it.j, bit(true, 16)) + bit(it.i != it.j || false, 32)
	return floats ^ ints<<6
}

func (t *tables) look(i, j int32) pair {
	row := &t.grid[i&3]
	return pair{row[j&7].b + t.short[j&3], t.grid[1][2].a + float32(t.last[i&1])}
}

//kernelgen:kernel
func run(t *tables, result *total, items []item) {
	s := state{pair: pair{b: t.scale}}
	early := &t.grid[result.count&3][0]
	for n := range items {
		it := &items[n]
		flags, before := compare(*it), s.pair
		s.odd = it.i&1 != 0 && !s.odd
		if s.odd {
			s.odd = it.j > 0
			found := t.look(it.i>>1, it.j)
			if it.j&16 == 0 {
				found.churn(it.x)
				result.count++
			} else if it.j&32 == 0 {
				it.x, it.y = it.y, it.x
			}
			s.a, s.b = found.swapped()
		} else {
			s.churn(early.a)
			result.count--
		}
		if it.x < it.y {
			it.y = it.x
		}
		if it.x > -1e9 && it.x < 1e9 {
			flags += int32(it.x) << 12
		}
		it.x = before.a + float32(it.j)
		it.i, it.j = flags, min(-it.i, ^it.j)*max(it.i-3, it.j)
		result.sum += s.b
	}
	for n := range items {
		items[n].j ^= result.count
	}
}
