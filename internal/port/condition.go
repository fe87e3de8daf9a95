package port

import (
	"cmp"
	"context"
	"fmt"
	"math"
)

// Condition is a calibration object that a device declares.
type Condition struct {
	Path string
	// PerRun looks only at objects whose runNumber is the timeframe's.
	PerRun bool
	// Optional objects may be missing.
	Optional bool
	// Decoder is the name of its Go type.
	Decoder string
}

// Decoder turns the bytes of an object into the value of a port.
type Decoder struct {
	Schema *Schema
	Decode func(object []byte) (*Data, error)
}

// The device that fetches and decodes conditions for the others, and its option that lists them.
const (
	FetcherType   = "ccdb-fetcher"
	FetcherOption = "condition"
)

// Fetched is a value of the fetcher's option, in JSON.
type Fetched struct {
	Condition
	Descriptor Descriptor
}

// Object identifies a calibration object that was used.
type Object struct {
	Path string `json:"path"`
	ID   string `json:"id"`
	// The times are in ms since 1970, and 0 where a snapshot does not record them.
	ValidFrom  int64 `json:"valid_from"`
	ValidUntil int64 `json:"valid_until"`
	Created    int64 `json:"created"`
}

// Found is the answer for a condition. The zero value says that an optional one is missing.
type Found struct {
	Object
	Server string
	// Body fetches the object's bytes.
	Body func(context.Context) ([]byte, error)
}

// Decode gives the object's bytes to decode, and names the object if that refuses them.
func (f *Found) Decode(ctx context.Context, decode func(body []byte) error) error {
	body, err := f.Body(ctx)
	if err != nil {
		return err
	}
	if err := decode(body); err != nil {
		return fmt.Errorf("%s, object %s of %s: %w", f.Path, f.ID, f.Server, err)
	}
	return nil
}

// Answers has what was found for some conditions.
type Answers struct {
	Found []Found
	// OrbitReset is the object that gave the timeframe's time, if one did.
	OrbitReset Object
	Validity   Validity
}

// Used lists all the objects.
func (a *Answers) Used() (used []Object) {
	for _, found := range a.Found {
		if found.Body != nil {
			used = append(used, found.Object)
		}
	}
	if used != nil && a.OrbitReset != (Object{}) {
		used = append(used, a.OrbitReset)
	}
	return used
}

// Span is the times from From up to, but without, Until, in ms since 1970.
type Span struct{ From, Until int64 }

// Always has all times.
var Always = Span{0, math.MaxInt64}

// Has reports whether the time lies in the span.
func (s Span) Has(ms int64) bool { return s.From <= ms && ms < s.Until }

// Within returns the times that both spans have.
func (s Span) Within(other Span) Span {
	return Span{max(s.From, other.From), min(s.Until, other.Until)}
}

// Validity is the timeframes that are known to get the same answers.
type Validity struct {
	Run uint32
	// ResetUs is the time of orbit 0 for timeframes made within Created, or 0 if it is unknown.
	ResetUs       int64
	Created, Time Span
}

// Covers reports whether the timeframe is one of them.
func (v *Validity) Covers(identity Identity) bool {
	return identity.Run == v.Run && v.Created.Has(int64(identity.CreatedMs)) && v.Time.Has(ConditionTime(v.ResetUs, identity))
}

// ConditionToleranceMs is how far [ConditionTime] can lie from a timeframe's creation.
const ConditionToleranceMs = 5000

// ConditionTime returns the time in ms for which a timeframe's conditions are looked up, by DPL's rule:
// that of its first orbit, unless that is far from its creation.
func ConditionTime(resetUs int64, identity Identity) int64 {
	const orbitUs = 3564 * (1e6 / 400.789e6 * 10)
	created := int64(identity.CreatedMs)
	byOrbit := int64(math.Ceil((float64(float64(identity.FirstOrbit)*orbitUs) + float64(resetUs)) / 1000))
	if resetUs == 0 || max(byOrbit-created, created-byOrbit) > ConditionToleranceMs {
		return created
	}
	return byOrbit
}

// ConditionSources says where a workflow's conditions come from.
type ConditionSources struct {
	// Base is a list of URLs, or a folder. Remapped has another base for single paths.
	Base     string
	Remapped map[string]string
	// NotAfter, unless 0, hides objects created later than this, in ms since 1970.
	NotAfter int64
	// RecheckMs is how much data time may pass before a database that can still change is asked again.
	RecheckMs int64
	// Cache is the folder for downloaded objects. The others are files for TLS.
	Cache, Certificate, Key, Authorities string
}

// BaseOf returns the source of a path, or "" if there is none.
func (s *ConditionSources) BaseOf(path string) string { return cmp.Or(s.Remapped[path], s.Base) }
