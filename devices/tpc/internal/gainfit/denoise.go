package gainfit

import "math"

// contrast is a mean, or a difference of two, as each sample gives it.
type contrast [2]estimate

// estimate has a variance that is proportional to spread, by a factor that is not known beforehand.
type estimate struct{ value, spread float64 }

func meanOf(s samples) (c contrast) {
	for i, sample := range s {
		c[i] = estimate{float64(sample.log) / float64(sample.clusters), 1 / float64(sample.clusters)}
	}
	return c
}

func (c contrast) minus(other contrast) contrast {
	for i := range c {
		c[i] = estimate{c[i].value - other[i].value, c[i].spread + other[i].spread}
	}
	return c
}

func (c contrast) combined() estimate {
	both := c[0].spread + c[1].spread
	return estimate{(float64(c[0].value*c[1].spread) + float64(c[1].value*c[0].spread)) / both, c[0].spread * c[1].spread / both}
}

// denoise is a Wiener filter. The samples' disagreement, over all the contrasts, gives the variance of
// the noise, and what the contrasts vary beyond it is that of the gain.
func denoise(contrasts []contrast) []float64 {
	var noise, total, weight float64
	for _, c := range contrasts {
		disagreement, both := c[0].value-c[1].value, c.combined()
		noise += disagreement * disagreement / (c[0].spread + c[1].spread)
		total += both.value * both.value / both.spread
		weight += 1 / both.spread
	}
	values := make([]float64, len(contrasts))
	// Without any signal, total/noise scatters about 1 by 2/√n. An excess counts from twice that.
	chance := float64(noise * (1 + 4/math.Sqrt(float64(len(contrasts)))))
	if !(total > chance) {
		return values
	}
	signal, noise := (total-chance)/weight, noise/float64(len(contrasts))
	for i, c := range contrasts {
		both := c.combined()
		values[i] = both.value * signal / (signal + float64(noise*both.spread))
	}
	return values
}
