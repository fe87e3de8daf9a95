package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
)

// maxRemembered bounds a proxy's memory of answers, and of objects. Bodies stay on disk beyond it.
const maxRemembered = 10_000

// proxy answers lookups from an upstream and keeps the bodies. Clients that ask the same at the same
// time share one request, which goes on even if they give up.
type proxy struct {
	upstream *ccdb.Client
	maxAge   time.Duration
	ctx      context.Context
	cancel   context.CancelFunc
	flights  singleflight.Group

	mutex sync.Mutex
	// latest has the last answer to each query, whatever its time.
	latest map[string]remembered
	// objects has an answer for each id, with the metadata keys as they were spelled.
	objects map[string]*ccdb.Answer
}

type remembered struct {
	answer *ccdb.Answer
	asked  time.Time
}

func openProxy(config Config) (*proxy, error) {
	if _, err := os.Stat(filepath.Join(config.Dir, protocol.StoreIndex)); err == nil {
		return nil, fmt.Errorf("%s is a store, whose objects a proxy would hide; name another folder", config.Dir)
	}
	client := config.UpstreamConfig
	// The proxy's clients retry, and can then say why they wait.
	client.CacheDir, client.MaxBytes, client.Patience = filepath.Join(config.Dir, "cache"), config.MaxBytes, -1
	upstream, err := ccdb.Open(config.Upstream, client)
	if err != nil {
		return nil, err
	}
	p := &proxy{upstream: upstream, maxAge: config.MaxAge, latest: map[string]remembered{}, objects: map[string]*ccdb.Answer{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, os.MkdirAll(client.CacheDir, 0o777)
}

func (p *proxy) close() {
	p.cancel()
	p.upstream.Close()
}

// share runs a call once for all who ask for that key meanwhile.
func (p *proxy) share(ctx context.Context, key string, call func() (*ccdb.Answer, error)) (*ccdb.Answer, error) {
	select {
	case result := <-p.flights.DoChan(key, func() (any, error) { return call() }):
		return result.Val.(*ccdb.Answer), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func gatewayError(err error) error {
	switch {
	case err == nil || errors.Is(err, ccdb.ErrNotFound):
		return err
	case ccdb.IsTransient(err):
		return httpError{http.StatusBadGateway, err}
	}
	return httpError{http.StatusFailedDependency, err} // of no use to retry
}

func (p *proxy) lookup(ctx context.Context, query ccdb.Query) (*ccdb.Answer, error) {
	key := fmt.Sprintf("%q %q %d %d %s", query.Path, query.Metadata, query.NotBefore, query.NotAfter, query.ID)
	p.mutex.Lock()
	last := p.latest[key]
	p.mutex.Unlock()
	if last.answer != nil && last.answer.Holds(query.Time) && time.Since(last.asked) < p.maxAge {
		return last.answer, nil
	}
	led := false
	ask := func() (*ccdb.Answer, error) {
		asked := time.Now()
		answer, err := p.upstream.Lookup(p.ctx, query, nil)
		if led = true; err == nil {
			err = p.respell(answer)
		}
		if err != nil {
			return nil, err
		}
		p.mutex.Lock()
		defer p.mutex.Unlock()
		remember(p.latest, key, remembered{answer, asked})
		return answer, nil
	}
	// Each node asks for its own timeframe's time, and one answer mostly holds for them all.
	answer, err := p.share(ctx, key, ask)
	if ctx.Err() == nil && !led && !ccdb.IsTransient(err) && (err != nil || !answer.Holds(query.Time)) {
		answer, err = p.share(ctx, fmt.Sprint(query.Time, " ", key), ask)
	}
	return answer, gatewayError(err)
}

// respell gives an answer's metadata keys back their spelling, at the cost of one listing for each object.
func (p *proxy) respell(answer *ccdb.Answer) error {
	agrees := func(known *ccdb.Answer) bool {
		return known != nil && maps.Equal(lowerKeys(known.Metadata), lowerKeys(answer.Metadata))
	}
	known, err := p.share(p.ctx, "describe "+answer.ID, func() (_ *ccdb.Answer, err error) {
		if known := p.known(answer.ID); agrees(known) {
			return known, nil
		}
		described := *answer
		listed, err := p.upstream.Describe(p.ctx, answer)
		if err != nil {
			return nil, err
		}
		described.Metadata = maps.Clone(answer.Metadata)
		for key := range listed.Metadata {
			if value, ok := answer.Meta(key); ok {
				delete(described.Metadata, http.CanonicalHeaderKey(key))
				described.Metadata[key] = value
			}
		}
		p.mutex.Lock()
		defer p.mutex.Unlock()
		remember(p.objects, answer.ID, &described)
		return &described, nil
	})
	if err == nil {
		answer.Metadata = known.Metadata
	}
	return err
}

func lowerKeys(metadata map[string]string) map[string]string {
	lower := make(map[string]string, len(metadata))
	for key, value := range metadata {
		lower[strings.ToLower(key)] = value
	}
	return lower
}

// remember adds to a map, and makes room by dropping any one entry.
func remember[V any](memory map[string]V, key string, value V) {
	if len(memory) >= maxRemembered {
		for victim := range memory {
			delete(memory, victim)
			break
		}
	}
	memory[key] = value
}

func (p *proxy) known(id string) *ccdb.Answer {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.objects[id]
}

func (p *proxy) openBody(ctx context.Context, answer *ccdb.Answer) (*os.File, error) {
	_, err := p.share(ctx, "body "+answer.ID, func() (*ccdb.Answer, error) {
		file, err := p.upstream.OpenBody(p.ctx, answer)
		if err != nil {
			return nil, err
		}
		return nil, file.Close()
	})
	if err != nil {
		return nil, gatewayError(err)
	}
	file, err := p.upstream.OpenBody(ctx, answer)
	return file, gatewayError(err)
}

// redirect sends the client to the first upstream, for listings and writes. The proxy never writes in its own name.
func (p *proxy) redirect(w http.ResponseWriter, r *http.Request) error {
	first, _, _ := strings.Cut(p.upstream.String(), ",")
	if !strings.Contains(first, "://") {
		return httpError{http.StatusMethodNotAllowed, errors.New("a proxy of a snapshot folder answers only lookups")}
	}
	w.Header().Set("Location", first+r.URL.RequestURI())
	w.WriteHeader(http.StatusTemporaryRedirect)
	return nil
}
