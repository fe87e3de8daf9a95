package fst

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/internal/ccdb/server"
)

var tokenFile = filepath.Join(ccdbDir, "token")

// conditions is the test's database, on a free port of loopback. Only the holder of a fresh token can write to it.
type conditions struct {
	store  *server.Server
	web    *http.Server
	token  string
	client *ccdb.Client

	// An outage is pending until the next request, and then lasts until back.
	mutex   sync.Mutex
	pending time.Duration
	back    time.Time
}

// serveConditions starts the server with a gain of 1 for every pad.
func serveConditions(ctx context.Context, folder *folder) (c *conditions, err error) {
	c = &conditions{token: rand.Text()}
	if err := errors.Join(os.Mkdir(folder.path(ccdbDir), 0o777), os.WriteFile(folder.path(tokenFile), []byte(c.token), 0o600)); err != nil {
		return nil, err
	}
	if c.store, err = server.Open(server.Config{Dir: folder.path(ccdbDir, "store"), Token: c.token, Log: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		c.client, err = ccdb.Open("http://"+listener.Addr().String(), ccdb.Config{Token: c.token})
	}
	if err != nil {
		return nil, errors.Join(err, c.store.Close())
	}
	c.web = &http.Server{Handler: c, ReadHeaderTimeout: patience}
	go c.web.Serve(listener) //nolint:errcheck // it ends with close

	body, err := (&calib.PadGain{Gain: slices.Repeat([]float32{1}, calib.Pads)}).MarshalBinary()
	if err == nil {
		object := ccdb.Object{Path: calib.PadGainPath, Until: ccdb.Forever, Size: int64(len(body)), Metadata: map[string]string{ccdb.KeyType: calib.PadGainClass}}
		_, err = c.client.Upload(ctx, object, bytes.NewReader(body))
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *conditions) close() error {
	c.client.Close()
	return errors.Join(c.web.Close(), c.store.Close())
}

// fail has the server drop every connection for that long, from the next request on.
func (c *conditions) fail(length time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.pending = length
}

func (c *conditions) isDown() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.pending > 0 {
		c.back, c.pending = time.Now().Add(c.pending), 0
	}
	return time.Now().Before(c.back)
}

func (c *conditions) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c.isDown() {
		panic(http.ErrAbortHandler)
	}
	c.store.ServeHTTP(w, r)
}

// newestGains returns the map that the next run has to apply. It deletes the older ones, which would pile up.
func (c *conditions) newestGains(ctx context.Context) (*ccdb.Object, *calib.PadGain, error) {
	query := ccdb.Query{Path: calib.PadGainPath, Time: ccdb.AnyTime}
	listing, err := c.client.List(ctx, ccdb.ListQuery{Query: query})
	if err != nil {
		return nil, nil, err
	}
	newest := &listing.Objects[0]
	for _, old := range listing.Objects[1:] {
		if err := c.delete(ctx, &old); err != nil {
			return nil, nil, fmt.Errorf("deleting the gains %s: %w", old.ID, err)
		}
	}
	query.Time = newest.From
	answer, err := c.client.Lookup(ctx, query, nil)
	if err != nil {
		return nil, nil, err
	}
	body, err := c.client.Read(ctx, answer)
	if err != nil {
		return nil, nil, err
	}
	gains := new(calib.PadGain)
	return newest, gains, gains.UnmarshalBinary(body)
}

func (c *conditions) delete(ctx context.Context, object *ccdb.Object) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, fmt.Sprintf("%s/%s/%d/%s", c.client, object.Path, object.From, object.ID), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if answer.StatusCode != http.StatusNoContent {
		err = errors.New(answer.Status)
	}
	return errors.Join(err, answer.Body.Close())
}
