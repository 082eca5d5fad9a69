package load

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

// Arrivals says how requests are spaced.
type Arrivals int

const (
	// Poisson arrivals are independent, like those of many users.
	Poisson Arrivals = iota
	// Even arrivals are 1/Rate apart.
	Even
)

// schedule yields when each request is due, counted from the start, and its index in the mix.
func (c *Config) schedule() iter.Seq2[time.Duration, int] {
	cumulative := make([]float64, len(c.Mix))
	var total float64
	for i, target := range c.Mix {
		total += cmp.Or(target.Weight, 1)
		cumulative[i] = total
	}
	return func(yield func(time.Duration, int) bool) {
		random := rand.New(rand.NewPCG(c.Seed, 0))
		// Counting in mean gaps keeps rounding errors from adding up.
		for gaps := 0.0; gaps < c.Rate*c.Duration.Seconds(); {
			target, _ := slices.BinarySearch(cumulative, random.Float64()*total)
			if !yield(time.Duration(gaps*float64(time.Second)/c.Rate), target) {
				return
			}
			if c.Arrivals == Even {
				gaps++
			} else {
				gaps += random.ExpFloat64()
			}
		}
	}
}
